"""Runs a training on the best device that there is: says how long it takes, and resumes where it stopped."""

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
from upmass.networks.training import parts
from upmass.networks.training.course import STAGES, Course
from upmass.networks.training.distance import Distance
from upmass.networks.training.interpreter import Interpreter, fixed_rows
from upmass.networks.training.student import Part, Student
from upmass.networks.training.variety import Variety
from upmass.networks.weights import Changes

# A batch has about this many multiply-adds, and a training this many steps for the root of its weights.
BATCH_WORK, MIN_BATCH, MAX_BATCH = 32_000_000_000, 8, 128
STEPS_PER_ROOT, MIN_STEPS, MAX_STEPS = 5, 300, 8000
# The last statistics come from this many batches at once.
SETTLING_BATCHES = 4
# With more bits for each weight than this, the steps are made finer.
COARSE_BITS = 2.5
# How far a latent value can move in all, and in one step. An update has no batch norms to steady it.
BASE_REACH, UPDATE_REACH, MAX_RATE = 160, 50, 0.08
SAVE_SECONDS, MAX_CI_SECONDS = 30, 600
# Most services set the first. Azure Pipelines, Jenkins, TeamCity and CodeBuild may set only their own.
_CI_VARIABLES = ("CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")


@dataclass(frozen=True)
class Assignment:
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
    """Stands for all that went into the training, so that only the same one is resumed."""


@contextmanager
def torch_set_up() -> Iterator[torch.device]:
    """The caller may use torch too, so its random numbers and settings are put back."""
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
    def __init__(self, assignment: Assignment, device: torch.device) -> None:
        self._given, self._device = assignment, device
        original, self._network = assignment.original, assignment.sent or assignment.original
        samples = [torch.tensor(x, device=device) for x in assignment.samples.values()]
        self._variety = Variety(samples, original.document["channels_last"])
        self._distance = Distance(original, assignment.task)
        self._teach, self._learn = (
            Interpreter(each, self._distance.names, device) for each in (original, self._network)
        )
        rows, weights = fixed_rows(original) or 1, sum(np.prod(each.shape) for each in assignment.layers)
        wanted = min(max(BATCH_WORK // assignment.sample_work, MIN_BATCH), MAX_BATCH)
        self._batch = -(-min(wanted, len(samples[0])) // rows) * rows
        fineness = 2 ** min(max(8 * assignment.budget / weights - COARSE_BITS, 0), 4)
        self._student = Student(self._parts(fineness))
        steps = int(min(max(STEPS_PER_ROOT * weights**0.5, MIN_STEPS), MAX_STEPS))
        rate = fineness * min((UPDATE_REACH if assignment.sent else BASE_REACH) / steps, MAX_RATE)
        self._course = Course(self._student, self._one_batch, self._size, assignment.budget, steps, rate)

    @torch.no_grad()
    def _parts(self, fineness: float) -> list[Part]:
        inputs, layers = self._variety.draw(self._batch), self._given.layers
        outputs = parts.measure_outputs(self._network, layers, inputs)
        if self._given.sent:
            return parts.for_update(self._network.graph, layers, outputs, fineness)
        # Whole codes are exact in bfloat16, but its sums are too rough for a network that is judged in dB.
        quick = self._device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if quick and self._given.task.kind != "regress" else torch.float32
        return parts.for_base(self._network.graph, layers, outputs, fineness, dtype)

    def _one_batch(self) -> Tensor:
        with torch.no_grad():
            inputs = self._variety.draw(self._batch)
            wanted = self._teach(inputs)
        return self._distance(self._learn(inputs, self._student.edits()), wanted)

    def _size(self) -> int:
        return self._given.size(self._student.changes())

    def train(self, progress: Progress) -> None:
        course, name, saved = self._course, self._given.name, self._read_checkpoint()
        if saved and saved["numbers"][0] == STAGES:
            course.restore(saved)
            return
        course.warm_up()
        self._announce(progress, saved["numbers"][0] if saved else 0)
        if saved:
            course.restore(saved)
        latest, written = None, time.monotonic()
        try:
            while course.stage < STAGES:
                progress.advance(f"Training {name}", course.stage, STAGES)
                course.run_stage()
                # A copy from between two stages, since Ctrl-C may come in the middle of a step.
                latest = course.saved()
                if time.monotonic() - written > SAVE_SECONDS:
                    self._write_checkpoint(latest)
                    written = time.monotonic()
        finally:
            if latest:
                self._write_checkpoint(latest)
            progress.advance(f"Training {name}", STAGES, STAGES)

    def _announce(self, progress: Progress, stage: int) -> None:
        started, on_gpu = time.perf_counter(), self._device.type == "cuda"
        self._course.step()
        if on_gpu:
            torch.cuda.synchronize()
        seconds = (time.perf_counter() - started) * self._course.steps_per_stage * (STAGES - stage)
        outlook = f"about {_duration(seconds)} on {torch.cuda.get_device_name() if on_gpu else 'this CPU'}"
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
        progress.note(f"Model {self._given.name}: {what} {outlook}.{advice} After Ctrl-C it resumes.")

    def _read_checkpoint(self) -> dict[str, Any] | None:
        # torch raises errors of many kinds for a damaged file, which is only a cache.
        with suppress(Exception):
            saved = torch.load(self._given.checkpoint, weights_only=True)
            return saved if saved["key"] == self._given.key else None
        return None

    def _write_checkpoint(self, saved: dict[str, object]) -> None:
        torch.save({**saved, "key": self._given.key}, data := io.BytesIO())
        # A full disk must not end a training that can finish without it.
        with suppress(OSError):
            write_whole({self._given.checkpoint: data.getvalue()})

    @torch.no_grad()
    def finished(self, room: int) -> Changes:
        """The trained weights, cut down to about that many bytes if they take more."""
        self._course.trim(room)
        torch.manual_seed(STAGES)
        inputs = self._variety.draw(SETTLING_BATCHES * self._batch)
        Interpreter(self._network, self._distance.names, self._device)(
            inputs, self._student.edits(settling=True)
        )
        changes: Changes = self._student.changes()
        return changes


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 2):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
