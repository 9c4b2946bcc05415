"""Detects duplicate samples, even mirrored or rotated ones. They would make the match look too good."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs

Row = Sequence[Array]
"""One sample: float32 values for each input."""


class SeenSamples:
    def __init__(self, lowered: Lowered, rows: Iterable[Row] = ()) -> None:
        self._is_image = [len(shape) == 4 for shape in lowered.graph.inputs.values()]
        self._axes = (-3, -2) if lowered.document["channels_last"] else (-2, -1)
        self._hashes: dict[int, set[bytes]] = {}
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        self._hashes.setdefault(_sum_of_bits(row), set()).add(_hash(row))

    def __contains__(self, row: Row) -> bool:
        alike = self._hashes.get(_sum_of_bits(row))
        return alike is not None and any(_hash(each) in alike for each in self._orientations(row))

    def _orientations(self, row: Row) -> Iterator[Row]:
        for turn in range(8 if any(self._is_image) else 1):
            yield [
                np.rot90(np.flip(x, self._axes[0]) if turn > 3 else x, turn, self._axes) if is_image else x
                for x, is_image in zip(row, self._is_image, strict=True)
            ]


def short_hashes(samples: Inputs) -> list[str]:
    return [_hash(row)[:4].hex() for row in zip(*samples.values(), strict=True)]


def _sum_of_bits(row: Row) -> int:
    """Sum the values' bits. This is a cheap filter before hashing, as mirroring and rotation preserve it."""
    return sum(int(np.asarray(x).view(np.uint32).sum(dtype=np.uint64)) for x in row)


def _hash(row: Row) -> bytes:
    return hashlib.sha256(b"".join(x.tobytes() for x in row)).digest()
