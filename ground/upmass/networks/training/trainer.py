"""Runs a training on the GPU or the CPU. It announces how long that takes, and resumes from checkpoints."""

import io
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from upmass.core.disk import write_whole
from upmass.core.progress import Progress
from upmass.networks.calibration import Layer
from upmass.networks.errors import ModelError
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs
from upmass.networks.tasks import Task
from upmass.networks.training import initialisation
from upmass.networks.training.augmentation import Augmenter
from upmass.networks.training.interpreter import TorchInterpreter, fixed_rows
from upmass.networks.training.loop import STAGES, TrainingLoop
from upmass.networks.training.loss import DistillationLoss
from upmass.networks.training.quantised_network import QuantisedNetwork, TrainedWeights
from upmass.networks.training.time_estimate import TimeEstimate, duration
from upmass.networks.weights import Changes

# A batch has about BATCH_WORK multiply-adds. The count of steps is STEPS_PER_ROOT * sqrt(weights).
BATCH_WORK, MIN_BATCH, MAX_BATCH = 32_000_000_000, 8, 128
STEPS_PER_ROOT, MIN_STEPS, MAX_STEPS = 5, 300, 8000
# The final batch norm statistics are measured on this many batches at once.
FINAL_BATCHES = 4
# If the budget allows more bits for each weight than this, the quantisation steps start finer.
COARSE_BITS = 2.5
# The learning rate is a REACH (roughly how many quantisation steps a weight can move in all) divided by the
# count of training steps, up to MAX_RATE. An update's is smaller, as it has no batch norms to keep it stable.
BASE_REACH, UPDATE_REACH, MAX_RATE = 160, 50, 0.08
SAVE_SECONDS, MAX_CI_SECONDS = 30, 600
# Most CI services set CI. Azure Pipelines, Jenkins, TeamCity and CodeBuild may set only their own.
_CI_VARIABLES = ("CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")


@dataclass(frozen=True)
class TrainingRequest:
    name: str
    original: Lowered
    sent: Lowered | None
    """For an update: the network that is on board."""
    layers: Sequence[Layer]
    task: Task
    samples: Inputs
    sample_work: int
    budget: int
    size: Callable[[Changes], int]
    checkpoint: Path
    key: str
    """A hash of all the training's inputs. A checkpoint is resumed only if it has the same one."""


