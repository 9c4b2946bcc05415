"""Makes a model's next version from its ONNX file: a base, or an update of the weights that were deployed."""

import lzma
import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from upmass.core.checkout import locate
from upmass.core.progress import Progress
from upmass.job import ModelSpec
from upmass.networks import decoded, store
from upmass.networks.conversion import convert
from upmass.networks.errors import ModelError
from upmass.networks.lowering import Lowered
from upmass.networks.match import Comparison
from upmass.networks.minimum_match import MinimumMatch, describe
from upmass.networks.pixels import ImageInput
from upmass.networks.reading import read_model
from upmass.networks.reference import Inputs
from upmass.networks.samples import full_scale_of, input_ranges, read_samples
from upmass.networks.shrinking import BudgetTooSmall, Candidate, Shrinker
from upmass.networks.store import Chain, Match, ModelVersion, Purpose
from upmass.networks.tasks import Task, find_task
from upmass_onboard.loader import digest

DEFAULT_DB = 40
# If the job sets no minimum match, an update that is this much worse than its base is refused.
WORST_UPDATE_DB = 10
# In an update of some layers, their rounding may lower the SNR by this much.
PARTIAL_UPDATE_DB = 0.3
# With no update_budget, a trained update gets the budget divided by this.
UPDATES_PER_BUDGET = 5
_TRAIN = "Write train = true, which goes much further"
_TASK_AND_PIXEL_SETTINGS = ("task", "bands", "scale", "mean", "std")


@dataclass(frozen=True)
class _Work:
    name: str
    spec: ModelSpec
    lowered: Lowered
    task: Task
    samples: Inputs | None
    chain: Chain | None
    """The deployed versions, if the new version is an update of them."""
    unchanged: set[str]
    """The weights that are the same as in the ONNX file of that chain's last version."""
    progress: Progress


def next_version(
    name: str, spec: ModelSpec, folder: Path, deployed: Chain | None, progress: Progress, cache: Path
) -> Chain:
    """The chain of deployed versions, if there is one, with the model's present weights added to it."""
    original, external = read_model(locate(folder, spec.file))
    lowered = convert(original)
    if not all(np.isfinite(values).all() for values in lowered.weights.values()) and not spec.exact:
        raise ModelError(
            "Some of the model's weights are NaN or infinite.",
            "Export a checkpoint from before the training diverged.",
        )
    task = find_task(lowered, spec, original.metadata)
    if spec.pixel_settings():
        ImageInput(lowered, spec)  # refuses settings that do not suit the model
    notes: list[str] = []
    if spec.samples and task.kind == "regress" and not spec.task:
        notes.append("It is compared with the original by SNR. If it gives classes or boxes, set `task`.")
    samples = read_samples(folder / spec.samples, lowered, spec, notes.append) if spec.samples else None
    for note in notes:
        progress.note(f"Model {name}: {note}")
    purpose = Purpose(
        task=task.kind,
        classes=task.classes,
        class_count=task.class_count,
        input_ranges=input_ranges(samples),
        typical_ranges=input_ranges(samples, typical=True),
        samples_full_scale=full_scale_of(folder / spec.samples) if spec.samples else None,
    )
    sources = store.source_hashes(locate(folder, spec.file), external)
    fingerprints, new_base = decoded.fingerprints(lowered), _new_base_hint(name)
    # Exact weights replace all earlier ones. So start a new chain, unless the deployed one has rounded
    # weights that are worth keeping on board.
    chain = (
        None if deployed and spec.exact and all(each.match.exact for each in deployed.versions) else deployed
    )
    unchanged: set[str] = set()
    if chain:
        _check_can_update(name, spec, lowered, sources, chain)
        latest = chain.versions[-1]
        if sources == latest.sources and not _settings_need_update(spec, latest):
            settings = spec.rounding_settings(update=len(chain.versions) > 1)
            progress.note(
                f"Model {name}: the deployed weights stay, as they meet the new settings. {new_base}"
            )
            return replace(
                chain, versions=[*chain.versions[:-1], latest.model_copy(update={"settings": settings})]
            )
        if chain.channels and not spec.train:
            raise ModelError(
                "The deployed version was made with train = true, so an update needs that too.",
                f"Write train = true. {new_base}",
            )
        if sources != latest.sources and not spec.exact:
            pairs = zip(fingerprints.items(), latest.fingerprints.split(), strict=False)
            unchanged = {key for (key, now), before in pairs if now == before}
    work = _Work(name, spec, lowered, task, samples, chain, unchanged, progress)
    checkpoint = cache / "training" / f"{digest(os.fsencode(folder.resolve() / name))}.pt"
    found, shapes = _train(work, checkpoint) if spec.train else _round(work)
    version = ModelVersion(
        hash=digest(found.data),
        sources=sources,
        settings=spec.rounding_settings(update=bool(chain)),
        match=found.match,
        shapes=shapes,
        purpose=purpose,
        fingerprints=" ".join(fingerprints.values()),
        trained_on=found.trained_on,
    )
    chain = chain or Chain(found.graph or decoded.graph_file(lowered), [], [], found.channels)
    return replace(chain, versions=[*chain.versions, version], weights=[*chain.weights, found.data])


