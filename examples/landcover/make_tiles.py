"""Draw made-up land cover, as 64 x 64 tiles in a folder for each class.

Light and tint vary, and the classes share colours, so a tile's mean colour is a poor guide to its class.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIDE = 64
GREEN, STRAW, SOIL = np.array([(62, 98, 66), (150, 140, 100), (118, 96, 84)], float)
WATER, ROAD, ROOF = np.array([(48, 78, 88), (150, 148, 145), (170, 125, 110)], float)


class Tile:
    """Grass, to paint on. `u` and `v` are each pixel's place, along axes that are turned at random."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, angle = rng, rng.uniform(0, 2 * np.pi)
        y, x = np.mgrid[:SIDE, :SIDE] - rng.uniform(22, 42, (2, 1, 1))
        self.u, self.v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        self.pixels = self.ground(0.3) + 6 * self.noise(20)[..., None] + 2 * self.noise(3)[..., None]

    def ground(self, driest: float = 1) -> Any:
        return GREEN + self.rng.uniform(0, driest) * (SOIL + self.rng.random() * (STRAW - SOIL) - GREEN)

    def noise(self, size: float) -> Any:
        """Blobs about `size` pixels across."""
        coarse = self.rng.standard_normal((int(SIDE / size) + 1,) * 2, np.float32)
        return np.asarray(Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BICUBIC))

    def cells(self, width: float, length: float, values: Any) -> Any:
        """A grid of plots, each with a value from a square table."""
        return values[
            (self.u // width).astype(int) % len(values), (self.v // length).astype(int) % len(values)
        ]

    def paint(self, cover: Any, colour: Any) -> None:
        self.pixels += np.clip(cover, 0, 1)[..., None] * (colour - self.pixels)

    def fields(self, cover: float = 1) -> None:
        crops = np.array([self.ground() for _ in range(36)]).reshape(6, 6, 3)
        plots = self.cells(self.rng.uniform(9, 22), self.rng.uniform(20, 45), crops)
        self.paint(np.full((SIDE, SIDE), 0.85 * cover), plots)

    def forest(self) -> None:
        crowns = self.rng.uniform(5, 10) * self.noise(self.rng.uniform(1.5, 3))
        self.paint(self.noise(24) + 2.2, self.ground(0.2) * 0.85 + crowns[..., None])

    def grass(self) -> None:
        hedges = 1 - np.abs(self.noise(40)) * 18
        self.paint(hedges * self.rng.uniform(0.3, 0.8), GREEN * 0.7)

    def river(self) -> None:
        self.fields(self.rng.random())
        bends = self.rng.uniform(2, 8) * np.sin(self.v / self.rng.uniform(7, 16))
        self.paint(self.rng.uniform(3, 8) - np.abs(self.u + bends), WATER * self.rng.uniform(0.7, 1))

    def town(self) -> None:
        self.fields(self.rng.random())
        built, block = np.clip(self.noise(24) + 1.8, 0, 1), self.rng.uniform(9, 15)
        roofs = (ROOF + self.rng.random((24, 24, 1)) * (ROAD - ROOF)) * self.rng.uniform(
            0.5, 1.2, (24, 24, 1)
        )
        houses = self.cells(3, 3, self.rng.random((24, 24)) < self.rng.uniform(0.3, 0.6))
        self.paint(built * houses, self.cells(3, 3, roofs))
        self.paint(built * (1.2 - np.minimum(self.u % block, self.v % (1.5 * block))), ROAD * 0.8)

    def water(self) -> None:
        silt = WATER + self.rng.random() * (GREEN - WATER) + 2 * self.noise(30)[..., None]
        self.paint(self.u + 3 * self.noise(12) + self.rng.uniform(24, 70), silt)


CLASSES = ["fields", "forest", "grass", "river", "town", "water"]


def draw(name: str, rng: np.random.Generator) -> Any:
    tile = Tile(rng)
    getattr(tile, name)()
    light = rng.uniform(0.8, 1.25) * rng.uniform(0.93, 1.07, 3)
    return tile.pixels * light + rng.normal(0, 1.5, (SIDE, SIDE, 3))


def haze(pixels: Any) -> Any:
    """As a worse sensor sees them: softer, paler and with less contrast."""
    padded = np.pad(pixels.astype(float), ((1, 1), (1, 1), (0, 0)), "edge")
    blurred = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)).mean((-2, -1))
    return (pixels + blurred) / 2 * (0.6, 0.6, 0.55) + (50, 55, 65)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to fill")
    parser.add_argument("--count", type=int, default=60, help="tiles of each class (default: 60)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hazy", action="store_true", help="as a hazy sensor sees them")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    for name in CLASSES:
        (args.out / name).mkdir(parents=True, exist_ok=True)
        for number in range(args.count):
            pixels = haze(draw(name, rng)) if args.hazy else draw(name, rng)
            image = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
            image.save(args.out / name / f"{number:04}.jpg", quality=int(rng.integers(70, 96)))


if __name__ == "__main__":
    main()
