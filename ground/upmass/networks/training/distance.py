"""How far the student's answers are from the original's, in the terms of the task."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from upmass.networks.lowering import Lowered
from upmass.networks.tasks import Task

# Softened scores show how the original ranks the other classes too (Hinton et al., 2015).
TEMPERATURE, SHIFT_WEIGHT = 4, 0.1
# How much a box's place counts beside its score.
BOX_WEIGHT = 3

Measure = Callable[[Tensor, Tensor], Tensor]


class Distance:
    """Compares the tensors in `names`, the student's first."""

    def __init__(self, lowered: Lowered, task: Task) -> None:
        self.names = [each.name for each in lowered.scores]
        self._measures: list[Measure] = [_values] * len(self.names)
        # Where the graph takes each sample whole, the samples' axis comes before its own.
        shift, producers = not lowered.document["batched"], lowered.graph.producers()
        if task.kind == "detect":
            self._measures[0] = partial(_boxes, task.boxes_last)
        for at, axis in enumerate(task.class_axes):
            if axis is None:
                continue
            node = producers.get(self.names[at])
            separate = bool(node and node.op == "Sigmoid")
            self.names[at] = node.inputs[0] if node and separate else self.names[at]
            self._measures[at] = partial(_classes, axis + shift * (axis >= 0), separate)

    def __call__(self, ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> Tensor:
        return torch.stack([f(a, b) for f, a, b in zip(self._measures, ours, theirs, strict=True)]).sum()


def _values(ours: Tensor, theirs: Tensor) -> Tensor:
    return ((ours - theirs).square().mean() / (theirs.square().mean() + 1e-30) + 1e-12).sqrt()


def _classes(axis: int, separate: bool, ours: Tensor, theirs: Tensor) -> Tensor:
    # Large scores are softened more, so that each counts: they may be no classes at all.
    temperature = theirs.std(correction=0).clamp(min=TEMPERATURE)
    ours, theirs = ours / temperature, theirs / temperature
    if separate or ours.shape[axis] == 1:
        return TEMPERATURE**2 * functional.binary_cross_entropy_with_logits(ours, theirs.sigmoid())
    surprise = -(theirs.softmax(axis) * ours.log_softmax(axis)).sum(axis)
    # A softmax is blind to a shift of all the scores, which the user's script may not be.
    return TEMPERATURE**2 * (surprise + SHIFT_WEIGHT * (ours - theirs).mean(axis).square()).mean()


def _boxes(boxes_last: bool, ours: Tensor, theirs: Tensor) -> Tensor:
    """A box's place counts as much as the original believes in the box, and relative to its size."""
    ours, theirs = (x.transpose(-1, -2) if boxes_last else x for x in (ours, theirs))
    found, wanted = ours[..., 4:].clamp(1e-6, 1 - 1e-6), theirs[..., 4:]
    surprise = -(wanted * found.log() + (1 - wanted) * (1 - found).log())
    belief = wanted.amax(-1, keepdim=True) if boxes_last else wanted[..., :1]
    # YOLOv5's first score says whether there is anything, and its classes mean nothing where there is not.
    scores = surprise.sum() if boxes_last else surprise[..., 0].sum() + (surprise[..., 1:] * belief).sum()
    sides = theirs[..., 2:4].abs()
    sides = torch.cat([sides, sides], -1) + 0.02 * sides.mean() + 1e-9
    places = ((ours[..., :4] - theirs[..., :4]).abs() / sides * belief).sum()
    return (BOX_WEIGHT * places + scores) / (belief.sum() + 1)
