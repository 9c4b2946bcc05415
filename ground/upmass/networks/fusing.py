"""Fuses the steps of a stored graph, so that the uploaded graph makes fewer passes over memory.

The stored graph is not changed. So a model that is already deployed gains from better fusing too, and can
still be updated. Like `store`, this imports neither onnx nor numpy.
"""

import json
import math
from dataclasses import astuple, dataclass, field, replace
from itertools import pairwise
from typing import Any

from upmass.kernels import formulas
from upmass.networks.activation import Activation
from upmass_onboard.loader import digest

Step = dict[str, Any]
Size = int | str

FUSED_KERNELS = ("nn_finish", "nn_sparse", "nn_dense")
"""The kernels that only fusing adds. A stored graph never uses them."""

_NO_ACTIVATION = list(Activation())
_ADD, _SIGMOID = formulas.Operation.Add, formulas.Curve.Sigmoid
# Below this many bits for each weight, most weights are 0, and nn_sparse may beat cuDNN in any layer.
_SPARSE_BITS = 1.6
_LONGEST_WINDOW = 16  # our kernels have one bit for each row and each column of a window


@dataclass(frozen=True)
class Destination:
    """Where a layer writes its output.

    For image n, `count` values from index `first` go to `start + n * stride` in `tensor`.
    """

    tensor: int
    first: int
    count: Size
    start: int
    stride: Size


@dataclass
class Ending:
    """A convolution's epilogue: its bias, a residual before or after its activation, and its outputs."""

    bias: Any
    activation: list[float]
    before: Any = None
    after: Any = None
    targets: list[Destination] = field(default_factory=list)


def fuse(stored: bytes, base_bytes: int) -> bytes:
    """Return the graph to upload.

    `base_bytes` is the size of the first weights file. Few bytes for each weight mean that most are 0.
    """
    graph = json.loads(stored)
    named, steps = kernels_in(graph), _Steps(graph)
    steps.shorten_copies()
    sparse = 8 * base_bytes < _SPARSE_BITS * sum(graph["weights"])
    layers = [step for step in graph["steps"] if step["call"] == "conv"]
    # If cuDNN's fused call covers nearly every layer, nn_dense is not worth its uplink.
    dense = 4 * sum(not layer["fuse"] for layer in layers) > len(layers)
    for layer in layers:
        if ending := _ending_of(layer):
            # cuDNN's fused bias and ReLU is faster than a separate kernel, but it can write only one whole
            # tensor. So a layer that uses it takes over no later step.
            if layer["fuse"] != "relu" or _is_depthwise(layer):
                steps.absorb_residual(layer, ending)
                steps.absorb_copies(layer, ending)
            layer["finish"] = [_finish(layer["arrays"][2], layer["numbers"][2], ending)]
            if own := _own_kernel(layer, sparse, dense):
                layer["own"] = own
    if "nn_finish" in kernels_in(graph):
        _finish_dense_layers(graph["steps"])
    del graph["multiply_adds"]
    origin = [digest(stored), *sorted(named - kernels_in(graph))]
    return json.dumps({"stored": origin} | graph, separators=(",", ":")).encode()


def origin_of(data: bytes) -> list[str]:
    """Return the hash of a fused graph's stored graph, then the kernels that fusing made unnecessary.

    For any other file, the list is empty.
    """
    return json.loads(data)["stored"] if data.startswith(b'{"stored":["') else []


def kernels_in(graph: dict[str, Any]) -> set[str]:
    calls = {each["call"] for step in graph["steps"] for each in (step, *step.get("finish", ()))}
    calls |= {step["own"][0] for step in graph["steps"] if "own" in step}
    return {call for call in calls if call.startswith("nn_")}


def _own_kernel(layer: Step, sparse: bool, dense: bool) -> tuple[str, int] | None:
    """Choose a kernel of ours for the whole layer, and its rank among cuDNN's algorithms."""
    if _is_depthwise(layer):
        return "nn_sparse", 0
    # A sparse network has a tight uplink budget, so it uploads only nn_sparse, and never nn_dense as well.
    name = "nn_sparse" if sparse else "nn_dense" if dense and layer["numbers"][3][0] == 1 else ""
    return (name, 1) if name and _suits_our_kernels(layer) else None


