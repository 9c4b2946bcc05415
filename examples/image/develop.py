"""Denoise a frame from /inbox, map its tones and find its edges. Three small previews come down."""

import math
import zlib
from bisect import bisect_left
from itertools import accumulate
from typing import Any, List, Tuple

import frames

from upmass_onboard import files, gpu, record

BLOCK = (32, 8)
PREVIEW_SIDE = 256
CLIPPED = 0.005  # the share of pixels that may go to black, and to white

stages: List[Tuple[str, int]] = []


def per_pixel(name: str, out: gpu.DeviceArray, *inputs: Any) -> gpu.DeviceArray:
    height, width = out.shape
    gpu.kernel(name)[(-(-width // BLOCK[0]), -(-height // BLOCK[1])), BLOCK](*inputs, out)
    return out


def filtered(name: str, image: gpu.DeviceArray) -> gpu.DeviceArray:
    out = gpu.device_array(image.shape, "uint8")
    gpu.kernel(name)(image, out)
    return out


def mapped(image: gpu.DeviceArray, table: bytes) -> gpu.DeviceArray:
    out = gpu.device_array(image.shape, "uint8")
    gpu.kernel("tonemap")(image.reshape(-1), gpu.to_device(table), out.reshape(-1))
    return out


def checked(stage: str, image: gpu.DeviceArray) -> gpu.DeviceArray:
    """A checksum lets the ground verify a full-size result that never comes down."""
    stages.append((stage, zlib.crc32(image.copy_to_host())))
    return image


def tone_curve(coarse: gpu.DeviceArray, levels: int) -> bytes:
    """Stretch the frame's darkest and brightest levels to black and white, with a gamma of 2."""
    bins = gpu.zeros(256, "uint32")
    gpu.kernel("histogram")(coarse.reshape(-1), bins)
    running = list(accumulate(bins.copy_to_host()))
    black = bisect_left(running, CLIPPED * coarse.size) * levels // 256
    white = max((bisect_left(running, (1 - CLIPPED) * coarse.size) + 1) * levels // 256, black + 1)
    record.figure("black level", black)
    record.figure("white level", white)
    ramp = (round(255 * math.sqrt(step / (white - black))) for step in range(white - black + 1))
    return bytes(black) + bytes(ramp)


def preview(name: str, image: gpu.DeviceArray) -> None:
    factor = -(-max(image.shape) // PREVIEW_SIDE)
    small = gpu.device_array([-(-length // factor) for length in image.shape], "uint8")
    files.save_png(name + ".png", per_pixel("shrink", small, image, factor))


def main() -> None:
    layout, raw = frames.load(frames.find())
    shape, levels = layout.shape[:2], layout.top + 1
    record.figure("frame", f"{shape[1]} x {shape[0]}")

    grey = checked("grey", per_pixel("to_grey", gpu.device_array(shape, "uint16"), raw, layout.big_endian))
    del raw  # frees it: host and GPU share 2 GB
    denoised = checked("denoised", per_pixel("median", gpu.device_array(shape, "uint16"), grey))

    linear = bytes(level * 256 // levels for level in range(levels))
    toned = checked("toned", mapped(denoised, tone_curve(mapped(denoised, linear), levels)))
    edges = checked("edges", filtered("sobel", checked("blurred", filtered("blur", toned))))

    preview("input", mapped(grey, linear))
    preview("toned", toned)
    preview("edges", edges)
    record.table("stages", ["stage", "crc32"], stages)


if __name__ == "__main__":
    main()