def _new_base_hint(name: str) -> str:
    return f"To upload the whole model again, delete {store.FOLDER}/{name} and run this again."


def _check_can_update(
    name: str, spec: ModelSpec, lowered: Lowered, sources: dict[str, str], chain: Chain
) -> None:
    if decoded.graph_file(decoded.with_channels(lowered, chain.channels)) != chain.graph:
        raise ModelError(
            "Its layers differ from the deployed model's, so it cannot go as an update.", _new_base_hint(name)
        )
    if sources == chain.versions[-1].sources and spec.budget not in (
        None,
        chain.versions[0].settings.get("budget"),
    ):
        message = "The deployed model was made for another budget, and an update cannot change that."
        raise ModelError(message, _new_base_hint(name), "budget")


def _check_held_out(work: _Work, comparison: Comparison, minimum: MinimumMatch) -> None:
    comparison.require_enough_for(minimum)
    if comparison.has_one_class():
        work.progress.note(
            f"Model {work.name}: it finds only one class in the held-out samples, so its match says little. "
            "Give samples of every class, and check scale, mean and std."
        )


def _train(work: _Work, checkpoint: Path) -> tuple[Candidate, list[list[int]]]:
    try:
        from upmass.networks.training import BudgetFitter
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModelError(
            "It has to be trained, which needs torch.",
            'Run: pip install "upmass[train]". Whoever has the result in compiled/ does not need it.',
            "train",
        ) from None
    spec, minimum = work.spec, MinimumMatch(work.spec.snr_db, work.spec.agreement)
    assert work.samples and spec.budget
    key = "update_budget" if work.chain else "budget"
    budget = (spec.update_budget or spec.budget // UPDATES_PER_BUDGET) if work.chain else spec.budget
    make = partial(BudgetFitter, work.lowered, work.task, work.samples, work.chain)
    fitter = make(work.unchanged)
    _check_held_out(work, fitter.comparison, minimum)
    found = fitter.within(budget, key, work.name, checkpoint, work.progress)
    # The unchanged layers were trained for the old outputs, and may have lost what the new ones need.
    if work.unchanged and not minimum.is_met_by(found.match):
        work.progress.note(
            f"Model {work.name}: its new layers alone match only {describe(found.match)}, so all are trained."
        )
        found = make(set()).within(budget, key, work.name, checkpoint.with_suffix(".all.pt"), work.progress)
    if not minimum.is_met_by(found.match):
        raise ModelError(
            f"Trained to {budget:,} bytes, it matches the original too poorly: {describe(found.match)}, "
            f"on {found.match.samples} held-out samples.",
            f"Raise {key}, or give more samples. Or accept it with a lower snr_db or agreement, "
            f"which needs no new training. {_new_base_hint(work.name) if work.chain else ''}".strip(),
            key,
        )
    return replace(found, trained_on=" ".join(fitter.hashes)), fitter.shapes


def _round(work: _Work) -> tuple[Candidate, list[list[int]]]:
    spec, chain, sent = work.spec, work.chain, decoded.sent_weights(work.lowered, work.chain)
    minimum = MinimumMatch() if spec.exact else MinimumMatch(spec.snr_db, spec.agreement)
    make = partial(
        Shrinker, work.lowered, sent, work.samples, work.task, work.progress, f"Rounding {work.name}"
    )
    shrinker = make(work.unchanged)
    if shrinker.comparison and not spec.exact:
        _check_held_out(work, shrinker.comparison, minimum)
    # Layers that stay as they were sent keep their errors, which limits the best possible match.
    best = shrinker.exact().match if work.unchanged else Match()
    if work.unchanged and not minimum.is_met_by(best):
        shrinker, best = make(), Match()
    try:
        if chain:
            return _update(
                shrinker, spec, chain.versions[0].match, best, _new_base_hint(work.name)
            ), shrinker.shapes
        return _base(shrinker, spec, len(lzma.compress(decoded.graph_file(work.lowered)))), shrinker.shapes
    finally:
        shrinker.finish()


def _settings_need_update(spec: ModelSpec, deployed: ModelVersion) -> bool:
    """Whether new settings for the same weights call for an update."""
    more_room = (spec.update_budget or 0) > deployed.settings.get("update_budget", math.inf)
    # If the preprocessing or the task has changed, the stored match no longer applies.
    now = spec.rounding_settings(update=True)
    other_use = any(now.get(key) != deployed.settings.get(key) for key in _TASK_AND_PIXEL_SETTINGS)
    return (
        spec.exact
        or more_room
        or other_use
        or not MinimumMatch(spec.snr_db, spec.agreement).is_met_by(deployed.match)
    )


def _base(shrinker: Shrinker, spec: ModelSpec, graph_bytes: int) -> Candidate:
    if spec.exact:
        found = shrinker.exact()
        if spec.budget and len(found.data) + graph_bytes > spec.budget:
            message = (
                f"The exact weights take {len(found.data) + graph_bytes:,} bytes, which is over the budget."
            )
            raise ModelError(message, "Raise the budget, or take `exact` out.", "budget")
        return found
    minimum = MinimumMatch(spec.snr_db, spec.agreement)
    if spec.budget:
        return _fit(shrinker, spec, "budget", graph_bytes, minimum, "")
    return shrinker.meeting(minimum or MinimumMatch(DEFAULT_DB)) if spec.samples else shrinker.eight_bits()


def _update(shrinker: Shrinker, spec: ModelSpec, base: Match, best: Match, new_base: str) -> Candidate:
    if spec.exact:
        return _base(shrinker, spec, 0)
    minimum = MinimumMatch(spec.snr_db, spec.agreement)
    base_db = None if base.snr_db is None or not spec.samples else min(base.snr_db, 60)
    within_reach = math.inf if best.snr_db is None else best.snr_db - PARTIAL_UPDATE_DB
    if spec.update_budget:
        implied = MinimumMatch(
            None if base_db is None else min(min(base_db, 40) - WORST_UPDATE_DB, within_reach)
        )
        return _fit(shrinker, spec, "update_budget", 0, minimum or implied, new_base)
    # With no update_budget, an update aims for the same match as the base had.
    as_before = MinimumMatch(
        min(base_db if spec.budget and base_db is not None else DEFAULT_DB, within_reach)
    )
    found = shrinker.meeting(minimum or as_before) if spec.samples else shrinker.eight_bits()
    if spec.budget and len(found.data) > spec.budget:
        message = (
            f"As an update, the new weights take {len(found.data):,} bytes, which is over the model's budget."
        )
        raise ModelError(message, f"Give an update_budget. {new_base}", "budget")
    return found


def _fit(
    shrinker: Shrinker, spec: ModelSpec, key: str, overhead: int, minimum: MinimumMatch, otherwise: str
) -> Candidate:
    """The closest match within the budget under `key`, or an error that says which budget would do."""
    budget: int = getattr(spec, key)
    if not spec.samples:
        found = shrinker.eight_bits()
        if len(found.data) + overhead > budget:
            raise ModelError(
                f"With no samples each weight gets 8 bits, which takes {len(found.data) + overhead:,} bytes.",
                f"Give samples, which let it shrink much further; or raise {key}. {otherwise}".strip(),
                key,
            )
        return found
    try:
        found = shrinker.within(budget - overhead, minimum)
    except BudgetTooSmall as error:
        raise ModelError(
            f"Rounding cannot fit it in {budget:,} bytes: a first try with {error.size + overhead:,} "
            f"matched only {describe(error.match)}.",
            f"{_TRAIN}; or raise {key}. {otherwise}".strip(),
            key,
        ) from None
    fits = len(found.data) + overhead <= budget
    if fits and minimum.is_met_by(found.match):
        return found
    state = (
        f"In {budget:,} bytes the closest match is {describe(found.match)}"
        if fits
        else f"It cannot fit in {budget:,} bytes"
    )
    if shrinker.is_large:
        raise ModelError(
            f"{state}.",
            f"{_TRAIN}; or raise {key}. {otherwise}".strip(),
            key,
        )
    needed = shrinker.meeting(minimum or MinimumMatch(20))
    if len(needed.data) + overhead <= budget:
        return needed
    kilobytes = (len(needed.data) + overhead) // 1000 + 1
    raise ModelError(
        f"{state}. A match of {describe(needed.match)} takes {len(needed.data) + overhead:,} bytes.",
        f"Raise {key} to {kilobytes} KB, write train = true, or set a lower snr_db or agreement. "
        f"{otherwise}".strip(),
        key,
    )
