"""The service's record of one satellite's windows, and the rules for booking another."""

from collections.abc import Iterator

from upmass.tasking import PADDING, Span, WindowRequest
from upmass.twin.history import WindowRecord
from upmass.twin.quirks import Quirks


def commands_attitude(window: WindowRequest | WindowRecord) -> bool:
    pointing = window.parameters.get("adcs_config") or {}
    return window.type == "LEASE_ADCS" or pointing.get("mode", "NOOP") != "NOOP"


class SimulatedCalendar:
    def __init__(self, quirks: Quirks) -> None:
        self._quirks = quirks
        self.windows: list[WindowRecord] = []
        self.reserved: list[Span] = []  # time that others hold: gaps in the availability

    def upcoming(self, now: float) -> list[WindowRecord]:
        listed = (window for window in self.windows if window.cancelled_at is None and window.end > now)
        return sorted(listed, key=lambda window: window.start)

    def awaits_contact(self, now: float) -> bool:
        """Say whether a cancelled window is still listed, or still holds its slot."""
        lingers = self._quirks.keeps_cancelled or self._quirks.cancelled_blocks
        return lingers and any(window.is_being_cancelled and window.end > now for window in self.windows)

    def available(self, window_type: str, start: int, end: int) -> list[Span]:
        """Return the free spans.

        A window that fits into one, padding included, is refused only if its pointing conflicts with
        another's.
        """
        spans = []
        for first, last, _ in sorted(self._taken(window_type, window_type == "LEASE_ADCS")):
            if start < min(first, end):
                spans.append(Span(start=start, end=min(first, end)))
            start = max(start, last)
        return [*spans, Span(start=start, end=end)] if start < end else spans

    def conflict(self, request: WindowRequest) -> str | None:
        """Describe what the requested window overlaps, or return None if it can be booked."""
        padding = PADDING[request.type]
        for first, last, holder in self._taken(request.type, commands_attitude(request)):
            if request.start - padding.before < last and first < request.end + padding.after:
                return holder
        return None

    def _taken(self, window_type: str, attitude: bool) -> Iterator[tuple[int, int, str]]:
        for span in self.reserved:
            yield span.start, span.end, "time that is not available"
        for window in self.windows:
            held = self._quirks.cancelled_blocks and window.is_being_cancelled
            if window.cancelled_at is not None and not held:
                continue
            if window.type == window_type:
                yield window.power_on, window.power_off, f"window {window.id}"
            elif attitude and commands_attitude(window):
                yield window.power_on, window.power_off, f"window {window.id}, which also commands attitude"
