"""The call that compares a network that flies with its original, and with labels."""

import os
from pathlib import Path

from upmass.api.building import deployed_in
from upmass.builder import masking_secrets
from upmass.core.disk import disk_errors, write_whole
from upmass.core.errors import InputError
from upmass.core.own_outputs import is_exported_model
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.spelling import did_you_mean
from upmass.job import Job, load_job
from upmass.networks import Evaluation, evaluate_model
from upmass.operations import Session
from upmass.results import check_report_file, render, save_reports


@disk_errors()
def evaluate(
    job: Path | str | None = None,
    *,
    data: Path | str | None = None,
    labels: Path | str | None = None,
    model: str | None = None,
    html: Path | str | None = None,
    onnx: Path | str | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Compare the network that flies with its original, and both with any labels.

    The model is rounded first, if `compiled/` is not up to date. Both networks run in onnxruntime.

    Args:
        job: As for `check`.
        data: A folder of images, with or without labels; or a .npy or .npz file of inputs.
        labels: A folder of masks or of YOLO's label files, or a COCO file. Default: those beside the images.
        model: Which of the job's models, if it has several.
        html: Where to write a page with the figures and the worst disagreements.
        onnx: Where to save the network that flies. With this, `data` may be left out.
        settings: Where the ledger is. Default: the environment's.
        progress: Hears notes, and the progress of rounding and of the comparison.

    Returns:
        The match, and the scores if there are labels.

    Raises:
        JobError: The job file or the model has problems.
        InputError: The data or the labels cannot be used, or a file that upmass did not write is in the way.
    """
    session = Session(settings, progress)
    data, labels, html, onnx = _path(data), _path(labels), _path(html), _path(onnx)
    _check_paths(data, labels, html, onnx)
    with masking_secrets(session.own_secrets):
        loaded = load_job(None if job is None else Path(job))
    name = _choose_model(loaded, model)
    if onnx and os.path.realpath(onnx) in (
        os.path.realpath(loaded.folder / each.file) for each in loaded.spec.models.values()
    ):
        raise InputError(f"{onnx} is one of the job's own models.", "Name another file.")
    result, saved = evaluate_model(
        loaded, name, data, labels, deployed_in(session), progress, session.settings.cache
    )
    if onnx:
        write_whole({Path(os.path.realpath(onnx)): saved})
    if html:
        save_reports([(html, render("evaluation.html", html, result=result))], "html", progress)
    return result


def _path(given: Path | str | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def _check_paths(data: Path | None, labels: Path | None, html: Path | None, onnx: Path | None) -> None:
    if not data and (html or labels or not onnx):
        raise InputError(
            "There is nothing to evaluate it on.", "Give --data: images, or a .npy file of inputs."
        )
    for path in (data, labels):
        if path and not (path.is_file() or path.is_dir()):
            raise InputError(f"There is no file or folder at {path}.", "Check the path.")
    if html and onnx and os.path.realpath(html) == os.path.realpath(onnx):
        raise InputError("--html and --onnx name one file.", "Give each its own.")
    if html:
        check_report_file(html, "html")
    if onnx and onnx.exists() and not is_exported_model(onnx):
        raise InputError(
            f"{onnx} exists, and is not a network that --onnx saved. It was left as it is.",
            "Name another file, or delete that one.",
        )


def _choose_model(job: Job, name: str | None) -> str:
    names = list(job.spec.models)
    if not names:
        raise InputError(f"The job {job.spec.name} has no model.", "Name one under [models] in upmass.toml.")
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    raise InputError(
        f"The job has no model {name!r}." if name else "The job has several models.",
        f"{did_you_mean(name or '', names)} Choose one with --model: {', '.join(names)}.".strip(),
    )