def _suits_our_kernels(layer: Step) -> bool:
    return isinstance(layer["arrays"][1], str) and max(layer["numbers"][1][2:]) <= _LONGEST_WINDOW


def _is_depthwise(layer: Step) -> bool:
    _, filters, _, (groups, *_) = layer["numbers"]
    return _suits_our_kernels(layer) and groups > 1 and filters[1] == 1


def _finish_dense_layers(steps: list[Step]) -> None:
    """Let nn_finish add the bias after a matrix product, so that a classifier need not upload nn_map."""
    for product, step in pairwise(steps):
        if (product["call"], step["call"]) == ("matmul", "nn_map"):
            (x, bias, axes, out), (rows, columns, *kind) = step["arrays"], step["numbers"][:5]
            activation = step["numbers"][5:]
            if kind == [1, 1, _ADD] and axes["values"] == [rows, columns, 0] and activation[0] <= _SIGMOID:
                whole = Destination(out, 0, columns, 0, columns)
                step.update(_finish(x, [rows, columns, 1, 1], Ending(bias, activation, targets=[whole])))


def _product(*sizes: Size) -> Size:
    known = math.prod(size for size in sizes if isinstance(size, int))
    free = [size for size in sizes if isinstance(size, str)]
    return "*".join([str(known), *free]) if free else known


def _image_size(layer: Step) -> Size:
    return _product(*layer["numbers"][2][1:])


def _ending_of(layer: Step) -> Ending | None:
    """Return None if the layer needs no epilogue, or has an activation that nn_finish lacks."""
    maps, added = layer["finish"], layer["arrays"][3:]
    activation = maps[-1]["numbers"][5:] if maps else _NO_ACTIVATION
    if activation[0] > _SIGMOID or not (maps or _is_depthwise(layer)):
        return None
    no_bias = {"type": "f", "count": layer["numbers"][2][1], "each": "0"}
    return Ending(added[0] if added else no_bias, activation, *added[1:])


def _whole(layer: Step) -> Destination:
    return Destination(layer["arrays"][2], 0, _image_size(layer), 0, _image_size(layer))


def _finish(out: int, shape: list[Size], ending: Ending) -> Step:
    (images, _, height, width), size = shape, _product(*shape[1:])
    first, second, *_ = (
        *(ending.targets or [Destination(out, 0, size, 0, size)]),
        Destination(out, 0, 0, 0, 0),
    )
    other = next(each for each in (ending.before, ending.after, out) if each is not None)
    return {
        "call": "nn_finish",
        "arrays": [out, ending.bias, other, first.tensor, second.tensor],
        "numbers": [
            *(images, size, _product(height, width)),
            *(0 if each is None else size for each in (ending.before, ending.after)),
            *astuple(first)[1:],
            *astuple(second)[1:],
            *ending.activation,
        ],
    }


@dataclass(frozen=True)
class _Block:
    """A copy of one run of values from each row, as Split and Concat make along the channels."""

    source: int
    rows: Size
    source_stride: int
    target: Destination

    def step(self) -> Step:
        tensor, first, count, start, stride = astuple(self.target)
        axes = {"type": "i", "values": [self.rows, self.source_stride, stride]}
        numbers = [self.rows, count, first, 1, start, 1]
        return {"call": "nn_copy", "arrays": [self.source, axes, tensor], "numbers": numbers}


def _block(step: Step) -> _Block | None:
    if step["call"] != "nn_copy":
        return None
    (source, axes, out), (rows, count, first, source_step, start, out_step) = step["arrays"], step["numbers"]
    length, source_stride, stride, *more = axes["values"]
    numbers = source, source_stride, stride, count, first, start
    if more or (length, source_step, out_step) != (rows, 1, 1) or not all(type(x) is int for x in numbers):
        return None
    return _Block(source, rows, source_stride, Destination(out, first, count, start, stride))


def _written(step: Step) -> list[Any]:
    if step["call"] not in ("conv", "deconv"):
        return step["arrays"][-1:]  # type: ignore[no-any-return]
    return [step["arrays"][2], *(x for each in step["finish"] for x in each["arrays"][3:])]


