"""Make up radar frames: a speckled sea, bright islands, and ships. Their boxes go to FRAME.truth.json."""

import argparse
import json
from pathlib import Path
from typing import Any, List, Tuple

import numpy as np
from PIL import Image

TILE = 128


def make_scene(rng: np.random.Generator, height: int, width: int) -> Tuple[Any, List[List[int]]]:
    """Grey pixels, and each ship's left, top, right and bottom. A tile has about one ship."""
    y, x = np.mgrid[:height, :width].astype("float32") + 0.5
    tiles = height * width / TILE**2
    echo = rng.uniform(20, 45) * (1 + 0.25 * np.sin(x / rng.uniform(15, 60) + y / rng.uniform(15, 60)))
    taken = np.zeros((height, width), bool)
    for _ in range(rng.poisson(tiles / 4)):
        across, down = x - rng.uniform(0, width), y - rng.uniform(0, height)
        coast = 1 + 0.2 * np.sin(3 * np.arctan2(down, across) + rng.uniform(0, 6))
        land = np.hypot(across, down) < rng.uniform(12, 36) * coast
        echo[land] = rng.uniform(90, 190)
        taken |= land
    boxes = []
    for _ in range(rng.poisson(1.3 * tiles)):
        across, down = x - rng.uniform(0, width), y - rng.uniform(0, height)
        heading, length = rng.uniform(0, np.pi), rng.uniform(14, 44)
        along = across * np.cos(heading) + down * np.sin(heading)
        abeam = down * np.cos(heading) - across * np.sin(heading)
        hull = (2 * along / length) ** 4 + (2 * abeam / (3 + length / 9)) ** 2 < 1
        rows, columns = hull.nonzero()
        left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        # Ships keep clear of the coast and of each other.
        if not taken[max(top - 6, 0) : bottom + 6, max(left - 6, 0) : right + 6].any():
            echo[hull] = rng.uniform(150, 260)
            taken[top:bottom, left:right] = True
            boxes.append([int(left), int(top), int(right), int(bottom)])
    return (echo * rng.gamma(8, 1 / 8, echo.shape)).clip(0, 255).astype("uint8"), boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame", type=Path, help="the image to write; with --tiles, a folder")
    parser.add_argument("--width", type=int, default=640)
    parser.add_argument("--height", type=int, default=480)
    parser.add_argument("--tiles", type=int, help="write this many tiles instead, as samples for the model")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    if args.tiles:
        args.frame.mkdir(exist_ok=True)
        for number in range(args.tiles):
            Image.fromarray(make_scene(rng, TILE, TILE)[0]).save(args.frame / f"{number:04}.png")
    else:
        pixels, boxes = make_scene(rng, args.height, args.width)
        Image.fromarray(pixels).save(args.frame)
        Path(f"{args.frame}.truth.json").write_text(json.dumps(boxes) + "\n")


if __name__ == "__main__":
    main()
