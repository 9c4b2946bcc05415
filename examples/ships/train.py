"""Train a small detector on made-up tiles, and export it as ONNX with the output that YOLOv8 has.

It needs torch, which upmass needs only to train to a budget.
"""

import argparse
from pathlib import Path
from typing import Any, List, Tuple

import numpy as np
import torch
from make_frame import TILE, make_scene
from torch import nn

BATCH, STRIDE = 16, 8
MEAN, STD = 0.2, 0.15  # as in upmass.toml
# The middle of each cell of the grid, as (x or y, cells).
_MIDDLES = torch.arange(STRIDE / 2, TILE, STRIDE)
CELLS = torch.stack(torch.meshgrid(_MIDDLES, _MIDDLES, indexing="xy")).flatten(1)


class Detector(nn.Module):  # type: ignore[misc]
    """For each cell it gives a box's centre and size in pixels, and a score: (batch, 5, cells)."""

    def __init__(self) -> None:
        super().__init__()
        layers = []
        for before, after, stride in [(1, 8, 2), (8, 16, 2), (16, 24, 2), *[(24, 24, 1)] * 3]:
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(24, 5, 1))

    def forward(self, tiles: Any) -> Any:
        shift, size, score = self.layers(tiles).flatten(2).split(2, 1)
        return torch.cat([CELLS + STRIDE * shift, 64 * size.sigmoid(), score.sigmoid()], 1)


def targets_of(boxes: List[List[int]]) -> Any:
    """The cells near a ship's centre should give its box. All the others should score 0."""
    targets = torch.zeros(5, CELLS.shape[1])
    for left, top, right, bottom in boxes:
        box = torch.tensor([[(left + right) / 2], [(top + bottom) / 2], [right - left], [bottom - top], [1]])
        targets[:, (CELLS - box[:2]).abs().amax(0) <= 0.75 * STRIDE] = box
    return targets


def make_tiles(count: int) -> Tuple[Any, Any]:
    rng = np.random.default_rng(1)
    pixels, boxes = zip(*(make_scene(rng, TILE, TILE) for _ in range(count)))
    tiles = (torch.from_numpy(np.stack(pixels))[:, None] / 255 - MEAN) / STD
    return tiles, torch.stack([targets_of(each) for each in boxes])


def train(net: Detector, tiles: Any, targets: Any, steps: int) -> None:
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        chosen = torch.randint(len(tiles), (BATCH,))
        found, wanted = net(tiles[chosen]), targets[chosen]
        ships = wanted[:, 4]
        pixels_off = ((found - wanted)[:, :4].abs().mean(1) * ships).sum() / (ships.sum() + 1)
        optimiser.zero_grad()
        (nn.functional.binary_cross_entropy(found[:, 4], ships) + pixels_off / 60).backward()
        optimiser.step()
        schedule.step()
    net.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=2500)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = Detector()
    train(net, *make_tiles(3000), args.steps)
    # This exporter needs no onnxscript, and writes none of this machine's paths into the file.
    example = (torch.zeros(1, 1, TILE, TILE),)
    torch.onnx.export(net, example, args.model, input_names=["tiles"], output_names=["boxes"], dynamo=False)


if __name__ == "__main__":
    main()