@contextmanager
def torch_set_up() -> Iterator[torch.device]:
    """Seed torch and yield the device. The caller's random state and settings are restored afterwards."""
    gpu = torch.cuda.is_available()
    with (
        torch.random.fork_rng([torch.cuda.current_device()] if gpu else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
        torch.enable_grad(),
    ):
        torch.manual_seed(0)
        try:
            yield torch.device("cuda" if gpu else "cpu")
        except torch.OutOfMemoryError:
            hint = "Stop what else uses it; or set CUDA_VISIBLE_DEVICES to nothing, to train on the CPU."
            raise ModelError("The GPU has too little free memory to train it.", hint, "train") from None


class Trainer:
    def __init__(self, request: TrainingRequest, device: torch.device) -> None:
        self._request, self._device = request, device
        original, self._network = request.original, request.sent or request.original
        samples = [torch.tensor(x, device=device) for x in request.samples.values()]
        self._augmenter = Augmenter(samples, original.document["channels_last"])
        self._loss = DistillationLoss(original, request.task)
        self._run_original, self._run_quantised = (
            TorchInterpreter(each, self._loss.names, device) for each in (original, self._network)
        )
        rows, weights = fixed_rows(original) or 1, sum(np.prod(each.shape) for each in request.layers)
        wanted = min(max(BATCH_WORK // request.sample_work, MIN_BATCH), MAX_BATCH)
        self._batch = -(-min(wanted, len(samples[0])) // rows) * rows
        fineness = 2 ** min(max(8 * request.budget / weights - COARSE_BITS, 0), 4)
        self._quantised = QuantisedNetwork(self._initial_layers(fineness))
        steps = int(min(max(STEPS_PER_ROOT * weights**0.5, MIN_STEPS), MAX_STEPS))
        rate = fineness * min((UPDATE_REACH if request.sent else BASE_REACH) / steps, MAX_RATE)
        self._loop = TrainingLoop(self._quantised, self._one_batch, self._size, request.budget, steps, rate)

    @torch.no_grad()
    def _initial_layers(self, fineness: float) -> list[TrainedWeights]:
        inputs, layers = self._augmenter.draw(self._batch), self._request.layers
        outputs = initialisation.measure_outputs(self._network, layers, inputs)
        if self._request.sent:
            return initialisation.for_update(self._network.graph, layers, outputs, fineness)
        # Integer codes are exact in bfloat16, but its sums are too coarse for a regression network's SNR.
        quick = self._device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if quick and self._request.task.kind != "regress" else torch.float32
        return initialisation.for_base(self._network.graph, layers, outputs, fineness, dtype)

    def _one_batch(self) -> Tensor:
        with torch.no_grad():
            inputs = self._augmenter.draw(self._batch)
            wanted = self._run_original(inputs)
        return self._loss(self._run_quantised(inputs, self._quantised.overrides()), wanted)

    def _size(self) -> int:
        return self._request.size(self._quantised.changes())

    def train(self, progress: Progress) -> None:
        loop, name, saved = self._loop, self._request.name, self._read_checkpoint()
        if saved and saved["numbers"][0] == STAGES:
            loop.restore(saved)
            return
        loop.warm_up()
        announced = self._announce(progress, saved["numbers"][0] if saved else 0)
        estimate = TimeEstimate(time.monotonic(), announced)
        if saved:
            loop.restore(saved)
        latest, written = None, time.monotonic()
        try:
            while loop.stage < STAGES:
                progress.advance(f"Training {name}", loop.stage, STAGES)
                loop.run_stage()
                if left := estimate.correction(time.monotonic(), STAGES - loop.stage):
                    progress.note(f"Model {name}: training slowed, and needs about {duration(left)} more.")
                # Copy the state between stages, since Ctrl-C may leave it half updated.
                latest = loop.saved()
                if time.monotonic() - written > SAVE_SECONDS:
                    self._write_checkpoint(latest)
                    written = time.monotonic()
        finally:
            if latest:
                self._write_checkpoint(latest)
            progress.advance(f"Training {name}", STAGES, STAGES)

    def _announce(self, progress: Progress, stage: int) -> float:
        seconds, on_gpu = self._loop.estimate_seconds(stage), self._device.type == "cuda"
        outlook = f"about {duration(seconds)} on {torch.cuda.get_device_name() if on_gpu else 'this CPU'}"
        if (
            seconds > MAX_CI_SECONDS
            and any(map(_is_set, _CI_VARIABLES))
            and not _is_set("UPMASS_TRAIN_IN_CI")
        ):
            raise ModelError(
                f"It has to be trained, which would take {outlook}, and this is CI.",
                "Run `upmass check` on your own machine, and commit compiled/. Or set UPMASS_TRAIN_IN_CI=1.",
                "train",
            )
        what = f"training resumes at {stage}%, and takes" if stage else "training takes"
        advice = "" if on_gpu or seconds < MAX_CI_SECONDS else " A GPU takes minutes."
        progress.note(f"Model {self._request.name}: {what} {outlook}.{advice} After Ctrl-C it resumes.")
        return seconds

    def _read_checkpoint(self) -> dict[str, Any] | None:
        # torch raises errors of many kinds for a damaged file, which is only a cache.
        with suppress(Exception):
            saved = torch.load(self._request.checkpoint, weights_only=True)
            return saved if saved["key"] == self._request.key else None
        return None

    def _write_checkpoint(self, saved: dict[str, object]) -> None:
        torch.save({**saved, "key": self._request.key}, data := io.BytesIO())
        # Training can finish without a checkpoint, so a full disk must not stop it.
        with suppress(OSError):
            write_whole({self._request.checkpoint: data.getvalue()})

    @torch.no_grad()
    def finished(self, room: int) -> Changes:
        """Return the trained weights, pruned to about `room` bytes if they take more."""
        self._loop.trim(room)
        torch.manual_seed(STAGES)
        inputs = self._augmenter.draw(FINAL_BATCHES * self._batch)
        TorchInterpreter(self._network, self._loss.names, self._device)(
            inputs, self._quantised.overrides(finalising=True)
        )
        changes: Changes = self._quantised.changes()
        return changes


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false")
