"""Float32 convolutions by cuDNN, through only those calls that its versions 7 and 9 share."""

from ctypes import byref, c_double, c_float, c_int, c_size_t
from functools import lru_cache
from typing import Any, Callable, List, NamedTuple, Optional, Sequence

from upmass_onboard import driver, gpu
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.toolkit import ToolkitLibrary

# Version 7's statuses. Version 9 numbers them in thousands.
_STATUSES = {
    1: "NOT_INITIALIZED",
    2: "ALLOC_FAILED",
    3: "BAD_PARAM",
    8: "EXECUTION_FAILED",
    9: "NOT_SUPPORTED",
}
_cudnn = ToolkitLibrary("cudnn", "CUDNN_STATUS_", _STATUSES, (".so.7", ".so.9", ".so"))

FLOAT = NCHW = 0
CROSS_CORRELATION = RELU = IMPLICIT_PRECOMP_GEMM = 1
FMA_MATH = 3
IDENTITY = 5
# cuDNN describes each algorithm in a struct of 12 ints, starting with its number and its status.
OFFER_INTS, MAX_OFFERS = 12, 16
_ONE, _ZERO = byref(c_float(1)), byref(c_float(0))


@lru_cache()
def _handle() -> c_size_t:
    handle = c_size_t()
    _cudnn.call("cudnnCreate", byref(handle))
    return handle


def _descriptor(kind: str, setter: str, *settings: Any) -> c_size_t:
    made = c_size_t()
    _cudnn.call("cudnnCreate%sDescriptor" % kind, byref(made))
    _cudnn.call(setter, made, *settings)
    return made


@lru_cache(None)
def _tensor(*shape: int) -> c_size_t:
    return _descriptor("Tensor", "cudnnSetTensor4dDescriptor", NCHW, FLOAT, *shape)


@lru_cache(None)
def _filter(*shape: int) -> c_size_t:
    return _descriptor("Filter", "cudnnSetFilter4dDescriptor", FLOAT, NCHW, *shape)


@lru_cache(None)
def _activation(mode: int) -> c_size_t:
    return _descriptor("Activation", "cudnnSetActivationDescriptor", mode, 0, c_double(0))


@lru_cache(None)
def _convolution(groups: int, *pads_strides_dilations: int) -> c_size_t:
    settings = (*pads_strides_dilations, CROSS_CORRELATION, FLOAT)
    made = _descriptor("Convolution", "cudnnSetConvolution2dDescriptor", *settings)
    _cudnn.call("cudnnSetConvolutionGroupCount", made, groups)
    # Version 9 rounds to TF32 unless told not to. Version 7 has no TF32, and refuses this, harmlessly.
    _cudnn.function("cudnnSetConvolutionMathType")(made, FMA_MATH)
    return made


class Workspace:
    """The scratch memory that all of a network's convolutions share."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._memory: Optional[DeviceArray] = None

    def resize(self, size: int) -> None:
        self._memory = None
        self._memory = DeviceArray(size, "uint8")

    def arguments(self, size: int) -> List[c_size_t]:
        if self._memory is None or self._memory.size < size:
            self.resize(size)
        return [c_size_t(self._memory.pointer), c_size_t(size)]  # type: ignore[union-attr]


class AlgorithmChoice(NamedTuple):
    """`algorithm` is cuDNN's number for it, or the name of a kernel of our own."""

    algorithm: Any
    workspace_bytes: int
    fused: bool


