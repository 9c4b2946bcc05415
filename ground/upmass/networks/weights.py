"""Writes and reads a weights file: one version of a model's weights, as a change to the version before."""

import json
import lzma
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass_onboard.nn_graph import read_weights

MAX_CODE = 32767


@dataclass(frozen=True)
class Rounded:
    """Whole numbers to add, times a step: one step for all, or one for each slice of the first axis."""

    codes: NDArray[np.int16]
    steps: list[float]


Weights = dict[str, NDArray[np.float32]]
Changes = dict[str, Rounded | NDArray[np.float32] | None]
"""For each weight, in the board's order: what to add, the values that replace it, or None to leave it."""

# Neighbouring codes say nothing of each other, so the coder gets no context to dilute its statistics.
_FILTERS = [
    {"id": lzma.FILTER_LZMA2, "preset": 6, "nice_len": 273, "lc": 0, "lp": 0, "pb": 0, "dict_size": 1 << 20}
]


def _planes(numbers: list[NDArray[Any]], dtype: str) -> bytes:
    joined = np.concatenate([np.zeros(0, dtype), *(each.ravel().astype(dtype) for each in numbers)])
    return joined.view(np.uint8).reshape(-1, joined.itemsize).T.tobytes()


def encode(changes: Changes, header: dict[str, Any]) -> bytes:
    steps: list[Any] = []
    codes, floats = [], []
    for change in changes.values():
        if isinstance(change, Rounded) and change.codes.any():
            steps.append(change.steps)
            # 0, -1, 1, -2 become 0, 1, 2, 3, so that the high bytes of small codes are all 0.
            codes.append((change.codes << 1) ^ (change.codes >> 15))
        elif isinstance(change, np.ndarray):
            steps.append("float32")
            floats.append(change)
        else:
            steps.append(None)
    header = {"format": 1, **header, "steps": steps, "codes": sum(each.size for each in codes)}
    line = json.dumps(header, separators=(",", ":")).encode()
    return lzma.compress(
        line + b"\n" + _planes(codes, "<u2") + _planes(floats, "<f4"), check=lzma.CHECK_NONE, filters=_FILTERS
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
            changes[name] = Rounded(((own >> 1) ^ -(own & 1)).astype(np.int16), steps)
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
