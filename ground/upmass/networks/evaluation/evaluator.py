"""Runs the original and the compressed network on the user's data, one sample at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from upmass.core.checkout import locate
from upmass.core.errors import InputError
from upmass.core.progress import Progress
from upmass.job import Job
from upmass.networks import boxes, metrics
from upmass.networks.conversion import convert
from upmass.networks.decoded import as_onnx, decoded_network
from upmass.networks.duplicates import SeenSamples
from upmass.networks.errors import ModelError
from upmass.networks.evaluation import box_labels, labels, pictures
from upmass.networks.evaluation.data import EvaluationSample, from_arrays, from_image
from upmass.networks.evaluation.report import Evaluation
from upmass.networks.evaluation.scoring import MEASURES, BoxScorer, ClassScorer
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.pixels import ImageInput, name_unread
from upmass.networks.predictions import Prediction, Predictor
from upmass.networks.reading import read_model
from upmass.networks.samples import read_arrays, read_samples
from upmass.networks.store import Chain
from upmass.networks.tasks import Task, find_task
from upmass_onboard import nn_boxes

_Item = TypeVar("_Item")

WORST = 12
# AP50 also ranks boxes with very low scores, as YOLO's and COCO's own tools do.
_RANKED_FROM = 0.001
_READERS = {"classify": labels.class_folders, "segment": labels.masks, "detect": box_labels.boxes}


class _Network:
    def __init__(self, lowered: Lowered, task: Task) -> None:
        # With no weights to replace, onnxruntime can prepare them once.
        self._predictor, self._task = Predictor(replace(lowered, weights={}), task), task

    def run(self, sample: EvaluationSample) -> tuple[Prediction, Array | None]:
        """Return the prediction, and the classes or boxes to score against the sample's label."""
        parts = [self._predictor(batch)[0] for batch in sample.tiles.values()]
        if self._task.kind != "detect":
            return parts[0], next(iter(parts[0].decisions), None)
        values = [np.stack(each) for each in zip(*(part.values for part in parts), strict=True)]
        ranked = None if sample.label is None else self._join(sample, values[0], _RANKED_FROM)
        return Prediction(values, [self._join(sample, values[0], boxes.THRESHOLD)]), ranked

    def _join(self, sample: EvaluationSample, outputs: Array, threshold: float) -> Array:
        found = {
            tile: boxes.decode(x.reshape(x.shape[-2:]), self._task.boxes_last, threshold)
            + np.array([*tile[:2] * 2, 0, 0])
            for tile, x in zip(sample.tiles, outputs, strict=True)
        }
        if sample.pixels is None:
            return np.concatenate([*found.values()])
        frame = (0, 0, sample.pixels.shape[1], sample.pixels.shape[0])
        joined = nn_boxes.join({tile: x.tolist() for tile, x in found.items()}, frame, boxes.SUPPRESSION_IOU)
        return np.reshape(joined, (-1, 6))


