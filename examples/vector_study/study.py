"""Vector addition at each size with each block size: how long it takes, and a checksum of the answer."""

import statistics
import zlib
from array import array
from typing import Any, Iterator, List, Optional, Tuple

from upmass_onboard import gpu, record

SIZES = (1 << 7, 1 << 9, 1 << 12, 1 << 15, 1 << 18, 1000003, 1 << 22)
BLOCKS = (64, 128, 256, 512, 1024)
PER_THREAD = 4  # the library's add takes four elements a thread
PERIOD = 1021  # the operands repeat; a prime, so that no block size divides it
REPEATS = 5


def one_period(dtype: str) -> Tuple[Any, Any]:
    """The same operands in every run, so that checksums can be compared between runs."""
    a = [i * i for i in range(PERIOD)]
    b = [500 - 37 * i for i in range(PERIOD)]
    if dtype == "int32":
        return array("i", a), array("i", b)
    return array("f", [x / 7 for x in a]), array("f", [x / 3 for x in b])


def timed_add(block: int, a: gpu.DeviceArray, b: gpu.DeviceArray, out: gpu.DeviceArray) -> Optional[float]:
    """The median in milliseconds, or None on the emulator, whose times would say nothing of a GPU."""
    add = gpu.kernel("add")[-(-out.size // (PER_THREAD * block)), block]
    add(a, b, out)  # the first launch may compile
    if gpu.ENGINE == "cpu":
        return None
    times: List[Any] = []
    for _ in range(REPEATS):
        start = gpu.event().record()
        add(a, b, out)
        times.append(start.elapsed_time(gpu.event().record()))
    return float(statistics.median(times))


def study(dtype: str, size: int) -> Iterator[List[Any]]:
    first, second = one_period(dtype)
    sums = array(first.typecode, [x + y for x, y in zip(first, second)])
    expected = zlib.crc32(memoryview(sums * (size // PERIOD + 1))[:size])
    a, b, out = (gpu.device_array(size, dtype) for _ in range(3))
    a.fill(first)
    b.fill(second)
    for block in BLOCKS:
        out.fill(0)  # so that the previous block size's answer cannot hide a failure
        ms = timed_add(block, a, b, out)
        checksum = zlib.crc32(out.copy_to_host())
        if checksum != expected:
            raise SystemExit(f"The sum of {size} {dtype} is wrong with blocks of {block}.")
        gb_s = ms and round(3 * out.nbytes / ms / 1e6, 3)
        yield ["add " + dtype, size, block, ms and round(ms, 4), gb_s, checksum]


def main() -> None:
    rows = [row for dtype in ("int32", "float32") for size in SIZES for row in study(dtype, size)]
    # A table whose first five columns have these names gets plots in the report's page.
    record.table("vector add", ["kernel", "elements", "block", "ms", "gb_s", "crc32"], rows)
    with open("checksums.csv", "w") as file:
        print("kernel,elements,crc32", file=file)
        for kernel, size, *_, checksum in rows[:: len(BLOCKS)]:
            print(kernel, size, checksum, sep=",", file=file)


if __name__ == "__main__":
    main()
