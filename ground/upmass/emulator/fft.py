"""cuFFT, through numpy."""

from math import log2, prod

import numpy as np

from upmass.emulator.errors import JobFault
from upmass.emulator.memory import Allocation, Memory

FORWARD, INVERSE = -1, 1
# By cufftType: the types of the input and of the output.
C2C = 0x29
_TYPES = {
    C2C: ("c8", "c8"),
    0x2A: ("f4", "c8"),
    0x2C: ("c8", "f4"),
    0x69: ("c16", "c16"),
    0x6A: ("f8", "c16"),
    0x6C: ("c16", "f8"),
}


def fft(
    memory: Memory, lengths: list[int], batch: int, source: int, target: int, direction: int, kind: int = C2C
) -> tuple[float, int]:
    """Transform contiguous arrays. Returns the multiply-adds, and the bytes that are read and written."""
    if direction not in (FORWARD, INVERSE) or min(batch, *lengths) < 1:
        raise JobFault(f"an FFT of {batch} x {lengths} points in direction {direction}")
    points, axes = prod(lengths), range(1, len(lengths) + 1)
    types = [np.dtype(name) for name in _TYPES[kind]]
    is_real = types[0] != types[1]

    def array(address: int, dtype: np.dtype[np.generic], what: str) -> Allocation:
        # A real signal's spectrum keeps half of its last axis. In place, the real rows are padded to match.
        used = lengths[-1] // 2 + 1 if is_real and dtype.kind == "c" else lengths[-1]
        stored = (lengths[-1] // 2 + 1) * 2 if dtype.kind == "f" and source == target else used
        shape = (batch, *lengths[:-1], stored)
        whole = memory.view(address, prod(shape) * dtype.itemsize, f"the {what} of an FFT")
        shadow = whole.shadow.reshape(*shape[:-1], -1)[..., : used * dtype.itemsize]
        return Allocation(whole.data.view(dtype).reshape(shape)[..., :used], shadow)

    given, result = array(source, types[0], "input"), array(target, types[1], "output")
    if source != target and np.may_share_memory(given.data, result.data):
        raise JobFault("the input and the output of an FFT overlap in part, which cuFFT does not allow")
    origin = np.uint8(memory.origin_of_inputs("cuFFT", given.shadow))
    shadow = origin and origin * given.shadow.any(tuple(axes), keepdims=True)
    # cuFFT does not normalise. But numpy computes in float32, which is three times as fast, only when it
    # normalises. So let it, and multiply back afterwards.
    x, out = given.data, result.data
    if not is_real:
        transform = np.fft.fftn if direction == FORWARD else np.fft.ifftn
        transform(x, axes=axes, norm="forward" if direction == FORWARD else None, out=out)  # type: ignore[arg-type]
    elif types[0].kind == "f":
        out[:] = np.fft.rfftn(x, axes=axes, norm="forward")
    else:
        out[:] = np.fft.irfftn(x, lengths, axes=axes)
    out.view(out.real.dtype)[:] *= points
    result.shadow[:] = shadow
    # The best algorithms take about 4 n log2 n operations, and a multiply-add is two. Real ones take half.
    return (1 if is_real else 2) * batch * points * log2(points), x.nbytes + out.nbytes
