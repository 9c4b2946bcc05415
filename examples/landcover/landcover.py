"""A camera frame to a map of land cover, and each class's share of it."""

import glob
import os

from upmass_onboard import files, frames, nn, record

# One for each line of classes.txt, in its order.
COLOURS = ["e3c565", "1b6b3a", "8fce6b", "56c4e8", "d1495b", "1f4e9c", "9467bd", "f28e2b", "76e0c8", "555555"]
CELL = 16  # the side of a tile on the map, in pixels


def find_frame() -> str:
    """The capture, else the first file in /inbox, else the made-up frame that flies with the job."""
    inbox = sorted(filter(os.path.isfile, glob.glob(os.environ["INBOX"] + "/*")))
    return os.environ.get("CAPTURE") or (inbox[0] if inbox else "made-up.jpg")


def main() -> None:
    with open("classes.txt") as file:
        names = file.read().splitlines()
    path = find_frame()
    scores = frames.classify(nn.load("landcover"), files.load_image(path))
    rows, columns, count = scores.shape
    if count != len(names) or count > len(COLOURS):
        raise SystemExit(f"The model has {count} classes, for {len(names)} names and {len(COLOURS)} colours.")

    values = scores.copy_to_host()
    tiles = [values[start : start + count] for start in range(0, len(values), count)]
    best = [tile.index(max(tile)) for tile in tiles]

    record.figure("frame", os.path.basename(path))
    shares = [
        (names[n], best.count(n), round(best.count(n) / len(best), 4), "#" + COLOURS[n]) for n in range(count)
    ]
    record.table("land cover", ["class", "tiles", "share", "colour"], shares)

    cells = [bytes.fromhex(COLOURS[n]) * CELL for n in best]
    lines = [b"".join(cells[start : start + columns]) * CELL for start in range(0, len(cells), columns)]
    files.save_png("map.png", b"".join(lines), (rows * CELL, columns * CELL, 3))


if __name__ == "__main__":
    main()
