"""Runs on board, under Python 3.6 with no numpy: scales an array on the GPU and checks the answer."""

import math
import sys
from array import array

from upmass_onboard import gpu, record

COUNT = 1000
THREADS = 256


def main() -> None:
    factor = float(record.parameter("factor") or 2)

    x = gpu.to_device(array("f", range(COUNT)))
    gpu.kernel("scale")[math.ceil(COUNT / THREADS), THREADS](x, factor, x.size)
    scaled = x.copy_to_host()

    wrong = sum(not math.isclose(scaled[i], i * factor, rel_tol=1e-6) for i in range(COUNT))
    print(f"{COUNT - 1} x {factor} = {scaled[COUNT - 1]}")
    record.figure("last value", scaled[COUNT - 1])
    if wrong:
        sys.exit(f"{wrong} of {COUNT} values are wrong")  # the exit status decides the verdict


if __name__ == "__main__":
    main()
