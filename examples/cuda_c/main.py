"""Does on board what main() in vector_add.cu does on a desktop GPU."""

import sys
from array import array

from upmass_onboard import gpu, record

COUNT = 50000
THREADS = 256


def main() -> None:
    a = array("f", range(COUNT))
    b = array("f", (0.5 * i for i in range(COUNT)))

    on_device = gpu.device_array(COUNT, "float32")
    blocks = (COUNT + THREADS - 1) // THREADS
    gpu.kernel("vectorAdd")[blocks, THREADS](gpu.to_device(a), gpu.to_device(b), on_device, COUNT)
    sums = on_device.copy_to_host()

    wrong = sum(total != x + y for total, x, y in zip(sums, a, b))
    print(f"{wrong} of {COUNT} sums are wrong")
    record.figure("last sum", sums[-1])
    sys.exit(wrong != 0)


if __name__ == "__main__":
    main()