class Convolution:
    """`arrays` are the input, the filter, the output, and perhaps a bias and a tensor to add.

    `finish` launches the kernels that add those two and apply the activation. If `fuse` is "relu" or
    "identity", cuDNN's fused call can do their work instead. `own` gives a kernel of ours that does it all.
    """

    direction = "Forward"

    def __init__(
        self,
        arrays: Sequence[DeviceArray],
        numbers: Sequence[Any],
        finish: Sequence[Callable[[], None]],
        workspace: Workspace,
        fuse: str = "",
    ) -> None:
        x, w, y, settings = numbers
        self.pointers = [c_size_t(each.pointer) for each in arrays]
        self.x, self.w, self.y, self.settings = _tensor(*x), _filter(*w), _tensor(*y), _convolution(*settings)
        self.output, self.channels = arrays[2].reshape(y), y[1]
        self.finish, self.workspace, self.fuse = finish, workspace, fuse
        self.work = arrays[1].size * y[0] * y[2] * y[3]
        self.choices = self._offered()
        self.own: Any = None

    def _descriptors(self) -> List[c_size_t]:
        return [_handle(), self.x, self.w, self.settings, self.y]

    def _offered(self) -> List[AlgorithmChoice]:
        """The algorithms that the library offers and whose workspace fits, its own favourite first."""
        offers, count = (c_int * (OFFER_INTS * MAX_OFFERS))(), c_int()
        name, described = "cudnnGetConvolution" + self.direction, self._descriptors()
        _cudnn.call(name + "Algorithm_v7", *described, MAX_OFFERS, byref(count), offers)
        choices = []
        for at in range(0, count.value * OFFER_INTS, OFFER_INTS):
            algorithm, size = offers[at], c_size_t()
            status = offers[at + 1] or _cudnn.function(name + "WorkspaceSize")(
                *described, algorithm, byref(size)
            )
            plain = AlgorithmChoice(algorithm, size.value, False)
            if not status and size.value <= self.workspace.limit and plain not in choices:
                # With no activation, cuDNN 7's fused call works with this one algorithm only.
                if self.fuse == "relu" or (self.fuse and algorithm == IMPLICIT_PRECOMP_GEMM):
                    choices.append(plain._replace(fused=True))
                choices.append(plain)
        if not choices:
            raise gpu.CudaError("cuDNN offers no algorithm for a convolution, or none that fits in memory")
        return choices

    def _convolve(self, choice: AlgorithmChoice, method: Sequence[Any]) -> None:
        x, w, y, *added = self.pointers
        start = (_handle(), _ONE, self.x, x, self.w, w, *method)
        if not choice.fused:
            return _cudnn.call("cudnnConvolutionForward", *start, _ZERO, self.y, y)
        residual = (_ONE, self.y, added[1]) if added[1:] else (_ZERO, self.y, y)
        bias = _tensor(1, self.channels, 1, 1), added[0]
        activation = _activation(RELU if self.fuse == "relu" else IDENTITY)
        return _cudnn.call(
            "cudnnConvolutionBiasActivationForward", *start, *residual, *bias, activation, self.y, y
        )

    def _run(self, choice: AlgorithmChoice) -> None:
        if isinstance(choice.algorithm, str):
            self.own()()
            return
        self._convolve(
            choice, [self.settings, choice.algorithm, *self.workspace.arguments(choice.workspace_bytes)]
        )
        for launch in () if choice.fused else self.finish:
            launch()

    def __call__(self) -> None:
        """Run the preferred algorithm. If cuDNN rejects it, fall back to the next."""
        while True:
            try:
                return self._run(self.choices[0])
            except gpu.CudaError:
                if not self.choices[1:]:
                    raise
                del self.choices[0]

    def prefer(self, choice: AlgorithmChoice) -> None:
        self.choices.sort(key=lambda each: each[::2] != choice[::2])

    def _timed(self, choice: AlgorithmChoice, runs: int) -> float:
        start, end = gpu.event(), gpu.event()
        start.record()
        for _ in range(runs):
            self._run(choice)
        return (start.elapsed_time(end.record()) or 0) / 1000 / runs

    def choose(self, is_right: Callable[[], bool], seconds: float) -> None:
        """Pick the fastest correct algorithm within about `seconds`, or with 0 the first correct one."""
        best, least = None, float("inf")
        for choice in self.choices:
            # Fill the output with NaN, to expose a call that writes nothing or multiplies the old values by
            # 0.
            driver.call("cuMemsetD8_v2", self.output.pointer, 255, self.output.nbytes)
            try:
                self._run(choice)  # untimed, because the library loads its kernels on first use
                taken = seconds and self._timed(choice, 1)
                if taken < 2 * least and 50 * taken < seconds:
                    taken = min(taken, self._timed(choice, 4))
            except gpu.CudaError:
                continue
            if taken < least and is_right():
                best, least = choice, taken
            seconds -= 2 * taken
            if best and seconds <= 3 * least:
                break
        if not best:
            raise gpu.CudaError("no algorithm gives a layer's right result at this batch size")
        self.prefer(best)
        if choice != best:
            self()


class TransposedConvolution(Convolution):
    """cuDNN computes it as the gradient of the convolution that goes the other way."""

    direction = "BackwardData"

    def _descriptors(self) -> List[c_size_t]:
        return [_handle(), self.w, self.x, self.settings, self.y]

    def _convolve(self, choice: AlgorithmChoice, method: Sequence[Any]) -> None:
        x, w, y = self.pointers[:3]
        _cudnn.call(
            "cudnnConvolutionBackwardData", _handle(), _ONE, self.w, w, self.x, x, *method, _ZERO, self.y, y
        )
