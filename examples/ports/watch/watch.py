"""Measure the cloud fraction and mean level of a port's frame, and save a small preview."""

import os

from upmass_onboard import files, gpu, record

PREVIEW_SIDE = 128


def save_preview(frame: gpu.DeviceArray) -> None:
    step = -(-max(frame.shape) // PREVIEW_SIDE)
    columns = range(0, 3 * frame.shape[1], 3 * step)
    rows = [frame[y].copy_to_host() for y in range(0, len(frame), step)]
    pixels = b"".join(row[x : x + 3] for row in rows for x in columns)
    files.save_png("preview.png", pixels, (len(rows), len(columns), 3))


def main() -> None:
    frame = files.load_image(os.environ["CAPTURE"])
    if frame.dtype != "uint8" or frame.shape[2:] != (3,):
        raise SystemExit("The frame must be RGB, with 8 bits a sample.")
    on_device = gpu.zeros(256, "uint32")
    gpu.kernel("histogram")(frame.reshape(-1), on_device)
    counts = on_device.copy_to_host()

    bright = int(record.parameter("bright") or "")
    record.figure("cloud fraction", round(sum(counts[bright:]) / frame.size, 4))
    record.figure("mean level", round(sum(level * n for level, n in enumerate(counts)) / frame.size, 1))
    save_preview(frame)


if __name__ == "__main__":
    main()
