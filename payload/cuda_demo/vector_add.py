"""Vector and matrix addition with numba kernels. Every result is checked, and every run is timed."""

import operator
import os
from array import array
from functools import partial
from typing import Any, Callable, List, Optional, Sequence, Tuple

from upmass_onboard import gpu, record

# Arrays repeat a random block of this many elements. It is prime, so that a wrong index cannot
# land on an equal value by a power of two, and the sum of one block checks any size.
PERIOD = 4099
PER_THREAD = 4  # the kernels load 128 bits at a time
BLOCK_SIZES = (64, 128, 256, 512, 1024)
REPEATS = 1 if gpu.ENGINE == "cpu" else 9

rows: List[List[Any]] = []


def operands(shape: Any, dtype: str) -> Tuple[List[gpu.DeviceArray], bytes]:
    """Return the arrays a, b and out, and the expected sums, which repeat along out."""
    # Sums of 16-bit numbers are exact in float32 too.
    a, b = (array("h", os.urandom(2 * PERIOD)) for _ in "ab")
    arrays = [gpu.device_array(shape, dtype).fill(array(dtype[0], list(block))) for block in (a, b, a)]
    return arrays, array(dtype[0], map(operator.add, a, b)).tobytes() * 256


def median_ms(work: Callable[[], Any]) -> Optional[float]:
    # Nothing waits between runs, and the first is not timed: it compiles, and fills the queue.
    marks = []
    for _ in range(REPEATS + 1):
        work()
        marks.append(gpu.event().record())
    times: List[Any] = list(map(gpu.event.elapsed_time, marks, marks[1:]))
    return sorted(times)[REPEATS // 2]  # type: ignore[no-any-return]


def add_row(name: str, out: gpu.DeviceArray, block: Any, arrays_moved: int, ms: Optional[float]) -> Any:
    gb_s = ms and round(arrays_moved * out.nbytes / ms / 1e6, 3)
    rows.append([name, out.size, block, ms and round(ms, 4), gb_s])
    print(*rows[-1])
    return gb_s


def run(name: str, grid: Any, block: Any, arrays: List[gpu.DeviceArray], expected: bytes) -> Any:
    """Bandwidth in GB/s, once the whole result has been found right."""
    out = arrays[2].reshape(-1)
    # No sum is this large, so an element that the kernel leaves out cannot pass.
    out.fill(1 << 20)
    ms = median_ms(partial(gpu.kernel(name)[grid, block], *arrays))
    # In pieces, because the host shares the GPU's memory.
    step = len(expected) // 4
    for start in range(0, out.size, step):
        piece = out[start : start + step]
        if not expected.startswith(piece.copy_to_host(bytearray(piece.nbytes))):
            raise SystemExit("%s is wrong for %d %s, block %s" % (name, out.size, out.dtype, block))
    return add_row(name + " " + out.dtype, out, "16x16" if name == "add2d" else block, 3, ms)


def add(arrays: List[gpu.DeviceArray], expected: bytes, blocks: Sequence[int] = BLOCK_SIZES) -> List[Any]:
    size = arrays[0].size
    return [run("add", -(-size // (PER_THREAD * block)), block, arrays, expected) for block in blocks]


def main() -> None:
    print("kernel elements block ms GB/s")
    for power in (7, 9, 12, 15):
        add(*operands(1 << power, "int32"))

    # Three arrays of 4 bytes an element, in a quarter of the free memory.
    largest = min(20 if gpu.ENGINE == "cpu" else 28, (gpu.memory_info()[0] // 48).bit_length() - 1)
    whole, expected = operands(1 << largest, "float32")
    # From sizes at which a launch costs more than its work, up to those that only the memory limits.
    for power in [*range(12, largest, 2), largest]:
        arrays = [vector[: 1 << power] for vector in whole]
        a, _, out = arrays
        speeds = add(arrays, expected, BLOCK_SIZES if power == largest else [256])
        copy = add_row("copy", out, None, 2, median_ms(partial(out.copy_to_device, a)))
        matrices = [vector.reshape(-1, 1 << power // 2) for vector in arrays]
        height, width = matrices[0].shape
        run("add2d", (width // (16 * PER_THREAD), height // 16), (16, 16), matrices, expected)

    record.table("kernel times", ["kernel", "elements", "block", "ms", "gb_s"], rows)
    record.figure("results checked", sum(row[0] != "copy" for row in rows))
    if copy:
        record.figure("add bandwidth", max(speeds), "GB/s")
        record.figure("add against a copy", round(max(speeds) / copy, 3))


if __name__ == "__main__":
    main()
