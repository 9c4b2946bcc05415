"""Measure a colour frame's cloud fraction, find the targets on its water, and crop a picture of each."""

import os
from typing import Any, List, Optional, Tuple

from upmass_onboard import files, gpu, record

WATER, WHITE = 0, 255  # as in the kernels
CLEAR = 28  # pixels of open water around a target
CHIP_SIDE, MAP_SIDE = 40, 512
# These bound the downlink, whatever the frame holds.
MAX_CHIPS, MAX_LISTED = 16, 500
BLOCK = (32, 8)


def load_frame(path: str) -> gpu.DeviceArray:
    """8-bit [row, column, colour], from a JPEG, PNG, TIFF or PNM file."""
    try:
        image = files.load_image(path)
    except ValueError as error:
        raise SystemExit(f"The capture is not a usable frame: {error}.") from None
    if image.dtype not in ("uint8", "uint16") or image.shape[2:] not in ((), (3,), (4,)):
        raise SystemExit(
            f"The capture is {image.dtype} of shape {image.shape}, not a grey or colour picture."
        )
    wide = image.dtype == "uint16"
    stated = stated_white(image, wide)
    white = stated or (65535 if wide else 255)
    if white < 255 or white & (white + 1):
        # This scale cannot be brought to 255 by a shift.
        table = [min(round(255 * sample / white), 255) for sample in range(65536)]
        image, white = (
            gpu.to_device(bytes(map(table.__getitem__, image.copy_to_host())), "uint8", image.shape),
            255,
        )
    if image.dtype == "uint8" and image.shape[2:] == (3,):
        return image
    frame = gpu.device_array((*image.shape[:2], 3), "uint8")
    launch("to_rgb", image.reshape((*image.shape[:2], -1)), white.bit_length() - 8, frame)
    if wide and not stated:
        check_bits(frame)
    return frame


def stated_white(image: gpu.DeviceArray, wide: bool) -> Optional[int]:
    """The full scale, if `bits` or the file's header gives one. A header's 65535 may only mean two bytes."""
    if wide and record.parameter("bits") != "auto":
        return (1 << min(max(level("bits"), 8), 16)) - 1
    return image.full_scale if image.full_scale < 65535 else None


def check_bits(frame: gpu.DeviceArray) -> None:
    """Cameras save 10, 12 or 14 bits in files of 16, and such a dark frame would look like open sea."""
    used = 8 + max(value for value, count in enumerate(histogram(frame).copy_to_host()) if count).bit_length()
    doubt = (
        f"No sample uses over {used} of its 16 bits. Set bits to the camera's, or to 16 if the scene is dark."
    )
    if used <= 12:
        raise SystemExit(doubt)
    if used <= 14:
        record.figure("warning", doubt)


def histogram(image: gpu.DeviceArray) -> gpu.DeviceArray:
    counts = gpu.zeros(256, "uint32")
    gpu.kernel("histogram")(image.reshape(-1), counts)
    return counts


def level(name: str) -> int:
    text = record.parameter(name) or ""
    if not (text.isdecimal() and int(text) <= 255):
        raise SystemExit(f"{name} is {text!r}. Give a whole number from 0 to 255.")
    return int(text)


def launch(name: str, image: gpu.DeviceArray, *others: Any) -> None:
    """One thread for each pixel of the image."""
    grid = tuple(-(-length // threads) for length, threads in zip(image.shape[1::-1], BLOCK))
    gpu.kernel(name)[grid, BLOCK](image, *others)


def classes_of(frame: gpu.DeviceArray) -> gpu.DeviceArray:
    speckled, classes = (gpu.device_array(frame.shape[:2], "uint8") for _ in range(2))
    launch("classify", frame, level("dark"), level("bright"), speckled)
    launch("despeckle", speckled, classes)
    return classes


def targets_in(classes: gpu.DeviceArray, frame: gpu.DeviceArray) -> List[Tuple[int, int, int, int]]:
    """(pixels, x, y, white pixels), the largest first."""
    found = gpu.zeros((classes.shape[0] // CLEAR + 1, classes.shape[1] // CLEAR + 1, 4), "int32")
    launch("find_targets", classes, frame, level("longest"), CLEAR, found)
    cells = found.copy_to_host()
    return sorted(
        (cell for cell in zip(cells[::4], cells[1::4], cells[2::4], cells[3::4]) if cell[0]), reverse=True
    )


def save_chip(name: str, frame: gpu.DeviceArray, x: int, y: int) -> None:
    top, left = (min(max(at - CHIP_SIDE // 2, 0), end - CHIP_SIDE) for at, end in zip((y, x), frame.shape))
    band, stride = frame[top : top + CHIP_SIDE].copy_to_host(), frame.strides[0]
    rows = [band[start : start + 3 * CHIP_SIDE] for start in range(3 * left, len(band), stride)]
    files.save_png(name, b"".join(rows), (CHIP_SIDE, CHIP_SIDE, 3))


def save_map(classes: gpu.DeviceArray) -> None:
    step = -(-max(classes.shape) // MAP_SIDE)
    rows = [classes[y].copy_to_host()[::step] for y in range(0, len(classes), step)]
    files.save_png("map.png", b"".join(rows), (len(rows), len(rows[0])))


def main() -> None:
    frame = load_frame(os.environ["CAPTURE"])
    classes = classes_of(frame)
    targets = targets_in(classes, frame)

    counts = histogram(classes)
    cloud = counts[WHITE] - sum(white for _, _, _, white in targets)
    record.figure("cloud fraction", round(cloud / classes.size, 4))
    record.figure("water fraction", round(counts[WATER] / classes.size, 4))
    record.figure("targets", len(targets))

    rows = []
    for number, (pixels, x, y, _) in enumerate(targets[:MAX_LISTED], 1):
        chip = f"target-{number:02}.png" if number <= MAX_CHIPS else None
        if chip:
            save_chip(chip, frame, x, y)
        rows.append((x, y, pixels, chip))
    record.table("targets", ["x", "y", "pixels", "chip"], rows)
    save_map(classes)


if __name__ == "__main__":
    main()