class Evaluator:
    def __init__(self, job: Job, name: str, chain: Chain, progress: Progress) -> None:
        self._job, self._spec, self._progress = job, job.spec.models[name], progress
        graph, _ = read_model(locate(job.folder, self._spec.file))
        self._metadata, self._original = graph.metadata, convert(graph)
        self._flown = decoded_network(self._original, chain)
        self._task = find_task(self._original, self._spec, graph.metadata)
        # One score stands for two classes, no and yes, except in a detector.
        self._count = self._task.class_count or 0
        self._count += self._count == 1 and self._task.kind != "detect"
        names = self._spec.classes or self._task.classes
        if (len(names), self._count) == (1, 2):
            names = [f"not {names[0]}", *names]
        self.result = Evaluation(
            job=job.spec.name,
            model=name,
            task=self._task.kind,
            classes=names if len(names) == self._count else [],
            exact=chain.versions[-1].match.exact,
        )

    def onnx(self) -> bytes:
        return as_onnx(self._flown, self._metadata)

    def measure(self, data: Path, labelled_in: Path | None) -> None:
        """Run both networks on the data, and store the figures in `result`."""
        result = self.result
        if data.is_dir():
            samples = self._images(data, labelled_in)
        elif labelled_in:
            raise InputError("Labels go with a folder of images, not with arrays.", "Leave --labels out.")
        else:
            arrays = read_arrays(data, self._original, self._spec)
            samples = self._counted(from_arrays(arrays, self._original), len(arrays[0]))
        result.classes = result.classes or [str(number) for number in range(self._count)]
        self._compare(self._noting_own_samples(samples, data))

    def _noting_own_samples(
        self, samples: Iterable[EvaluationSample], data: Path
    ) -> Iterator[EvaluationSample]:
        """Pass the samples on, and note how many the model was calibrated or trained on.

        Those make the match look too good. They are recognised by content, so renaming them does not hide
        them.
        """
        if not self._spec.samples or self.result.exact:
            yield from samples
            return
        path, own, count = self._job.folder / self._spec.samples, SeenSamples(self._original), 0
        with suppress(ModelError, OSError):  # the samples may not be on this machine
            rows = read_samples(path, self._original, self._spec, lambda text: None).values()
            own = SeenSamples(self._original, zip(*rows, strict=True))
        is_batch, is_own = self._original.document["batched"], data.resolve().is_relative_to(path.resolve())
        for sample in samples:
            tiles = ([x[0] if is_batch else x for x in tile.values()] for tile in sample.tiles.values())
            count += is_own or any(row in own for row in tiles)
            yield sample
        if count:
            how = "trained" if self._spec.train else "rounded"
            self.result.notes.append(
                f"{count:,} of these are samples that it was {how} on, so other data may match less."
            )

    def _images(self, folder: Path, labelled_in: Path | None) -> Iterable[EvaluationSample]:
        kind, images, note = self._task.kind, ImageInput(self._original, self._spec), self.result.notes.append
        files, unread = labels.images_in(folder, labelled_in)
        if unread:
            note(name_unread(unread, folder))
        if not files:
            message = " ".join([f"{folder} holds no images.", *self.result.notes])
            raise InputError(message, "Name a folder of PNG, JPEG, TIFF or PNM files, or a .npy file.")
        dataset = labels.Dataset(folder, files, labelled_in, self.result.classes, self._count, note)
        if labelled_in and kind not in ("segment", "detect"):
            raise InputError(
                f"--labels is for masks and boxes, and the model's task is {kind}.",
                "Put a classifier's images in a folder for each class; or set `task` in the job file.",
            )
        found = _READERS[kind](dataset) if kind in _READERS and self._count else None
        if labelled_in and not found:
            raise InputError(f"{labelled_in} has no label for these images.", "Name each label as its image.")
        if kind == "regress" and not self._spec.task:
            note("If the outputs are classes or boxes, give the model a task in the job file.")
        self.result.classes = dataset.names
        return (
            sample
            for file in self._counted(files, len(files))
            for sample in from_image(
                file, file.relative_to(folder).as_posix(), images, self._original, self._task, found
            )
        )

    def _counted(self, items: Iterable[_Item], total: int) -> Iterator[_Item]:
        for done, item in enumerate(items, 1):
            yield item
            self._progress.advance(f"Evaluating {self.result.model}", done, total)

    def _compare(self, samples: Iterable[EvaluationSample]) -> None:
        result, task, counter = self.result, self._task, metrics.MatchCounter(self._task)
        networks = [_Network(each, task) for each in (self._flown, self._original)]
        scorers = [
            BoxScorer(self._count)
            if task.kind == "detect"
            else ClassScorer(self._count, task.kind == "segment")
            for _ in networks
        ]
        worst: list[tuple[tuple[float, float], EvaluationSample, Prediction, Prediction]] = []
        for sample in samples:
            (flown, ours), (original, theirs) = (network.run(sample) for network in networks)
            counter.add(flown, original)
            if sample.label is not None and ours is not None and theirs is not None:
                result.labelled += 1
                scorers[0].add(ours, sample.label)
                scorers[1].add(theirs, sample.label)
            if any(fault := counter.latest_error()):
                worst.append((fault, replace(sample, tiles={}), flown, original))
                worst = sorted(worst, key=lambda each: each[0], reverse=True)[:WORST]
        match = counter.match()
        for key in ("samples", "agreement", "snr_db", "interval", "boxes"):
            setattr(result, key, getattr(match, key))
        result.flown, result.original = (scorer.score() for scorer in scorers)
        result.measure = MEASURES[task.kind] if result.flown else None
        if result.labelled and not result.flown:
            result.notes.append("The labels are all empty, so there is nothing to score.")
        result.worst = [
            pictures.disagreement(match.task or "regress", result.classes, sample, flown, original)
            for fault, sample, flown, original in worst
            if fault[0] or not match.task
        ]
