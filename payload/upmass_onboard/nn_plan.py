"""A network made ready for inputs of one shape: its memory laid out, and each step bound to its arrays."""

from array import array
from functools import partial
from typing import Any, Callable, Dict, List, Sequence

from upmass_onboard import blas, cudnn, gpu
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn_graph import Sizes

THREADS = 256
COLUMNS_PER_THREAD = 4
# The GPU time that may go into timing cuDNN's algorithms, for one shape of input.
TUNING_SECONDS = 2.0


def launcher(
    name: str, arrays: Sequence[DeviceArray], rows: int, columns: int, *numbers: Any
) -> Callable[[], None]:
    """A network's kernels all work on rows and columns. A block takes several rows if they are short."""
    width = 1
    # Below a warp's width, a thread takes one column, so that neighbouring threads read neighbouring bytes.
    while width < THREADS and (width * COLUMNS_PER_THREAD < columns or width < min(columns, 32)):
        width *= 2
    height = THREADS // width
    grid = -(-rows // height) or 1, min(-(-columns // (width * COLUMNS_PER_THREAD)), 65535) or 1
    return partial(gpu.kernel(name)[grid, (width, height)], *arrays, rows, columns, *numbers)


class Plan:
    def __init__(
        self, sizes: Sizes, weights: List[DeviceArray], fused: bool, kept: Sequence[int] = ()
    ) -> None:
        self.sizes, self._weights, self._fused = sizes, weights, fused
        self._offsets, total = sizes.place_tensors(kept)
        # cuDNN's fused call might multiply what its output held by 0, and then one NaN would spoil later
        # results. The self-check, which alone keeps tensors, starts from NaN so that it finds that out.
        self._memory = DeviceArray(total).fill(float("nan") if kept else 0)
        self._workspace = cudnn.Workspace(gpu.memory_info()[0] // 8)
        self._steps = [self._bind(step) for step in sizes.graph["steps"]]
        self._passes = 0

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
        """The "inputs" or the "outputs", in their own shapes and types."""
        flat = [(end, self.array(end["tensor"])) for end in self.sizes.graph[which]]
        return [DeviceArray(self.sizes(end["shape"]), end["dtype"], x._memory, x.pointer) for end, x in flat]

    def _bind(self, step: Dict[str, Any]) -> Callable[[], None]:
        arrays, numbers = [self.array(each) for each in step["arrays"]], self.sizes(step["numbers"])
        if step["call"] == "matmul":
            return partial(_multiply, arrays, *numbers)
        if step["call"] not in ("conv", "deconv"):
            return launcher(step["call"], arrays, *numbers)
        finish = [self._bind(each) for each in step["finish"]]
        if step["call"] == "deconv":
            return cudnn.TransposedConvolution(arrays, numbers, finish, self._workspace)
        return cudnn.Convolution(
            arrays, numbers, finish, self._workspace, step["fuse"] if self._fused else ""
        )

    def run(self) -> None:
        """The first pass takes cuDNN's advice, so that an answer comes soon. The second times the others."""
        self._passes += 1
        if self._passes != 2 or gpu.ENGINE == "cpu":
            for step in self._steps:
                step()
            return
        layers = [step for step in self._steps if isinstance(step, cudnn.Convolution)]
        work = sum(layer.work for layer in layers)
        for step in self._steps:
            if isinstance(step, cudnn.Convolution):
                step.tune(TUNING_SECONDS * step.work / work)
            else:
                step()
        self._workspace.resize(max([0] + [layer.choices[0].workspace_bytes for layer in layers]))


def _multiply(arrays: Sequence[DeviceArray], count: int, m: int, k: int, n: int) -> None:
    a, b, out = (x.reshape(count, *shape) for x, shape in zip(arrays, [(m, k), (k, n), (m, n)]))
    for index in range(count):
        blas.matmul(a[index], b[index], out[index])
