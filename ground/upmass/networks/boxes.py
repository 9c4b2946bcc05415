"""A detector's boxes: rows of left, top, right, bottom, score and class number, the best first."""

from collections.abc import Sequence

import numpy as np

from upmass.networks.graph import Array

# The defaults of `frames.detect`.
THRESHOLD, SUPPRESSION_IOU = 0.25, 0.45
# Two boxes of one class count as the same object from this IoU up.
SAME_IOU = 0.5
# Very coarse rounding makes a network find boxes everywhere, and suppressing them all would be slow.
MAX_BOXES = 300


def decode(output: Array, boxes_last: bool, threshold: float = THRESHOLD) -> Array:
    """One image's boxes after suppression, from YOLOv8's output if `boxes_last`, else from YOLOv5's."""
    rows = np.asarray(output.T if boxes_last else output, np.float64)
    scores = rows[:, 4:] if boxes_last else rows[:, 5:] * rows[:, 4:5]
    passed = (scores.max(1) >= threshold) & np.isfinite(rows).all(1) & (rows[:, 2:4] > 0).all(1)
    centres, halves, scores = rows[passed, :2], rows[passed, 2:4] / 2, scores[passed]
    boxes = np.column_stack([centres - halves, centres + halves, scores.max(1), scores.argmax(1)])
    boxes, kept = boxes[np.argsort(-boxes[:, 4], kind="stable")], list[Array]()
    while len(boxes) and len(kept) < MAX_BOXES:
        kept.append(boxes[0])
        boxes = boxes[1:][overlaps(boxes[:1], boxes[1:])[0] <= SUPPRESSION_IOU]
    return np.reshape(kept, (-1, 6))


def in_comparable_units(output: Array, boxes_last: bool) -> Array:
    """Rescale a detector's output, so that equal errors do about equal harm in every field.

    The raw output has coordinates of hundreds of pixels beside scores near 0, so errors in the scores would
    hardly count.
    """
    rows = np.asarray(np.swapaxes(output, -1, -2) if boxes_last else output, np.float64)
    scores = rows[..., 4:].clip(1e-7, 1 - 1e-7)
    sizes = np.log(rows[..., 2:4].clip(1))
    return np.concatenate([rows[..., :2] / 8, 4 * sizes, np.log(scores / (1 - scores))], -1)


def overlaps(some: Array, others: Array, crowds: bool = False) -> Array:
    """Return each pair's intersection over union, or 0 if their classes differ.

    With `crowds`, divide by the first box's area in place of the union, as COCO does.
    """
    a, b = some[:, None], others[None]
    shared = (np.minimum(a[..., 2:4], b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    own, other = ((x[..., 2:4] - x[..., :2]).prod(2) for x in (a, b))
    whole = own if crowds else own + other - shared
    return np.asarray(shared / np.maximum(whole, 1e-12) * (a[..., 5] == b[..., 5]))


def hits(found: Array, wanted: Array) -> Array:
    """Say which found boxes match a wanted one.

    They are matched greedily, best score first, and each wanted box is matched at most once.
    """
    table, hit = overlaps(found, wanted), np.zeros(len(found), bool)
    for row in np.flatnonzero((table >= SAME_IOU).any(1)):
        if table[row].max() >= SAME_IOU:
            hit[row], table[:, table[row].argmax()] = True, 0
    return hit


def average_precisions(
    found: Sequence[Array], labelled: Sequence[Array], crowds: Sequence[Array]
) -> dict[int, float]:
    """COCO's AP at an IoU of 0.5, for each class that is labelled. Each list has an entry for each image.

    As in COCO, an unmatched box inside a crowd region is ignored, rather than counted as a false positive.
    """
    precisions = {}
    for number in np.unique(np.concatenate(labelled)[:, 5]):
        scores, right, total = [], [], 0
        for image in zip(found, labelled, crowds, strict=True):
            own, wanted, crowd = (each[each[:, 5] == number] for each in image)
            own = own[:100]
            hit = hits(own, wanted)
            counted = hit | ~(overlaps(own, crowd, crowds=True) >= SAME_IOU).any(1)
            scores.append(own[counted, 4])
            right.append(hit[counted])
            total += len(wanted)
        so_far = np.concatenate(right)[np.argsort(-np.concatenate(scores), kind="stable")].cumsum()
        precision = np.append(so_far / np.arange(1, len(so_far) + 1), 0)
        best_later = np.maximum.accumulate(precision[::-1])[::-1]
        at_recalls = best_later[np.searchsorted(so_far / total, np.linspace(0, 1, 101))]
        precisions[int(number)] = float(at_recalls.mean())
    return precisions
