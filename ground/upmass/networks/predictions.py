"""Runs a network, and turns each sample's outputs into classes, masks or boxes, as its task requires."""

from typing import Any, NamedTuple

import numpy as np

from upmass.networks import boxes
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs, Reference
from upmass.networks.tasks import Task
from upmass.networks.weights import Weights


class Prediction(NamedTuple):
    """What a network gives for one sample."""

    values: list[Array]
    """The values of each output. For an output of class numbers, these are the scores before its ArgMax."""
    decisions: list[Array]
    """The class numbers of each output that has classes; or a detector's boxes; or nothing."""


class Predictor:
    def __init__(self, lowered: Lowered, task: Task, threshold: float = boxes.THRESHOLD) -> None:
        self._task, self._threshold, self._batched = task, threshold, lowered.document["batched"]
        ends = zip(lowered.graph.outputs, lowered.scores, lowered.document["outputs"], strict=True)
        signals = [scores.name if end["dtype"] == "int64" else name for name, scores, end in ends]
        names = [*signals, *(each.name for each in lowered.scores)]
        self._reference = Reference(lowered.graph, names, list(lowered.weights))
        self._thresholds = [
            0.5 if _gives_probabilities(lowered, each.name) else 0.0 for each in lowered.scores
        ]

    def __call__(self, batch: Inputs, weights: Weights | None = None) -> list[Prediction]:
        """Run a batch with these weights, or with the graph's own if none are given."""
        results = self._reference.run(batch, weights)
        values, scores = results[: len(self._thresholds)], results[len(self._thresholds) :]
        rows: list[Any] = [*range(len(values[0]))] if self._batched else [...]
        if self._task.kind == "detect":
            found = [boxes.decode(x, self._task.boxes_last, self._threshold) for x in values[0]]
            return [
                Prediction([x[row] for x in values], [each])
                for row, each in zip(rows, found[: len(rows)], strict=True)
            ]
        classes = self._classes(scores)
        return [Prediction([x[row] for x in values], [x[row] for x in classes]) for row in rows]

    def _classes(self, scores: list[Array]) -> list[Array]:
        """Return the top classes of each output.

        Outputs with a single score are thresholded into yes or no, but only if no output has several classes.
        """
        scored = [
            (x, axis, cut)
            for x, axis, cut in zip(scores, self._task.class_axes, self._thresholds, strict=False)
            if axis is not None and -x.ndim <= axis < x.ndim
        ]
        chosen = [x.argmax(axis) for x, axis, _ in scored if x.shape[axis] > 1]
        lone = [x.squeeze(axis) > cut for x, axis, cut in scored if x.shape[axis] == 1]
        if self._task.class_axes and not scored:  # the output has no axis for its one score
            lone = [scores[0] > self._thresholds[0]]
        return [np.atleast_1d(x).astype(np.int32) for x in chosen or lone]


def _gives_probabilities(lowered: Lowered, name: str) -> bool:
    producers = lowered.graph.producers()
    while (node := producers.get(name)) and node.op in (
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Resize",
    ):
        name = node.inputs[0]
    return bool(node and node.op in ("Sigmoid", "HardSigmoid"))
