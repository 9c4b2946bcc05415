"""Makes a model's next version from its ONNX file: a base, or an update of the weights that were deployed."""

import json
import lzma
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from upmass.core.checkout import locate
from upmass.core.progress import Progress
from upmass.job import ModelSpec
from upmass.networks import store, weights
from upmass.networks.conversion import convert
from upmass.networks.errors import ModelError
from upmass.networks.floors import Floor, describe
from upmass.networks.pixels import ImageInput
from upmass.networks.reading import read_model
from upmass.networks.samples import input_ranges, read_samples
from upmass.networks.shrinking import Candidate, Shrinker
from upmass.networks.store import Chain, Match, Purpose, Version
from upmass.networks.tasks import find_task
from upmass_onboard.loader import digest

DEFAULT_FLOOR = Floor(snr_db=40)
# With no floor to go by, an update that is this much worse than its base counts as one that does not fit.
WORST_UPDATE_DB = 10
_USE = ("task", "bands", "scale", "mean", "std")


def next_version(
    name: str, spec: ModelSpec, folder: Path, deployed: Chain | None, progress: Progress
) -> Chain:
    """The chain of deployed versions, if there is one, with the model's present weights added to it."""
    original, external = read_model(locate(folder, spec.file))
    lowered = convert(original)
    if not all(np.isfinite(values).all() for values in lowered.weights.values()) and not spec.exact:
        raise ModelError(
            "Some of the model's weights are NaN or infinite.",
            "Export a checkpoint from before the training diverged.",
        )
    graph = json.dumps(lowered.document, separators=(",", ":")).encode()
    task = find_task(lowered, spec, original.metadata)
    if spec.pixel_settings():
        ImageInput(lowered, spec)  # refuses settings that do not suit the model
    notes: list[str] = []
    if spec.samples and task.kind == "regress" and not spec.task:
        notes.append("Its match is in decibels. If its outputs are classes or boxes, give it a task.")
    samples = read_samples(folder / spec.samples, lowered, spec, notes.append) if spec.samples else None
    for note in notes:
        progress.note(f"Model {name}: {note}")
    purpose = Purpose(
        task=task.kind,
        classes=task.classes,
        class_count=task.class_count,
        input_ranges=input_ranges(samples),
        typical_ranges=input_ranges(samples, typical=True),
    )
    sources = store.source_hashes(locate(folder, spec.file), external)
    zeros = {key: np.zeros_like(values) for key, values in lowered.weights.items()}

    def shrink(
        sent: weights.Weights, choose: Callable[[Shrinker], Candidate]
    ) -> tuple[Candidate, list[list[int]]]:
        floor = Floor() if spec.exact else Floor(spec.snr_db, spec.agreement)
        shrinker = Shrinker(lowered, sent, samples, task, floor, progress, f"Rounding {name}")
        try:
            return choose(shrinker), shrinker.shapes
        finally:
            shrinker.finish()

    # Exact weights depend on none before them. Only a chain with rounded ones in it is worth keeping.
    if deployed is None or (spec.exact and all(each.match.exact for each in deployed.versions)):
        chain = Chain(graph, [], [])
        found, shapes = shrink(zeros, lambda shrinker: _base(shrinker, spec, len(lzma.compress(graph))))
    else:
        chain, sent = deployed, zeros
        new_base = f"For a new base, which is sent whole, delete {store.FOLDER}/{name} and run this again."
        if graph != chain.graph:
            raise ModelError(
                "Its layers differ from the deployed model's, so it cannot go as an update.", new_base
            )
        latest = chain.versions[-1]
        if sources == latest.sources and spec.budget not in (None, chain.versions[0].settings.get("budget")):
            raise ModelError(
                "The deployed base was made for another budget, which no update can change.",
                new_base,
                "budget",
            )
        settings = spec.rounding_settings(update=len(chain.versions) > 1)
        if sources == latest.sources and not _asks_for_more(spec, latest):
            return Chain(
                graph, [*chain.versions[:-1], latest.model_copy(update={"settings": settings})], chain.weights
            )
        for data in chain.weights:
            sent = weights.apply(weights.decode(data, sent), sent)
        found, shapes = shrink(
            sent, lambda shrinker: _update(shrinker, spec, chain.versions[0].match, new_base)
        )
    settings = spec.rounding_settings(update=bool(chain.versions))
    version = Version(
        hash=digest(found.data),
        sources=sources,
        settings=settings,
        match=found.match,
        shapes=shapes,
        purpose=purpose,
    )
    return Chain(graph, [*chain.versions, version], [*chain.weights, found.data])


def _asks_for_more(spec: ModelSpec, deployed: Version) -> bool:
    """Whether new settings for the same weights are worth an update."""
    more_room = (spec.update_budget or 0) > deployed.settings.get("update_budget", math.inf)
    # Weights that were rounded for other inputs, or judged by another task, have no match to go by.
    now = spec.rounding_settings(update=True)
    other_use = any(now.get(key) != deployed.settings.get(key) for key in _USE)
    return (
        spec.exact
        or more_room
        or other_use
        or not Floor(spec.snr_db, spec.agreement).is_met_by(deployed.match)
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
    floor = Floor(spec.snr_db, spec.agreement)
    if spec.budget:
        return _fit(shrinker, spec, "budget", graph_bytes, floor, "")
    return shrinker.meeting(floor or DEFAULT_FLOOR) if spec.samples else shrinker.eight_bits()


def _update(shrinker: Shrinker, spec: ModelSpec, base: Match, new_base: str) -> Candidate:
    if spec.exact:
        return _base(shrinker, spec, 0)
    floor = Floor(spec.snr_db, spec.agreement)
    base_db = None if base.snr_db is None or not spec.samples else min(base.snr_db, 60)
    if spec.update_budget:
        implied = Floor(None if base_db is None else min(base_db, 40) - WORST_UPDATE_DB)
        return _fit(shrinker, spec, "update_budget", 0, floor or implied, new_base)
    # With no budget of its own, an update keeps the match that the model's budget bought.
    as_before = Floor(base_db) if spec.budget else None
    found = shrinker.meeting(floor or as_before or DEFAULT_FLOOR) if spec.samples else shrinker.eight_bits()
    if spec.budget and len(found.data) > spec.budget:
        message = (
            f"As an update, the new weights take {len(found.data):,} bytes, which is over the model's budget."
        )
        raise ModelError(message, f"Give an update_budget. {new_base}", "budget")
    return found


def _fit(
    shrinker: Shrinker, spec: ModelSpec, key: str, overhead: int, floor: Floor, otherwise: str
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
    found = shrinker.within(budget - overhead)
    fits = len(found.data) + overhead <= budget
    if fits and floor.is_met_by(found.match):
        return found
    needed = shrinker.meeting(floor or Floor(20))
    if len(needed.data) + overhead <= budget:
        return needed
    state = (
        f"In {budget:,} bytes the closest match is {describe(found.match)}"
        if fits
        else f"It cannot fit in {budget:,} bytes"
    )
    kilobytes = (len(needed.data) + overhead) // 1000 + 1
    raise ModelError(
        f"{state}. A match of {describe(needed.match)} takes {len(needed.data) + overhead:,} bytes.",
        f"Raise {key} to {kilobytes} KB, or set a lower snr_db or agreement. {otherwise}".strip(),
        key,
    )
