"""A step that launches the library's and the examples' kernels, and prints a checksum of each one's output.

The inputs are seeded whole numbers, so that sums of floats are exact in any order.
"""

import json
import random
import zlib
from array import array

from upmass_onboard import gpu
from upmass_onboard.arrays import CODES

rng = random.Random(53)
H, W = 45, 67
ROWS = (-(-W // 32), H), 32
sums = {}


def noise(shape, dtype, below=256, least=0):
    out, code = gpu.device_array(shape, dtype), CODES[dtype]
    values = [least + rng.getrandbits(30) % below for _ in range(out.size * len(code))]
    return out.copy_to_device(array(code[0], values))


def launch(name, config, *arguments, out=-1):
    kernel = gpu.kernel(name)
    (kernel[config] if config else kernel)(*arguments)
    sums[name] = zlib.crc32(arguments[out].copy_to_host())


image, matrix, frame = noise((H, W), "uint8"), noise((H, W), "float32", least=1), noise((H, W, 3), "uint8")
pixels, vector = image.reshape(-1), matrix.reshape(-1)
launch("add", None, vector, noise(H * W, "float32"), gpu.zeros(H * W))
launch("add2d", None, matrix, noise((H, W), "float32"), gpu.zeros((H, W)))
launch("transpose", None, matrix, gpu.zeros((W, H)))
launch("sum", None, vector, gpu.zeros(1))
launch("histogram", None, pixels, gpu.zeros(256, "uint32"))
launch("sobel", None, noise((H, W), "uint8", 30), gpu.zeros((H, W), "uint8"))
launch("blur", None, image, gpu.zeros((H, W), "uint8"))
launch("tonemap", None, pixels, noise(256, "uint8"), gpu.zeros(H * W, "uint8"))

launch("vectorAdd", (12, 256), vector, vector, gpu.zeros(H * W), H * W, out=2)

launch("to_grey", ROWS, noise((H, W, 3, 2), "uint8"), True, gpu.zeros((H, W), "uint16"))
launch("median", ROWS, noise((H, W), "uint16", 4096), gpu.zeros((H, W), "uint16"))
launch("shrink", ROWS, image, 4, gpu.zeros((12, 17), "uint8"))

spots = gpu.to_device(
    bytes(255 * (y % 15 > 11 and x % 20 > 16) for y in range(H) for x in range(W)), shape=(H, W)
)
launch("to_rgb", ROWS, noise((H, W, 1), "uint16", 4096), 3, gpu.zeros((H, W, 3), "uint8"))
launch("classify", ROWS, frame, 90, 150, gpu.zeros((H, W), "uint8"))
launch("despeckle", ROWS, noise((H, W), "uint8", 2), gpu.zeros((H, W), "uint8"))
launch("find_targets", ROWS, spots, frame, 30, 4, gpu.zeros((12, 17, 4), "int32"))

window, spectra = noise(64, "float32", 9), noise((8, 64), "complex64", 99)
launch("cut_segments", ROWS, noise((288, 2), "int16"), 3.0, window, gpu.zeros((8, 64), "complex64"))
launch("add_power", ROWS, spectra, 1, 3, gpu.zeros((3, 64)))
launch("average", (3, 32), matrix, 0.25, gpu.zeros(W))
launch("noise_floor", (2, 32), noise(64, "float32"), 2, 8, gpu.zeros(64))
launch("paint", ROWS, matrix, noise(H, "float32", 9, least=1), gpu.zeros((H, 16), "uint8"))
print(json.dumps(sums))
