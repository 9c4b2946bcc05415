"""Turn a camera frame into a map of land cover, and give each class's share of it."""

import glob
import os

from upmass_onboard import files, frames, nn, record

# One for each line of classes.txt, in its order. For another number of classes, the report chooses colours.
COLOURS = ["#e3c565", "#1b6b3a", "#8fce6b", "#56c4e8", "#d1495b", "#1f4e9c"]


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
    if count != len(names):
        raise SystemExit(
            f"The model has {count} classes, and classes.txt has {len(names)}. Name each one there."
        )

    values = scores.copy_to_host()
    tiles = [values[start : start + count] for start in range(0, len(values), count)]
    best = [tile.index(max(tile)) for tile in tiles]

    record.figure("frame", os.path.basename(path))
    shares = [(name, best.count(n), round(best.count(n) / len(best), 4)) for n, name in enumerate(names)]
    record.table("land cover", ["class", "tiles", "share"], shares)

    # Only the class numbers come down. The report's page colours them, and adds the legend.
    files.save_png("map.png", bytes(best), (rows, columns))
    x, y = ("column of tiles", 0, columns - 1), ("row of tiles", 0, rows - 1)
    record.plot("map.png", x=x, y=y, classes=names, colours=COLOURS if count == len(COLOURS) else [])


if __name__ == "__main__":
    main()
