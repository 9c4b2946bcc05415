"""Reads a network's files (docs/reference/formats.md). It needs no GPU, so the ground uses it too.

A graph is a list of steps over flat float32 tensors. Where a network takes inputs of any size, the graph's
numbers are Python expressions of those sizes, which the ground wrote.
"""

import hashlib
import json
import lzma
import math
import struct
from typing import Any, Dict, List, Sequence, Tuple

ALIGNMENT = 64  # in elements: cuDNN wants its tensors on the driver's 256-byte boundaries
LEVELS_PER_OCTAVE = 8


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _float32(value: float) -> Any:
    return struct.unpack("f", struct.pack("f", value))[0]


class Sizes:
    """A graph's numbers for inputs of given shapes."""

    def __init__(self, graph: Dict[str, Any], shapes: Sequence[Sequence[int]]) -> None:
        self.graph = graph
        self._names: Dict[str, Any] = {
            "__builtins__": {},
            "floor": math.floor,
            "ceil": math.ceil,
            "f32": _float32,
        }
        self._names.update(min=min, max=max, abs=abs, int=int)
        for declared, shape in zip(graph["inputs"], shapes):
            for axis, length in zip(declared["shape"], shape):
                if isinstance(axis, str):
                    self._names.setdefault(axis, length)
        wanted = [each["shape"] for each in graph["inputs"]]
        if [[self._names.get(axis, axis) for axis in shape] for shape in wanted] != list(map(list, shapes)):
            raise ValueError("it takes " + describe_shapes(wanted))
        try:
            for name, expression in graph["sizes"]:
                self._names[name] = self(expression)
            unmet = [why for expression, why in graph["requires"] if not self(expression)]
        except ZeroDivisionError:
            unmet = ["it is too small"]
        if unmet:
            raise ValueError(unmet[0])

    def __call__(self, value: Any, **more: int) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        return eval(value, self._names, more) if isinstance(value, str) else value

    def place_tensors(self, kept: Sequence[int] = ()) -> Tuple[Dict[int, int], int]:
        """Each tensor's offset in one block, and the block's size. Tensors not in use together overlap."""
        graph = self.graph
        uses = [[each["tensor"] for each in graph["inputs"]]]
        for step in graph["steps"]:
            uses.append([x for part in (step, *step.get("finish", ())) for x in part["arrays"]])
        uses.append([*kept, *(each["tensor"] for each in graph["outputs"])])
        lives: Dict[int, List[int]] = {}
        for time, operands in enumerate(uses):
            for tensor in operands:
                if isinstance(tensor, int):
                    lives.setdefault(tensor, [time, time])[1] = time
        lengths = {tensor: aligned(self(graph["tensors"][tensor])) for tensor in lives}
        offsets: Dict[int, int] = {}
        # The largest tensors go first, each into the lowest gap that is free for its whole life.
        for tensor in sorted(lives, key=lambda tensor: (-lengths[tensor], tensor)):
            offset, (first, last) = 0, lives[tensor]
            for other in sorted(offsets, key=offsets.__getitem__):
                together = lives[other][0] <= last and first <= lives[other][1]
                if together and offsets[other] < offset + lengths[tensor]:
                    offset = max(offset, offsets[other] + lengths[other])
            offsets[tensor] = offset
        return offsets, max(offsets[tensor] + lengths[tensor] for tensor in offsets)


def describe_shapes(shapes: Sequence[Sequence[Any]]) -> str:
    return " and ".join("(%s)" % ", ".join(map(str, shape)) for shape in shapes)


def read_weights(data: bytes) -> Tuple[Dict[str, Any], bytearray, bytearray]:
    """A weights file's header, its 16-bit codes and its float32 values."""
    line, _, planes = lzma.decompress(data).partition(b"\n")
    header = json.loads(line.decode())
    split = 2 * header["codes"]
    return header, _interleave(planes[:split], 2), _interleave(planes[split:], 4)


def step_sizes(steps: Any) -> List[float]:
    """Decode a weight's steps: a list, or {n: text}, where a character c means 2 ** ((n + ord(c)) / 8)."""
    if isinstance(steps, list):
        return steps
    ((lowest, text),) = steps.items()
    return [2 ** ((int(lowest) + ord(each)) / LEVELS_PER_OCTAVE) for each in text]


def _interleave(planes: bytes, width: int) -> bytearray:
    """Rebuild numbers from byte planes. The file stores all first bytes together, as that compresses best."""
    numbers, count = bytearray(len(planes)), len(planes) // width
    for byte in range(width):
        numbers[byte::width] = planes[byte * count : (byte + 1) * count]
    return numbers


def seeded_codes(number: int, count: int) -> bytes:
    """The random 16-bit codes from which the self-check makes its input of that number."""
    return hashlib.shake_128(b"%d" % number).digest(2 * count)


def checksums(values: Sequence[float]) -> List[float]:
    """Sums of every seventh value: few enough to uplink, and changed by an error or a shift anywhere."""
    return [sum(values[start::7]) for start in range(7)]
