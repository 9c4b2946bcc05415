"""Lay tiles from a folder for each class into one frame. Each tile's class goes to FRAME.truth.json."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="64 x 64 images, in a folder for each class")
    parser.add_argument("frame", type=Path, help="the image to write")
    parser.add_argument("--columns", type=int, default=8)
    parser.add_argument("--rows", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tiles, count = sorted(args.tiles.glob("*/[!.]*")), args.rows * args.columns
    if len(tiles) < count:
        parser.error(f"the frame takes {count} tiles, and the folders in {args.tiles} hold {len(tiles)}")
    chosen = np.random.default_rng(args.seed).choice(len(tiles), count, replace=False)

    # Sorted by class and laid along a slant, so that the map has regions.
    places = sorted(np.ndindex(args.rows, args.columns), key=lambda place: 0.6 * place[0] + place[1])
    frame = Image.new("RGB", (args.columns * SIDE, args.rows * SIDE))
    truth = [[""] * args.columns for _ in range(args.rows)]
    for (row, column), number in zip(places, sorted(chosen)):
        with Image.open(tiles[number]) as tile:
            frame.paste(tile, (column * SIDE, row * SIDE))
        truth[row][column] = tiles[number].parent.name
    frame.save(args.frame, optimize=True)
    Path(f"{args.frame}.truth.json").write_text("[\n" + ",\n".join(map(json.dumps, truth)) + "\n]\n")


if __name__ == "__main__":
    main()
