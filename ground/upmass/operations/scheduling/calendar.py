"""Find room for a window, with its padding, in one satellite's calendar."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from upmass.core.errors import InputError
from upmass.core.times import DAY, iso, utc
from upmass.operations.runs import Slot
from upmass.operations.scheduling.availability import Availability, join_spans
from upmass.tasking import PADDING, Padding, Window, WindowRequest

# Spire's guide books one day ahead, as the earliest time that is likely to work.
LEAD_SECONDS = DAY
# The padding of a customer's own payload is not documented, so assume the largest of any documented payload.
_OTHER_PADDING = Padding(300, 265, 0)


def padding(window_type: str) -> Padding:
    return PADDING.get(window_type, _OTHER_PADDING)


@dataclass(frozen=True)
class WindowShape:
    """What decides where a window fits: its type, its duration, and whether it points the satellite."""

    type: str
    duration: int
    points: bool = False
    """It commands the attitude, so it cannot overlap another that does, whatever the payload."""

    @classmethod
    def of(cls, window: WindowRequest) -> "WindowShape":
        attitude = window.parameters.get("adcs_config")
        points = isinstance(attitude, dict) and attitude.get("mode") != "NOOP"
        return cls(window.type, window.duration, points or window.type == "LEASE_ADCS")

    @property
    def length(self) -> int:
        """The duration with the padding on both sides."""
        return padding(self.type).before + self.duration + padding(self.type).after

    def padded(self, start: int) -> tuple[int, int]:
        return start - padding(self.type).before, start + self.duration + padding(self.type).after


def padded(slot: Slot) -> tuple[int, int]:
    return WindowShape(slot.type, slot.duration).padded(slot.start)


class Calendar:
    def __init__(self, availability: Availability, windows: Iterable[Window]) -> None:
        self._availability = availability
        self._taken = [(WindowShape.of(window), window.start, window.id) for window in windows]
        self._freed: list[Slot] = []

    def hold(self, shape: WindowShape, start: int) -> None:
        """Count a window that is planned, but not booked yet, as taken."""
        self._taken.append((shape, start, ""))

    def without(self, slots: Iterable[Slot]) -> "Calendar":
        """A copy in which the windows of these slots have been cancelled."""
        freed = {slot.window_id: slot for slot in slots if slot.window_id}
        other = copy.copy(self)
        other._taken = [each for each in self._taken if each[2] not in freed]
        other._freed = [*self._freed, *freed.values()]
        return other

    def first_fit(self, shape: WindowShape, earliest: float) -> int | None:
        earliest = math.floor(earliest)
        return next((max(a, earliest) for a, b in self.starts(shape, earliest) if b >= earliest), None)

    def fits(self, shape: WindowShape, start: int) -> bool:
        return self.first_fit(shape, start) == start

    def require(self, shape: WindowShape, start: int, now: float) -> None:
        """Raise unless the window fits at exactly this start. The error offers the nearest that do fit."""
        if start <= now:
            raise InputError(f"The start {utc(start)} has passed: it is {utc(now)}.", "Give a later --start.")
        if self.fits(shape, start):
            return
        begin, end = shape.padded(start)
        clash = next((other for other, (a, b) in self._obstacles(shape) if a < end and begin < b), None)
        why = f"it overlaps your window at {utc(clash)}" if clash else "the satellite is not available then"
        since = max(math.ceil(now) + 1, start - DAY)
        earlier = [min(b, start) for a, b in self.starts(shape, since) if a <= start and b >= since]
        nearest = [time for time in (max(earlier, default=None), self.first_fit(shape, start)) if time]
        offers = " or ".join(f"--start {iso(time)}" for time in nearest)
        pad = padding(shape.type)
        raise InputError(
            f"{shape.duration} s from {utc(start)} does not fit on {self._availability.satellite_id}: {why},"
            f" counting the padding of {pad.before} s before and {pad.after} s after.",
            f"The nearest that fit: {offers}."
            if nearest
            else "Nothing fits near it: try a shorter --duration.",
        )

    def _obstacles(self, shape: WindowShape) -> Iterator[tuple[int, tuple[int, int]]]:
        for other, start, _ in self._taken:
            if other.type == shape.type or (other.points and shape.points):
                yield start, other.padded(start)

    def _offered(self, window_type: str, since: int) -> Iterable[tuple[int, int]]:
        """The service's free spans, joined with those that the cancelled windows leave."""
        offered = self._availability.spans(window_type, since)
        freed = [padded(slot) for slot in self._freed if slot.type == window_type]
        # The service may give a span's end as inclusive, which leaves adjacent spans a second apart.
        return join_spans([*offered, *freed], max_gap=1) if freed else offered

    def starts(self, shape: WindowShape, since: int) -> Iterator[tuple[int, int]]:
        """Each range of starts that fit in the next 14 days, both ends included. The earliest comes first."""
        before, after = -shape.padded(0)[0], shape.padded(0)[1]
        obstacles = sorted(span for _, span in self._obstacles(shape))
        for begin, end in self._offered(shape.type, since - before):
            for taken_from, taken_to in [*obstacles, (end, end)]:
                if min(taken_from, end) - after >= begin + before:
                    yield begin + before, min(taken_from, end) - after
                begin = max(begin, taken_to)
