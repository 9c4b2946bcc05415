"""Trains mobilenet and ships to their budgets, and judges them on test data with labels. It wants a GPU.

    UPMASS_NETWORKS=DIR python benchmarks/training.py FOLDER [CASE ...]
    python benchmarks/training.py FOLDER --deploy

The first leaves a job for each case in FOLDER. `hazy` is an update of `mobilenet`, to a network that was
fine-tuned here for a hazy sensor. The second deploys each to a twin, and needs no GPU.
Exits 1 on a missed target.
"""

import json
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from network_jobs import write_job
from PIL import Image
from scipy.ndimage import uniform_filter

import upmass
from upmass.job import load_job
from upmass.networks import compile_models, evaluate_model, store
from upmass.networks.conversion import convert
from upmass.networks.pixels import ImageInput, list_images
from upmass.networks.reading import read_model

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# For each network: its settings, and what its job does with a frame.
JOBS = {
    "mobilenet": (
        f'task = "classify"\nmean = {MEAN}\nstd = {STD}\n',
        'files.save_npy("scores.npy", frames.classify(net, frame))',
    ),
    "ships": ("", "print(frames.detect(net, frame))"),
}
# For each case: its network, its budget in KB, the score that it may lose, and the bytes of a first deploy.
CASES: dict[str, tuple[str, int, float | None, int | None]] = {
    "mobilenet": ("mobilenet", 75, 0.02, 110_000),
    "hazy": ("mobilenet", 75, None, None),
    "ships": ("ships", 85, 0.03, 125_000),
    "mobilenet-40": ("mobilenet", 40, None, None),
    "ships-40": ("ships", 40, None, None),
}
MAX_SECONDS = 300
TUNING_RATE, TUNING_STEPS = 3e-4, 400


class Notes(upmass.Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr)


def write_coco(file: Path) -> None:
    """Rewrite a file that lists the corners of each image's boxes in COCO's form."""
    corners = json.loads(file.read_text())
    images = [{"id": number, "file_name": name} for number, name in enumerate(corners)]
    boxes = [
        {"image_id": number, "category_id": 0, "bbox": [left, top, right - left, bottom - top]}
        for number, each in enumerate(corners.values())
        for left, top, right, bottom in each
    ]
    file.write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 0, "name": "ship"}]})
    )


def write_case(job: Path, case: str) -> None:
    name, kilobytes, most_lost, _ = CASES[case]
    settings, work = JOBS[name]
    # A case with no target is measured however poor it is.
    settings += "" if most_lost else "agreement = 0.5\n"
    write_job(job, name, f'{settings}budget = "{kilobytes} KB"\ntrain = true', work)
    if name == "ships":
        write_coco(job / "test/boxes.json")


def make_hazy(job: Path, base: Path) -> None:
    """The job gets hazy images, the deployed base, and a mobilenet that answers them as it did clear ones."""
    import torch

    from upmass.networks.training.augmentation import Augmenter
    from upmass.networks.training.interpreter import Overrides, TorchInterpreter

    shutil.copytree(base / "compiled", job / "compiled")
    store.mark_deployed(job / store.FOLDER / "mobilenet", lambda key: True)
    for file in list(job.rglob("*.jpg")):
        x = np.asarray(Image.open(file)) / 255
        hazy = (x + uniform_filter(x, (3, 3, 1))) / 2 * [0.85, 0.9, 0.8] + 0.08
        Image.fromarray((hazy * 255).round().astype("uint8")).save(file.with_suffix(".png"))
        file.unlink()
    torch.manual_seed(0)
    lowered, device = (
        convert(read_model(job / "mobilenet.onnx")[0]),
        torch.device("cuda" if torch.cuda.is_available() else "cpu"),
    )
    images, graph = ImageInput(lowered, load_job(job).spec.models["mobilenet"]), lowered.graph
    pairs = [
        images.stack([images.read(file) for file in list_images(each / "samples")[0]]) for each in (base, job)
    ]
    # As six bands of one image, both are turned and mixed alike.
    augmenter = Augmenter([torch.tensor(np.concatenate(pairs, 1), device=device)], channels_last=False)
    run, first = (
        TorchInterpreter(lowered, graph.outputs, device),
        {k: torch.tensor(x, device=device) for k, x in lowered.weights.items()},
    )
    moves = {name: torch.zeros_like(x, requires_grad=True) for name, x in first.items()}
    # With its batch norms folded away it takes only small steps, each relative to its own row.
    sizes = {name: x.abs().mean(list(range(1, x.ndim)) or 0, keepdim=True) for name, x in first.items()}
    adam = torch.optim.Adam(moves.values())
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, TUNING_RATE, total_steps=TUNING_STEPS)
    for _ in range(TUNING_STEPS):
        clear, seen = augmenter.draw(128)[0].chunk(2, 1)
        tuned = {name: x + moves[name] * sizes[name] for name, x in first.items()}
        adam.zero_grad()
        (run([seen], Overrides(dict(tuned)))[0] - run([clear])[0]).square().mean().backward()
        adam.step()
        schedule.step()
    constants = graph.constants | {name: x.detach().cpu().numpy() for name, x in tuned.items()}
    onnx.save(replace(graph, constants=constants).to_onnx(graph.outputs, []), job / "mobilenet.onnx")


def scores(job: Path, data: Path) -> tuple[float, float]:
    """Accuracy or AP50, of the ONNX file and of what flies."""
    loaded = load_job(job)
    (name,) = loaded.spec.models
    labels = data / "boxes.json" if name == "ships" else None
    found, _ = evaluate_model(loaded, name, data, labels, lambda key: False, Notes(), job.parent / "cache")
    assert found.original and found.flown
    return found.original.value, found.flown.value


def train(folder: Path, case: str) -> bool:
    job, most_lost = folder / case, CASES[case][2]
    write_case(job, case)
    if case == "hazy":
        make_hazy(job, folder / "mobilenet")
        print(
            "hazy, before: original {:.3f}, flown {:.3f}".format(*scores(folder / "mobilenet", job / "test"))
        )
    started = time.perf_counter()
    # These are the calls of `upmass check` and `upmass evaluate`, without the compiler for kernels.
    (model,) = compile_models(load_job(job), lambda key: False, Notes(), folder / "cache")
    seconds, (original, flown) = time.perf_counter() - started, scores(job, job / "test")
    print(
        f"{case}: {[model.total_bytes, *model.update_bytes][-1]:,} bytes in {seconds:.0f} s; "
        f"{model.multiply_adds:,} multiply-adds; original {original:.3f}, flown {flown:.3f}"
    )
    return seconds <= MAX_SECONDS and (most_lost is None or original - flown <= most_lost)


def deploy(folder: Path) -> bool:
    met = True
    with TemporaryDirectory() as home, upmass.start_twin() as twin:
        # The update goes where its base went.
        for case, satellite in (("mobilenet", "FM1"), ("hazy", "FM1"), ("ships", "FM2")):
            sent = upmass.deploy(satellite, folder / case, settings=twin.settings(home)).runs[0].uplink_bytes
            print(f"{case}: the deploy sends {sent:,} bytes")
            met &= sent <= (CASES[case][3] or sent)
    return met


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    folder, cases = Path(sys.argv[1]), sys.argv[2:] or list(CASES)
    met = [deploy(folder)] if cases == ["--deploy"] else [train(folder, case) for case in cases]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
