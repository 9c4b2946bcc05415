"""A network made ready for inputs of one shape: its memory laid out, and each step bound to its arrays."""

from array import array
from functools import lru_cache, partial
from math import isfinite
from typing import Any, Dict, List, Sequence

from upmass_onboard import blas, cudnn, gpu
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn_graph import Sizes
from upmass_onboard.nn_launch import BoundKernel, convolution

THREADS = 256
COLUMNS_PER_THREAD = 4
# To check a layer, about SAMPLED values are compared, from the last SAMPLED_FROM of an image's output.
SAMPLED, SAMPLED_FROM = 250, 1 << 20


def launcher(name: str, arrays: Sequence[DeviceArray], rows: int, columns: int, *numbers: Any) -> BoundKernel:
    """Bind a kernel to a grid over `rows` by `columns`. A block takes several rows if they are short."""
    width = 1
    # Below a warp's width, a thread takes one column, so that neighbouring threads read neighbouring bytes.
    while width < THREADS and (width * COLUMNS_PER_THREAD < columns or width < min(columns, 32)):
        width *= 2
    height = THREADS // width
    grid = -(-rows // height) or 1, min(-(-columns // (width * COLUMNS_PER_THREAD)), 65535) or 1
    return BoundKernel(name, grid, (width, height), *arrays, rows, columns, *numbers)


class Plan:
    def __init__(
        self, sizes: Sizes, weights: List[DeviceArray], fused: bool, kept: Sequence[int] = ()
    ) -> None:
        self.sizes, self._weights, self._fused = sizes, weights, fused
        self._offsets, total = sizes.place_tensors(kept)
        # cuDNN's fused call might multiply the output's old values by 0, so that one NaN would spoil later
        # results. To detect that, the self-check (the only caller with `kept`) starts from NaN.
        self._memory = DeviceArray(total).fill(float("nan") if kept else 0)
        self._workspace = cudnn.Workspace(gpu.memory_info()[0] // 8)
        self.passes = 0
        self.spares: List[List[DeviceArray]] = [[] for _ in sizes.graph["outputs"]]
        self._results: Dict[Any, Any] = {}
        self._steps = [self._bind(step) for step in sizes.graph["steps"]]
        self.layers = [step for step in self._steps if isinstance(step, cudnn.Convolution)]
        self.work = sum(layer.work for layer in self.layers)

    def array(self, operand: Any) -> Any:
        """An operand is a tensor's number, "wN" for a weight, or a table of numbers to work out."""
        if isinstance(operand, int):
            start = self._offsets[operand]
            return self._memory[start : start + self.sizes(self.sizes.graph["tensors"][operand])]
        if isinstance(operand, str):
            return self._weights[int(operand[1:])]
        if "each" in operand:
            values = [self.sizes(operand["each"], i=i) for i in range(self.sizes(operand["count"]))]
        else:
            values = self.sizes(operand["values"])
        return gpu.to_device(array(operand["type"], values or [0]))

    def ends(self, which: str) -> List[DeviceArray]:
        """The network's "inputs" or its "outputs", as device arrays with their ONNX shapes and types."""
        flat = [(end, self.array(end["tensor"])) for end in self.sizes.graph[which]]
        return [DeviceArray(self.sizes(end["shape"]), end["dtype"], x._memory, x.pointer) for end, x in flat]

    def _bind(self, step: Dict[str, Any]) -> Any:
        arrays, numbers = [self.array(each) for each in step["arrays"]], self.sizes(step["numbers"])
        if step["call"] == "matmul":
            return partial(_multiply, arrays, *numbers)
        if step["call"] not in ("conv", "deconv"):
            return launcher(step["call"], arrays, *numbers)
        finish = [self._bind(each) for each in step["finish"]]
        kind = cudnn.Convolution if step["call"] == "conv" else cudnn.TransposedConvolution
        layer = kind(arrays, numbers, finish, self._workspace, step["fuse"] if self._fused else "")
        if self._fused and "own" in step:
            name, place = step["own"]
            layer.own = lru_cache()(partial(convolution, arrays, numbers, finish[0], name))
            layer.choices.insert(place, cudnn.AlgorithmChoice(name, 0, False))
        # The layer's output array, and the length, the offset and the stride of one image's values in it.
        size = layer.output[0].size
        self._results[layer] = arrays[2], size, 0, size
        if finish and finish[0].name == "nn_finish":
            self._results[layer] = finish[0].arguments[3], *finish[0].arguments[11:14]
        return layer

    def run(self) -> None:
        for step in self._steps:
            step()

    def _sample(self, layer: cudnn.Convolution, image: int) -> Any:
        result, count, start, stride = self._results[layer]
        values = result[start + image * stride :][:count][-SAMPLED_FROM:].copy_to_host()
        return values[:: len(values) // SAMPLED | 1]

    def trace(self) -> List[Any]:
        """Run, and give each layer's shape and a sample of its first image."""
        samples = []
        for step in self._steps:
            step()
            if step in self._results:
                samples.append((step.output.shape, self._sample(step, 0)))
        return samples

    def choose(self, traces: Dict[int, List[Any]], seconds: float) -> None:
        """Pick each layer's algorithm, from those that reproduce `traces`. Spend `seconds` on timing them."""
        rows = max(traces) + 1

        def is_right(layer: cudnn.Convolution) -> bool:
            pairs: List[Any] = []
            for row, trace in traces.items():
                shape, wanted = trace[self.layers.index(layer)]
                # A network may have moved the batch to another axis, where its rows cannot be found.
                if layer.output.shape[1:] == shape[1:] and (not row or len(layer.output) == rows):
                    pairs += [(a, b) for a, b in zip(self._sample(layer, row), wanted) if isfinite(b)]
            tolerance = 1e-3 * max([1e-3] + [abs(b) for _, b in pairs])
            return all(abs(a - b) <= tolerance for a, b in pairs)

        for step in self._steps:
            if step in self._results:
                # Half of the time is shared evenly, as a small layer's time is mostly the overhead of the
                # call.
                share = (step.work / self.work + 1 / len(self.layers)) / 2
                step.choose(partial(is_right, step), seconds * share)
            else:
                step()
        self._workspace.resize(max(layer.choices[0].workspace_bytes for layer in self.layers))


def _multiply(arrays: Sequence[DeviceArray], count: int, m: int, k: int, n: int) -> None:
    a, b, out = (x.reshape(count, *shape) for x, shape in zip(arrays, [(m, k), (k, n), (m, n)]))
    for index in range(count):
        blas.matmul(a[index], b[index], out[index])
