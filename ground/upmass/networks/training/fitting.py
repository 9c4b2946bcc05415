"""Trains a model until its weights file fits the budget, and packs the result."""

import hashlib
import lzma
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from upmass import __version__
from upmass.core.progress import Progress
from upmass.networks import calibration, channels, decoded, rounding
from upmass.networks.batches import for_training
from upmass.networks.conversion import small_shapes
from upmass.networks.errors import ModelError
from upmass.networks.lowering import Lowered
from upmass.networks.match import Comparison, SelfCheck
from upmass.networks.reference import Inputs
from upmass.networks.shrinking import Candidate
from upmass.networks.store import Chain
from upmass.networks.tasks import Task
from upmass.networks.training.trainer import Trainer, TrainingRequest, torch_set_up
from upmass.networks.weights import Changes, Rounded, apply, encode

# A layer with fewer weights than this, and no bias, is not trained. It is probably fixed arithmetic, such as
# YOLOv8's DFL.
MIN_WEIGHTS = 32
# The match and the self-check's figures take about this much of a file.
HEADER_BYTES = 250
# Training aims a little under the budget, since the final batch norm statistics change the size.
AIM = 0.995
LAST_TRIES = 6
# Above this many nonzero codes, full compression takes seconds. Far from the budget, a fast estimate will do.
MANY_CODES = 200_000


@dataclass(frozen=True)
class _Packed:
    """A trained version after pruning, ready to encode."""

    network: Lowered
    channels: str
    changes: Changes
    graph_bytes: int


class BudgetFitter:
    """Trains a base, or an update of the `deployed` chain in which the `unchanged` weights stay as sent."""

    def __init__(
        self, lowered: Lowered, task: Task, samples: Inputs, deployed: Chain | None, unchanged: set[str]
    ) -> None:
        self._original, self._task, self._samples = lowered, task, samples
        self._channels = channels.Channels(lowered.graph)
        known = {key for each in (deployed.versions if deployed else ()) for key in each.trained_on.split()}
        self._used, self.hashes, held_out, self.shapes, self._work = for_training(lowered, samples, known)
        self.comparison = Comparison(lowered, held_out, task)
        self._deployed, self._unchanged = deployed, unchanged
        self._network = decoded.with_channels(lowered, deployed.channels) if deployed else lowered
        self._sent = decoded.sent_weights(self._network, deployed)
        layers = calibration.find_layers(self._network)
        self._layers = [
            each
            for each in layers
            if (each.bias or lowered.weights[each.name].size >= MIN_WEIGHTS)
            and not unchanged.issuperset(filter(None, (each.name, each.bias)))
        ]

    def within(self, budget: int, key: str, name: str, checkpoint: Path, progress: Progress) -> Candidate:
        """Train to the budget. `key` is the job file's key that set it, which errors name."""
        shapes = {
            name: self._sent[name].shape for each in self._layers for name in (each.name, each.bias) if name
        }
        nothing: Changes = {name: Rounded(np.zeros(shape, np.int16), [1.0]) for name, shape in shapes.items()}
        if (least := self._size(budget, nothing)) >= budget * AIM:
            raise ModelError(
                f"It cannot fit in {budget:,} bytes: even with all trained weights at 0, it takes {least:,}.",
                f"Raise {key}.",
                key,
            )
        if not self._layers:
            return self._candidate({})
        request = TrainingRequest(
            name=name,
            original=self._original,
            sent=self._as_on_board(set(shapes)) if self._deployed else None,
            layers=self._layers,
            task=self._task,
            samples=self._used,
            sample_work=self._work,
            budget=int(budget * AIM),
            size=partial(self._size, budget),
            checkpoint=checkpoint,
            key=self._fingerprint(budget),
        )
        with torch_set_up() as device:
            trainer = Trainer(request, device)
            trainer.train(progress)
            return self._fitted(trainer.finished, budget, key)

    def _fitted(self, finished: Callable[[int], Changes], budget: int, key: str) -> Candidate:
        for attempt in range(LAST_TRIES):
            found = self._candidate(finished(budget - 20 * (2**attempt - 1)))
            if len(found.data) + (len(lzma.compress(found.graph)) if found.graph else 0) <= budget:
                return found
        raise ModelError(f"Training did not bring it down to {budget:,} bytes.", f"Raise {key}.", key)

    def _as_on_board(self, trained: set[str]) -> Lowered:
        """Return the network that an update starts from.

        Trained and unchanged weights have their values on board. Other constants have their new values, since
        they are uploaded exactly.
        """
        graph, staying = self._network.graph, trained | self._unchanged
        sent = {
            name: values for name, values in self._sent.items() if name in staying and name in graph.constants
        }
        return replace(self._network, graph=replace(graph, constants=graph.constants | sent))

    def _fingerprint(self, budget: int) -> str:
        layers = [each.name for each in self._layers]
        digest = hashlib.sha256(f"{__version__} {budget} {self._task.kind} {layers}".encode())
        digest.update(decoded.graph_file(self._original))
        for arrays in (self._original.weights, self._sent, self._used):
            for values in arrays.values():
                digest.update(values.tobytes())
        return digest.hexdigest()

    def _pack(self, trained: Changes) -> _Packed:
        if self._deployed:
            wanted = self._network.weights | {name: self._sent[name] for name in self._unchanged}
            return _Packed(self._network, "", rounding.exactly(wanted, self._sent) | trained, 0)
        codes = {name: each.codes for name, each in trained.items() if isinstance(each, Rounded)}
        kept = self._channels.read_by({**self._original.weights, **codes})
        network = decoded.narrowed(self._original, self._channels, kept)
        changes = rounding.keep_exact(network.weights)
        for name, change in trained.items():
            assert isinstance(change, Rounded)
            steps = self._channels.cut(name, np.array(change.steps), kept, axes=len(change.steps) > 1)
            changes[name] = Rounded(self._channels.cut(name, change.codes, kept), steps.tolist())
        return _Packed(
            network, channels.as_text(kept), changes, len(lzma.compress(decoded.graph_file(network)))
        )

    def _size(self, budget: int, trained: Changes) -> int:
        packed = self._pack(trained)
        filled = sum(
            int(np.count_nonzero(x.codes)) for x in packed.changes.values() if isinstance(x, Rounded)
        )
        return (
            len(encode(packed.changes, {}, log_steps=True, rough=filled > max(MANY_CODES, 3 * budget)))
            + packed.graph_bytes
            + HEADER_BYTES
        )

    def _candidate(self, trained: Changes) -> Candidate:
        packed = self._pack(trained)
        weights = apply(
            packed.changes, self._sent if self._deployed else decoded.sent_weights(packed.network, None)
        )
        match = self.comparison.measure(weights, packed.network)
        check = SelfCheck(packed.network, small_shapes(packed.network), self._samples).figures(weights)
        data = encode(
            packed.changes, {"match": match.model_dump(exclude_defaults=True), "check": check}, log_steps=True
        )
        if self._deployed:
            return Candidate(data, match)
        return Candidate(data, match, decoded.graph_file(packed.network), packed.channels)
