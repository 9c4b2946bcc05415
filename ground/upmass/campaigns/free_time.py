"""When a campaign's windows could start on one satellite, if its own runs were not there."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass.campaigns.assessment import AssessedRun
from upmass.campaigns.facts import Rules, SatelliteTime, Span
from upmass.operations import WindowShape, join_spans


class FreeStarts:
    """The starts at which a window fits, with its padding, in `free` and clear of `taken`."""

    def __init__(
        self, shape: WindowShape, free: Iterable[Span], taken: Iterable[Span], barred: Iterable[Span]
    ) -> None:
        """`barred` are more start times to exclude. Each span includes its beginning and not its end."""
        before, after = -shape.padded(0)[0], shape.padded(0)[1]
        gaps = join_spans([*barred, *((begin - after + 1, end + before) for begin, end in taken)])
        ranges = []
        for begin, end in join_spans(free):
            begin, end = begin + before, end - after + 1
            for gap_begin, gap_end in [*(gap for gap in gaps if gap[1] > begin and gap[0] < end), (end, end)]:
                if begin < gap_begin:
                    ranges.append((begin, gap_begin))
                begin = gap_end
        self._begins, self._ends = np.array(ranges, int).reshape(-1, 2).T

    def next(self, times: NDArray[Any]) -> NDArray[Any]:
        """For each of `times`, return the first possible start at or after it, or -1 if there is none."""
        at = np.searchsorted(self._ends, times, "right")
        return np.where(at < len(self._ends), np.maximum(np.append(self._begins, 0)[at], times), -1)


def free_starts(
    rules: Rules, time: SatelliteTime, own: Collection[AssessedRun], end: int
) -> tuple[FreeStarts, FreeStarts]:
    """Return the possible starts of a run's first window and of its last. Both must be over by `end`."""
    windows = [window for each in own for window in each.run.windows]
    fixed = [window for each in own if each.state == "fixed" for window in each.run.windows]

    def starts(shape: WindowShape) -> FreeStarts:
        free = [*time.free.get(shape.type, ()), *(w.padded for w in windows if w.shape.type == shape.type)]
        taken = [w.padded for w in time.others if w.shape.type == shape.type]
        if shape.points:
            taken += [
                w.padded for w in [*time.others, *fixed] if w.shape.points and w.shape.type != shape.type
            ]
        barred = [(end - shape.duration + 1, 2**40)]
        if rules.capture and shape is rules.gpu:
            # The capture cannot be copied while the sensor is in someone else's window.
            before = -shape.padded(0)[0]
            barred += [
                (w.start + before, w.end + before) for w in time.others if w.shape.type == rules.capture.type
            ]
        return FreeStarts(shape, free, taken, barred)

    return starts(rules.shapes[0]), starts(rules.gpu)
