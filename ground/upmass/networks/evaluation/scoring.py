"""Scores one network's predictions against labels."""

import numpy as np

from upmass.core.errors import InputError
from upmass.networks import boxes, metrics
from upmass.networks.evaluation.labels import UNLABELLED
from upmass.networks.evaluation.report import Score
from upmass.networks.graph import Array

MEASURES = {"classify": "accuracy", "segment": "mean IoU", "detect": "AP50"}


class ClassScorer:
    """Builds the confusion matrix for a classifier's tiles or a segmenter's pixels."""

    def __init__(self, class_count: int, of_pixels: bool) -> None:
        self._confusion, self._of_pixels = np.zeros((class_count, class_count), int), of_pixels
        self._rows: list[Array] = []

    def add(self, found: Array, label: Array) -> None:
        found = scaled_to(found, label.shape) if self._of_pixels else found.ravel()
        if found.shape != label.shape:
            raise InputError(
                f"The model gives {found.size:,} classes for an image, and its label has {label.size:,}.",
                "Check `task` in the job file. A mask must be the model's map, scaled by a whole factor.",
            )
        found, label = found[label != UNLABELLED], label[label != UNLABELLED]
        if label.size:
            np.add.at(self._confusion, (label, found), 1)
            self._rows.append(
                (metrics.mask_counts if self._of_pixels else metrics.class_counts)(found, label)
            )

    def score(self) -> Score | None:
        if not self._rows:
            return None
        counts, metric = metrics.table(self._rows), metrics.mean_iou if self._of_pixels else metrics.share
        right, labelled = self._confusion.diagonal(), self._confusion.sum(1)
        totals = labelled + self._confusion.sum(0) - right if self._of_pixels else labelled
        return Score(
            value=round(float(metric(counts.sum(0))), 4),
            interval=metrics.interval(counts, metric),
            by_class=[round(a / b, 4) if b else None for a, b in zip(right, totals, strict=True)],
            confusion=self._confusion.tolist(),
        )


def scaled_to(mask: Array, shape: tuple[int, ...]) -> Array:
    """Enlarge a mask by the largest whole factors that keep it within `shape`. It is never shrunk."""
    mask = np.atleast_2d(mask.squeeze())
    if mask.ndim > 2:
        return mask
    return mask.repeat(max(1, shape[0] // mask.shape[0]), 0).repeat(max(1, shape[1] // mask.shape[1]), 1)


class BoxScorer:
    def __init__(self, class_count: int) -> None:
        self._class_count = class_count
        self._images: list[tuple[Array, Array, Array]] = []

    def add(self, found: Array, label: Array) -> None:
        is_crowd = label[:, 4] > 0
        self._images.append((found, label[~is_crowd], label[is_crowd]))

    def score(self) -> Score | None:
        each = boxes.average_precisions(*zip(*self._images, strict=True)) if self._images else {}
        by_class = [round(each[number], 4) if number in each else None for number in range(self._class_count)]
        return Score(value=round(float(np.mean([*each.values()])), 4), by_class=by_class) if each else None
