"""Train the land-cover network on 64 x 64 tiles in a folder for each class, and export it as ONNX.

It needs torch and onnxscript, which upmass does not. The classes' names go to classes.txt, beside the model.
"""

import argparse
from pathlib import Path
from typing import Any, List, Tuple

import numpy as np
import onnx
import torch
from PIL import Image
from torch import nn

BATCH = 32


def network(classes: int) -> Any:
    layers = []
    for before, after, stride in [(3, 12, 2), (12, 16, 2), (16, 24, 2), (24, 32, 2), (32, 32, 1)]:
        layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def read_tiles(folder: Path, names: List[str]) -> Tuple[Any, Any]:
    """Pixels from 0 to 1, as `frames.classify` gives them to the network on board, and each tile's class."""
    paths = sorted(folder.glob("*/[!.]*"))
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    labels = [names.index(path.parent.name) for path in paths]
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, torch.tensor(labels)


def train(net: Any, tiles: Any, labels: Any, steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(net.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    net.train()
    for step in range(steps):
        chosen = torch.randint(len(tiles), (BATCH,))
        batch = tiles[chosen].rot90(step % 4, (2, 3))
        scores = net(batch.flip(3) if step % 8 < 4 else batch)
        optimiser.zero_grad()
        nn.functional.cross_entropy(scores, labels[chosen], label_smoothing=0.05).backward()
        optimiser.step()
        schedule.step()
    net.eval()


def export(net: Any, path: Path) -> None:
    torch.onnx.export(
        net,
        (torch.zeros(2, 3, 64, 64),),
        path,
        input_names=["tiles"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )
    # The exporter notes a stack trace on each node, with this machine's paths. upmass never uplinks those,
    # but a file that is shared should not hold them.
    model = onnx.load(path)
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="the tiles to train on")
    parser.add_argument(
        "model", type=Path, help="the ONNX file to write; its checkpoint goes beside it, as .pt"
    )
    parser.add_argument("--judge", type=Path, help="other tiles, to measure the accuracy on")
    parser.add_argument(
        "--tune", type=Path, metavar="CHECKPOINT", help="fine-tune this, instead of starting anew"
    )
    parser.add_argument("--steps", type=int, help="default: 2000, or 400 to fine-tune")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)

    names = sorted({path.parent.name for path in args.tiles.glob("*/[!.]*")})
    if not names:
        parser.error(f"{args.tiles} has no folders of tiles")
    net = network(len(names))
    if args.tune:
        net.load_state_dict(torch.load(args.tune))
    # Small steps keep the new weights near the old, and so the update small.
    steps, rate = (400, 5e-4) if args.tune else (2000, 6e-3)
    train(net, *read_tiles(args.tiles, names), args.steps or steps, rate)

    torch.save(net.state_dict(), args.model.with_suffix(".pt"))
    export(net, args.model)
    args.model.with_name("classes.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
    if args.judge:
        tiles, labels = read_tiles(args.judge, names)
        with torch.no_grad():
            print(f"{int((net(tiles).argmax(1) == labels).sum())} of {len(labels)} tiles are right")


if __name__ == "__main__":
    main()
