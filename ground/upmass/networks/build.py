"""Gets a job's compiled models: from `compiled/` if that is up to date, else by compiling them."""

import json
import lzma
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from upmass.core.checkout import locate
from upmass.core.errors import JobError, Problem
from upmass.core.progress import Progress
from upmass.job import Job, ModelSpec, missing_file
from upmass.networks import store
from upmass.networks.errors import ModelError
from upmass.networks.evaluation.report import Evaluation
from upmass.networks.fusing import fuse, kernels_in
from upmass.networks.minimum_match import MinimumMatch, describe, explain_poor
from upmass.networks.store import Chain, Match, Purpose
from upmass_onboard.nn_graph import Sizes, aligned

WasDeployed = Callable[[str], bool]
"""Says whether the file with this hash has been deployed. A deploy to a twin counts only for that twin."""


@dataclass(frozen=True)
class CompiledModel:
    """A model as it is uploaded. Its multiply-adds and memory are for inputs of `input_shapes`."""

    name: str
    files: dict[str, bytes]
    """The files to upload, by their paths in the job's folder on board."""
    kernels: list[str]
    """The library's kernels that it launches."""
    total_bytes: int
    """The upload to a satellite that has none of it: the graph, the base and every update."""
    update_bytes: list[int]
    input_shapes: list[list[int]]
    multiply_adds: int
    memory_bytes: int
    match: Match
    warnings: list[Problem]


def compile_models(
    job: Job, was_deployed: WasDeployed, progress: Progress, cache: Path
) -> list[CompiledModel]:
    """Every model that the job names. Raises one JobError with the problems of them all."""
    models, problems = [], []
    for name, spec in job.spec.models.items():
        try:
            models.append(_describe(job, name, _obtain(job, name, spec, was_deployed, progress, cache)))
        except ModelError as error:
            problems += _problems(job, name, error)
        except OSError as error:
            message = f"Model {name}: {error.filename} cannot be read: {error.strerror}."
            problems.append(job.locator.problem(("models", name), message, "Check its permissions."))
    if problems:
        raise JobError(problems)
    return models


def _problems(job: Job, name: str, error: ModelError) -> list[Problem]:
    return [
        job.locator.problem(("models", name, error.key), f"Model {name}: {text}", fix)
        for text, fix in [(error.message, error.hint), *error.more]
    ]


def evaluate_model(
    job: Job,
    name: str,
    data: Path | None,
    labels: Path | None,
    was_deployed: WasDeployed,
    progress: Progress,
    cache: Path,
) -> tuple[Evaluation, bytes]:
    """Return the evaluation, and the compressed network as an ONNX file. A poor match raises no error."""
    from upmass.networks.evaluation.evaluator import Evaluator

    spec = job.spec.models[name]
    try:
        chain = _obtain(job, name, spec, was_deployed, progress, cache)
        _check_classes(spec, chain.versions[-1].purpose.class_count)
        evaluator = Evaluator(job, name, chain, progress)
    except ModelError as error:
        raise JobError(_problems(job, name, error)) from None
    if data:
        evaluator.measure(data, labels)
    return evaluator.result, evaluator.onnx()


def record_deploy(job: Job, was_deployed: WasDeployed) -> None:
    """Record in `compiled/` which versions were deployed, so that a teammate's next update builds on them."""
    for name in job.spec.models:
        # If the folder cannot be written, the deploy is still recorded in this machine's ledger.
        with suppress(ModelError):
            store.mark_deployed(job.folder / store.FOLDER / name, was_deployed)


