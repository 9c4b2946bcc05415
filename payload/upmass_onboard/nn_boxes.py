"""Merges the boxes that a detector found in each tile into one for each object. Nothing here needs a GPU.

A rectangle is (left, top, right, bottom), in the frame's pixels.
"""

from typing import Any, Dict, List, Sequence, Tuple

# A box that ends within this many pixels of its tile's edge may be only a piece of its object.
MARGIN = 4
# Boxes are indexed in a grid with cells of this many pixels, so that only neighbours are compared.
CELL = 64


def _common(a: Sequence[float], b: Sequence[float]) -> List[float]:
    return [*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:])]


def _grown(a: Sequence[float], by: float) -> List[float]:
    return [a[0] - by, a[1] - by, a[2] + by, a[3] + by]


def _area(a: Sequence[float]) -> float:
    return max(a[2] - a[0], 0) * max(a[3] - a[1], 0)


def _iou(a: Sequence[float], b: Sequence[float]) -> float:
    shared = _area(_common(a, b))
    return shared and shared / (_area(a) + _area(b) - shared)


def _within(a: List[float], b: Sequence[float]) -> bool:
    return _common(a, b) == a


class _Box:
    def __init__(self, row: Any, tile: Any, frame: Any) -> None:
        self.edges, self.score, self.label, self.tile = _common(row[:4], frame), row[4], int(row[5]), tile
        self.reach = _grown(self.edges, MARGIN)
        self.cut = not _within(_common(self.reach, frame), tile)
        self.group = [self]

    def sees(self, area: List[float]) -> bool:
        return _within(area, _grown(self.tile, MARGIN))

    def cells(self, index: Dict[Any, Any]) -> List[List["_Box"]]:
        left, top, right, bottom = (int(edge // CELL) for edge in self.reach)
        across, down = range(left, right + 1), range(top, bottom + 1)
        return [index.setdefault((self.label, x, y), []) for x in across for y in down]


def _similarity(a: _Box, b: _Box, iou: float) -> float:
    """Score how well boxes from two tiles match. Above 0, they may be the same object."""
    if not (a.cut or b.cut) and a.sees(b.edges) and b.sees(a.edges):
        similarity = _iou(a.edges, b.edges)
        return similarity * (similarity > iou)
    # Cut boxes are compared only where their tiles overlap. The margin covers tiles that only touch.
    both = _grown(_common(a.tile, b.tile), MARGIN)
    first, second = _common(a.reach, both), _common(b.reach, both)
    return _iou(first, second) * (2 * _area(_common(first, second)) > min(_area(first), _area(second)))


def _one_box(group: List[_Box]) -> Tuple[Any, ...]:
    """Merge a group: take the best box that no tile's edge cut, or else the bounding box of all pieces."""
    sides = zip(*(box.edges for box in group))
    around = [end(side) for end, side in zip((min, min, max, max), sides)]
    whole = [box for box in group if not box.cut and box.sees(around)]
    best = max(whole or group, key=lambda box: box.score)
    return (*map(float, best.edges if whole else around), best.score, best.label)


def join(found: Dict[Any, List[Any]], frame: Any, iou: float) -> List[Tuple[Any, ...]]:
    """`found` has rows of (left, top, right, bottom, score, class number) under every tile's rectangle."""
    index: Dict[Any, Any] = {}
    boxes, pairs = [], []
    for tile, rows in sorted(found.items()):
        # Sort fully, since the GPU lists boxes in any order and ties must not depend on that.
        for row in sorted(rows, key=lambda row: (-row[4], row)):
            box = _Box(row, tile, frame)
            cells = box.cells(index) if _area(box.edges) else []
            near = [other for cell in cells for other in cell]
            if cells and not any(other.tile == tile and _iou(box.edges, other.edges) > iou for other in near):
                pairs += [(_similarity(box, other, iou), box, other) for other in near if other.tile != tile]
                boxes.append(box)
                for cell in cells:
                    cell.append(box)
    for similarity, a, b in sorted(pairs, key=lambda pair: -pair[0]):
        # Never merge two boxes from the same tile: the detector saw them as two objects.
        if similarity and not {box.tile for box in a.group} & {box.tile for box in b.group}:
            group = a.group + b.group
            for box in group:
                box.group = group
    joined = []
    for group in (box.group for box in boxes if box is box.group[0]):
        one = _one_box(group)
        # Drop a cut box if another tile held its whole area and found nothing. It is a false detection.
        reach = _common(_grown(one, MARGIN), frame)
        if not (all(box.cut for box in group) and any(_within(reach, tile) for tile in found)):
            joined.append(one)
    return sorted(joined, key=lambda box: -box[4])