def _read(step: Step) -> list[Any]:
    if step["call"] not in ("conv", "deconv"):
        return step["arrays"][:-1]  # type: ignore[no-any-return]
    return [*step["arrays"][:2], *(x for each in step["finish"] for x in each["arrays"][1:3])]


class _Steps:
    """Edits a graph's steps in place. It assumes that all writes to a tensor precede other steps' reads."""

    def __init__(self, graph: dict[str, Any]) -> None:
        self.all: list[Step] = graph["steps"]
        self.results = {*graph["probes"], *(each["tensor"] for each in graph["outputs"])}

    def writers(self, tensor: Any) -> list[Step]:
        return [step for step in self.all if tensor in _written(step)]

    def readers(self, tensor: int) -> list[Step]:
        return [step for step in self.all if tensor in _read(step)]

    def place(self, step: Step) -> int:
        return next(at for at, each in enumerate(self.all) if each is step)

    def remove(self, step: Step) -> None:
        del self.all[self.place(step)]

    def shorten_copies(self) -> None:
        """Merge a Split's copy with the Concat's copy after it, and then merge copies of adjacent ranges."""
        for step in list(self.all):
            if (block := _block(step)) and len(writers := self.writers(block.source)) == 1:
                earlier = _block(writers[0])
                if earlier and _takes_all(block, earlier.rows, earlier.target.count):
                    target = replace(block.target, first=earlier.target.first)
                    step.update(replace(earlier, target=target).step())
                    if not self.readers(block.source) and block.source not in self.results:
                        self.remove(writers[0])
        for step, following in reversed(list(zip(self.all, self.all[1:], strict=False))):
            if (a := _block(step)) and (b := _block(following)):
                count: Any = a.target.count
                moved = replace(b.target, first=b.target.first - count, start=b.target.start - count)
                if a == replace(b, target=replace(moved, count=count)):
                    step["numbers"][1] += b.target.count
                    self.remove(following)

    def absorb_residual(self, layer: Step, ending: Ending) -> None:
        """Fuse an Add after the layer's activation into the layer, if the other operand is ready by then."""
        out = layer["arrays"][2]
        readers = self.readers(out)
        if ending.before is not None or out in self.results or len(readers) != 1:
            return
        (step,) = readers
        if step["call"] != "nn_map" or step["numbers"][2:] != [1, 1, _ADD, *_NO_ACTIVATION]:
            return
        a, b, _, total = step["arrays"]
        other = b if a == out else a
        ready = all(self.place(each) < self.place(layer) for each in self.writers(other))
        if step["numbers"][0] == 1 and ready and total not in (a, b):
            self.remove(step)
            layer["arrays"][2], layer["fuse"], ending.after = total, "", other
            layer["finish"] = []

    def absorb_copies(self, layer: Step, ending: Ending) -> None:
        """Make the layer write its output straight to where Split or Concat would copy it."""
        out, images, size = layer["arrays"][2], layer["numbers"][2][0], _image_size(layer)
        readers = self.readers(out)
        copies = [
            (step, block.target)
            for step in readers
            if (block := _block(step))
            and _reads_images(block, images, size)
            # Padding fills its tensor first, so there the order of the steps matters.
            and all(each["call"] == "conv" or _block(each) for each in self.writers(block.target.tensor))
        ]
        if not copies or len(self.writers(out)) > 1:
            return
        if out in self.results or len(copies) < len(readers) or len(copies) > 2:
            copies, ending.targets = copies[:1], [_whole(layer)]
        for step, target in copies:
            self.remove(step)
            ending.targets.append(target)
        # The self-check on board samples the first target, so put the largest first.
        ending.targets.sort(key=lambda target: target.count, reverse=True)
        layer["fuse"] = ""


def _reads_images(block: _Block, images: Size, size: Size) -> bool:
    """Whether each row of the copy lies within one image, in a tensor of `images` times `size` values."""
    first, count = block.target.first, block.target.count
    inside = isinstance(size, int) and isinstance(count, int) and 0 < count <= size - first
    return inside and block.rows == images and (block.source_stride == size or images == 1)


def _takes_all(block: _Block, images: Size, size: Size) -> bool:
    return _reads_images(block, images, size) and block.target.count == size
