"""A YOLOv8n, rounded to 1.5 MB, finds the ships in a mosaic through the twin. Beside it: onnxruntime.

    UPMASS_NETWORKS=DIR python benchmarks/ships.py

The original sees each of the mosaic's frames alone. With no overlap the tiles are those frames, so only the
rounding differs. With the default overlap, tiles also cut ships. Exits 1 if either F1 is under MIN_F1.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from network_jobs import write_frame, write_job
from PIL import Image

import upmass
from upmass.networks import boxes

ROWS, COLUMNS, SIDE = 4, 4, 320
MIN_F1 = 0.95
WORK = """
found = {"No overlap": frames.detect(net, frame, overlap=0), "Default overlap": frames.detect(net, frame)}
with open("boxes.json", "w") as file:
    json.dump(found, file)
"""


def by_onnxruntime(model: Path, pictures: Any) -> Any:
    session, found = onnxruntime.InferenceSession(model), []
    for number, picture in enumerate(pictures):
        (output,) = session.run(None, {"images": picture.transpose(2, 0, 1)[None] / np.float32(255)})
        row, column = divmod(number, COLUMNS)
        own = boxes.decode(output[0], boxes_last=True)
        own[:, :4] = own[:, :4].clip(0, SIDE) + np.array([column, row] * 2) * SIDE
        found.append(own)
    return np.concatenate(found)


def through_twin(job: Path) -> dict[str, Any]:
    ground = upmass.Settings(home=job / "home")
    with upmass.start_twin(settings=ground, inbox=job / "frame.png", gpu=False) as twin:
        settings = twin.settings(job / "home")
        (run,) = upmass.deploy("FM1", job, settings=settings, accept_long_uplink=True).runs
        print(f"The deploy sent {run.uplink_bytes:,} bytes.")
        twin.advance_until_idle()
        upmass.pull("FM1", job / "down", settings=settings)
    if not (files := list(job.glob("down/**/*boxes.json"))):
        sys.exit("No boxes came down.\n" + "".join(log.read_text() for log in job.glob("down/**/*.log")))
    return dict(json.loads(files[0].read_text()))


def main() -> None:
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        write_job(job, "ships", 'budget = "1.5 MB"', WORK, "boxes.json")
        files = sorted(job.glob("test/*.jpg"))[: ROWS * COLUMNS]
        pictures = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
        write_frame(job, pictures, COLUMNS)
        wanted, flown = by_onnxruntime(job / "ships.onnx", pictures), through_twin(job)
    print("| Tiles | The original's boxes kept | Boxes added | F1 | Median IoU |\n|---|---|---|---|---|")
    scores = []
    for label, rows in flown.items():
        found = np.reshape(rows, (-1, 6))
        kept, iou = boxes.hits(found, wanted).sum(), np.median(boxes.overlaps(wanted, found).max(1))
        scores.append(2 * kept / (len(found) + len(wanted)))
        print(f"| {label} | {kept} of {len(wanted)} | {len(found) - kept} | {scores[-1]:.2f} | {iou:.3f} |")
    sys.exit(int(min(scores) < MIN_F1))


if __name__ == "__main__":
    main()
