"""The distillation loss: how far the quantised network's outputs are from the original's, for each task."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from upmass.networks.lowering import Lowered
from upmass.networks.tasks import Task

# A temperature above 1 also teaches how the original ranks the other classes (Hinton et al., 2015).
TEMPERATURE, SHIFT_WEIGHT = 4, 0.1
# The weight of the loss on a box's coordinates, relative to that on its score.
BOX_WEIGHT = 3

Loss = Callable[[Tensor, Tensor], Tensor]


class DistillationLoss:
    """Call it with the tensors listed in `names`: first the quantised network's, then the original's."""

    def __init__(self, lowered: Lowered, task: Task) -> None:
        self.names = [each.name for each in lowered.scores]
        self._losses: list[Loss] = [_values] * len(self.names)
        # If the graph has no batch axis, the interpreter adds one in front, which shifts the class axis.
        shift, producers = not lowered.document["batched"], lowered.graph.producers()
        if task.kind == "detect":
            self._losses[0] = partial(_boxes, task.boxes_last)
        for at, axis in enumerate(task.class_axes):
            if axis is None:
                continue
            node = producers.get(self.names[at])
            separate = bool(node and node.op == "Sigmoid")
            self.names[at] = node.inputs[0] if node and separate else self.names[at]
            self._losses[at] = partial(_classes, axis + shift * (axis >= 0), separate)

    def __call__(self, ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> Tensor:
        return torch.stack([f(a, b) for f, a, b in zip(self._losses, ours, theirs, strict=True)]).sum()


def _values(ours: Tensor, theirs: Tensor) -> Tensor:
    return ((ours - theirs).square().mean() / (theirs.square().mean() + 1e-30) + 1e-12).sqrt()


def _classes(axis: int, separate: bool, ours: Tensor, theirs: Tensor) -> Tensor:
    # Raise the temperature for large scores, or only the largest would affect the loss. The others matter
    # too, since the outputs may not be classes.
    temperature = theirs.std(correction=0).clamp(min=TEMPERATURE)
    ours, theirs = ours / temperature, theirs / temperature
    if separate or ours.shape[axis] == 1:
        return TEMPERATURE**2 * functional.binary_cross_entropy_with_logits(ours, theirs.sigmoid())
    cross_entropy = -(theirs.softmax(axis) * ours.log_softmax(axis)).sum(axis)
    # Softmax ignores a constant added to all scores, but the user's script may not, so penalise that too.
    return TEMPERATURE**2 * (cross_entropy + SHIFT_WEIGHT * (ours - theirs).mean(axis).square()).mean()


def _boxes(boxes_last: bool, ours: Tensor, theirs: Tensor) -> Tensor:
    """A detector's loss.

    Errors in coordinates are weighted by the original's confidence, and are relative to the box's size.
    """
    ours, theirs = (x.transpose(-1, -2) if boxes_last else x for x in (ours, theirs))
    found, wanted = ours[..., 4:].clamp(1e-6, 1 - 1e-6), theirs[..., 4:]
    cross_entropy = -(wanted * found.log() + (1 - wanted) * (1 - found).log())
    confidence = wanted.amax(-1, keepdim=True) if boxes_last else wanted[..., :1]
    # YOLOv5's first score is objectness. Its class scores mean nothing where that is low.
    scores = (
        cross_entropy.sum()
        if boxes_last
        else cross_entropy[..., 0].sum() + (cross_entropy[..., 1:] * confidence).sum()
    )
    sides = theirs[..., 2:4].abs()
    sides = torch.cat([sides, sides], -1) + 0.02 * sides.mean() + 1e-9
    places = ((ours[..., :4] - theirs[..., :4]).abs() / sides * confidence).sum()
    return (BOX_WEIGHT * places + scores) / (confidence.sum() + 1)
