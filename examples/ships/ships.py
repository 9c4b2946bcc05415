"""Find the ships in a radar frame. A table of them and a small picture of each come down."""

import glob
import os

from upmass_onboard import files, frames, gpu, nn, record

BORDER = 8  # the sea around a ship in its picture, in pixels
MAX_PICTURES = 40


def find_frame() -> str:
    """The capture, else the first file in /inbox."""
    inbox = sorted(filter(os.path.isfile, glob.glob(os.environ["INBOX"] + "/*")))
    if not (os.environ.get("CAPTURE") or inbox):
        raise SystemExit("There is no frame. Make one with make_frame.py, and rehearse with --inbox FRAME.")
    return os.environ.get("CAPTURE") or inbox[0]


def save_picture(name: str, frame: gpu.DeviceArray, left: int, top: int, right: int, bottom: int) -> None:
    band, width = frame[max(top - BORDER, 0) : bottom + BORDER].copy_to_host(), frame.shape[1]
    left, right = max(left - BORDER, 0), min(right + BORDER, width)
    rows = [band[start + left : start + right] for start in range(0, len(band), width)]
    files.save_png(name, b"".join(rows), (len(rows), len(rows[0])))


def main() -> None:
    frame = files.load_image(find_frame())
    if (frame.dtype, frame.ndim) != ("uint8", 2):
        raise SystemExit(f"The frame is {frame.dtype} of shape {frame.shape}. Give one band of 8 bits.")
    net = nn.load("ships")
    boxes = frames.detect(net, frame, threshold=float(record.parameter("threshold") or ""))

    rows = []
    for number, (*edges, score, label) in enumerate(boxes, 1):
        edges = [round(edge) for edge in edges]
        picture = f"ship-{number:02}.png" if number <= MAX_PICTURES else None
        if picture:
            save_picture(picture, frame, *edges)
        rows.append((*edges, round(score, 2), net.classes[label], picture))
    record.figure("ships", len(boxes))
    record.table("ships", ["left", "top", "right", "bottom", "score", "class", "picture"], rows)


if __name__ == "__main__":
    main()
