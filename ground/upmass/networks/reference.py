"""Runs a graph with onnxruntime, with its own weights or others. This is the reference for all checks."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime

from upmass.networks.errors import ModelError
from upmass.networks.graph import Array, Graph

Inputs = dict[str, Array]


class Reference:
    def __init__(self, graph: Graph, outputs: Sequence[str], replaceable: Sequence[str] = ()) -> None:
        self._outputs = list(outputs)
        self._replaceable = [name for name in replaceable if name in graph.constants]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # the library never prints
        # onnxruntime's idle threads would busy-wait, and slow down numpy's work between the calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        model = graph.to_onnx(list(dict.fromkeys(outputs)), self._replaceable)
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no other common base
            raise _refusal(error) from None

    def run(self, inputs: Inputs, weights: Inputs | None = None) -> list[Array]:
        given = {name: weights[name] for name in self._replaceable if name in weights} if weights else {}
        try:
            return list(self._session.run(self._outputs, inputs | given))
        except Exception as error:
            raise _refusal(error) from None

    def run_all(self, batches: Sequence[Inputs], weights: Inputs | None = None) -> Iterator[list[Array]]:
        return (self.run(batch, weights) for batch in batches)


def _refusal(error: Exception) -> ModelError:
    reason = " ".join(str(error).split())[-300:]
    return ModelError(
        f"onnxruntime cannot run the model: {reason}", "Export it again, and try it with onnxruntime."
    )


def agree(found: Array, wanted: Array) -> bool:
    """Whether two results differ by no more than float32's own rounding explains."""
    scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return found.shape == wanted.shape and bool(np.allclose(found, wanted, rtol=0, atol=1e-4 * scale))
