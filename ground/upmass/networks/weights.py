"""Writes and reads a weights file: one version of a model's weights, as a change to the version before."""

import json
import lzma
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass_onboard.nn_graph import LEVELS_PER_OCTAVE, read_weights, step_sizes

MAX_CODE = 32767


@dataclass(frozen=True)
class Rounded:
    """Integer codes and their step size: one step for all, or one for each slice of the first axis."""

    codes: NDArray[np.int16]
    steps: list[float]

    @classmethod
    def log_steps(cls, codes: NDArray[np.int16], steps: NDArray[np.float64]) -> "Rounded":
        """Round the steps to the logarithmic scale.

        The step of an all-zero slice does not matter, so it is set to the median, which compresses best.
        """
        filled = codes.reshape(len(steps), -1).any(1)
        levels = np.rint(np.log2(np.where(filled, steps, 1)) * LEVELS_PER_OCTAVE)
        levels[~filled] = np.rint(np.median(levels[filled])) if filled.any() else 0
        return cls(codes, np.exp2(levels / LEVELS_PER_OCTAVE).tolist())


Weights = dict[str, NDArray[np.float32]]
Changes = dict[str, Rounded | NDArray[np.float32] | None]
"""For each weight, in the board's order: what to add, the values that replace it, or None to leave it."""

# Neighbouring codes are uncorrelated, so LZMA's context bits are off: they would only dilute its statistics.
_FILTER = {
    "id": lzma.FILTER_LZMA2,
    "preset": 6,
    "nice_len": 273,
    "lc": 0,
    "lp": 0,
    "pb": 0,
    "dict_size": 1 << 20,
}


def _byte_planes(numbers: list[NDArray[Any]], dtype: str) -> bytes:
    joined = np.concatenate([np.zeros(0, dtype), *(each.ravel().astype(dtype) for each in numbers)])
    return joined.view(np.uint8).reshape(-1, joined.itemsize).T.tobytes()


def _as_text(steps: list[float]) -> dict[str, str]:
    """Encode steps on the logarithmic scale as one character each, mostly letters.

    `step_sizes` reads them.
    """
    levels = np.log2(steps) * LEVELS_PER_OCTAVE
    lowest = round(min(np.median(levels) - ord("P"), levels.min()))
    return {str(lowest): "".join(chr(round(level) - lowest) for level in levels)}


def encode(changes: Changes, header: dict[str, Any], log_steps: bool = False, rough: bool = False) -> bytes:
    """Write a weights file.

    `log_steps` says that all steps are on the logarithmic scale. `rough` is much faster, and gives up to a
    fifth more bytes.
    """
    steps: list[Any] = []
    codes, floats = [], []
    for change in changes.values():
        if isinstance(change, Rounded) and change.codes.any():
            steps.append(_as_text(change.steps) if log_steps else change.steps)
            # Zigzag coding: 0, -1, 1, -2 become 0, 1, 2, 3, so that the high bytes of small codes are all 0.
            codes.append((change.codes << 1) ^ (change.codes >> 15))
        elif isinstance(change, np.ndarray):
            steps.append("float32")
            floats.append(change)
        else:
            steps.append(None)
    header = {"format": 1, **header, "steps": steps, "codes": sum(each.size for each in codes)}
    line = json.dumps(header, separators=(",", ":")).encode()
    plain = line + b"\n" + _byte_planes(codes, "<u2") + _byte_planes(floats, "<f4")
    return lzma.compress(
        plain, check=lzma.CHECK_NONE, filters=[_FILTER | {"preset": 1} if rough else _FILTER]
    )


def decode(data: bytes, like: Weights) -> Changes:
    header, code_bytes, float_bytes = read_weights(data)
    codes, floats = np.frombuffer(code_bytes, "<u2").astype(np.int32), np.frombuffer(float_bytes, "<f4")
    changes: Changes = dict.fromkeys(like)
    for (name, values), steps in zip(like.items(), header["steps"], strict=True):
        if steps == "float32":
            changes[name], floats = floats[: values.size].reshape(values.shape), floats[values.size :]
        elif steps:
            own, codes = codes[: values.size].reshape(values.shape), codes[values.size :]
            changes[name] = Rounded(((own >> 1) ^ -(own & 1)).astype(np.int16), step_sizes(steps))
    return changes


def apply(changes: Changes, sent: Weights) -> Weights:
    """The weights that the board has after these changes."""
    result = dict(sent)
    for name, change in changes.items():
        if isinstance(change, Rounded):
            steps = np.array(change.steps, np.float32)[:, None]
            result[name] = sent[name] + (change.codes.reshape(len(steps), -1) * steps).reshape(
                sent[name].shape
            )
        elif change is not None:
            result[name] = change
    return result