def _obtain(
    job: Job, name: str, spec: ModelSpec, was_deployed: WasDeployed, progress: Progress, cache: Path
) -> Chain:
    folder, source = job.folder / store.FOLDER / name, locate(job.folder, spec.file)
    chain = store.read(folder)

    def count_deployed() -> int:
        versions = enumerate(chain.versions if chain else [], 1)
        return max((count for count, each in versions if each.deployed or was_deployed(each.hash)), default=0)

    has_samples = not spec.samples or (job.folder / spec.samples).exists()
    for number, version in reversed(list(enumerate(chain.versions))) if chain else ():
        same_settings = version.settings == spec.rounding_settings(update=number > 0)
        # An earlier version matches when the user has gone back to its ONNX file.
        if (
            chain
            and same_settings
            and source.is_file()
            and version.sources == store.source_hashes(source, list(version.sources))
        ):
            # If the earlier versions only went to a twin, a satellite would need them and this update too. A
            # new base is smaller.
            builds_on_unsent = (
                number and not chain.versions[number - 1].deployed and count_deployed() < number
            )
            if builds_on_unsent and has_samples and (not spec.train or find_spec("torch")):
                break
            return chain.first(number + 1)
    if not source.is_file():
        raise ModelError(*missing_file(job.folder, spec.file))
    if spec.samples and not has_samples:
        message = f"It is new or has changed, and its samples, {spec.samples!r}, are missing."
        raise ModelError(message, missing_file(job.folder, spec.samples)[1], "samples")
    kept = count_deployed()
    # onnx and onnxruntime take a second to load, so only a job that needs rounding pays for them.
    from upmass.networks.versions import next_version

    made = next_version(
        name, spec, job.folder, chain.first(kept) if chain and kept else None, progress, cache
    )
    store.save(made, folder)
    if chain and len(chain.versions) > kept:
        what = "update" if kept else "base"
        progress.note(
            f"Model {name}: the earlier {what} is replaced, as it was never deployed to this service."
        )
    return made


def _describe(job: Job, name: str, chain: Chain) -> CompiledModel:
    fused = fuse(chain.graph, len(chain.weights[0]))
    graph, latest, spec = json.loads(fused), chain.versions[-1], job.spec.models[name]
    sizes, match, warnings = Sizes(graph, latest.shapes), latest.match, []
    # Naming the classes does not trigger a new rounding, but it does confirm that the outputs are classes.
    match.doubtful &= not spec.classes
    if MinimumMatch(spec.snr_db, spec.agreement).finds_poor(match):
        raise ModelError(*explain_poor(match), "budget")
    if match.doubtful and spec.snr_db is None:
        message = (
            f"Model {name}: if its outputs are classes, it matches the original poorly: {describe(match)}."
        )
        fix = 'Write task = "regress" if they are not. If they are, raise the budget, or write train = true.'
        warnings.append(job.locator.problem(("models", name), message, fix, "warning"))
    if chain.versions[1:] and spec.budget not in (None, chain.versions[0].settings.get("budget")):
        message = f"Model {name}: its base was deployed with another budget, and updates do not change that."
        fix = f"To upload the whole model again, delete {store.FOLDER}/{name}."
        warnings.append(job.locator.problem(("models", name, "budget"), message, fix, "warning"))
    files = chain.files() | {store.GRAPH: fused} | _use_json(spec, latest.purpose)
    return CompiledModel(
        name=name,
        files={f"{store.FOLDER}/{name}/{file}": data for file, data in files.items()},
        kernels=sorted({"nn_decode", *kernels_in(graph)}),
        total_bytes=len(lzma.compress(chain.graph)) + sum(map(len, chain.weights)),
        update_bytes=list(map(len, chain.weights[1:])),
        input_shapes=latest.shapes,
        multiply_adds=sum(sizes(json.loads(chain.graph)["multiply_adds"])),
        memory_bytes=4 * (sizes.place_tensors()[1] + sum(map(aligned, graph["weights"]))),
        match=match,
        warnings=warnings,
    )


def _check_classes(spec: ModelSpec, count: int | None) -> None:
    # One score may also stand for two classes: no and yes.
    if spec.classes and count and len(spec.classes) not in (count, 2 if count == 1 else count):
        message = f"classes has {len(spec.classes)} names, and the model has scores for {count}."
        raise ModelError(message, "Name every class, in the order of the scores.", "classes")


def _use_json(spec: ModelSpec, purpose: Purpose) -> dict[str, bytes]:
    """Return `use.json`. It is a file of its own, so that renaming a class uploads no graph or weights."""
    _check_classes(spec, purpose.class_count)
    use = {
        "task": purpose.task,
        "classes": spec.classes or purpose.classes,
        "input_ranges": purpose.input_ranges,
        "typical_ranges": purpose.typical_ranges,
        "samples_full_scale": purpose.samples_full_scale,
    }
    given = {key: value for key, value in use.items() if value} | spec.pixel_settings()
    return {"use.json": json.dumps(given, separators=(",", ":")).encode()} if given else {}
