"""The time that the service offers on one satellite, asked for only as far as it is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from upmass.core.times import DAY
from upmass.tasking import Refused, TaskingClient

SEARCH_SECONDS = 14 * DAY


def join_spans(spans: Iterable[tuple[int, int]], max_gap: int = 0) -> list[tuple[int, int]]:
    """Sort the spans, and join those that overlap or are at most `max_gap` seconds apart."""
    joined: list[tuple[int, int]] = []
    for begin, end in sorted(spans):
        if joined and begin <= joined[-1][1] + max_gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((begin, end))
    return joined


@dataclass
class _Searched:
    """The free spans, in order, of the period that has been asked about."""

    start: int
    end: int
    spans: list[tuple[int, int]] = field(default_factory=list)


class Availability:
    def __init__(self, client: TaskingClient, satellite_id: str, paired_id: str | None = None) -> None:
        self._client, self.satellite_id, self._paired_id = client, satellite_id, paired_id
        self._searched: dict[str, _Searched] = {}
        self._period = SEARCH_SECONDS

    def spans(self, window_type: str, since: int, seconds: int = SEARCH_SECONDS) -> Iterator[tuple[int, int]]:
        """Yield the free spans in order. A span is yielded again if a later reply extends it."""
        searched = self._searched.get(window_type)
        if not searched or not searched.start <= since <= searched.end:
            searched = self._searched[window_type] = _Searched(since, since)
        done = since
        while True:
            yield from [span for span in searched.spans if span[1] > done]
            done = searched.end
            if done >= since + seconds:
                return
            self._extend(window_type, searched)

    def forget(self) -> None:
        self._searched.clear()

    def covers(self, window_type: str, start: int, end: int) -> bool:
        try:
            return any(a <= start and end <= b for a, b in self.spans(window_type, start, end - start))
        except Refused:
            return False

    def _extend(self, window_type: str, searched: _Searched) -> None:
        """Ask the service about the next period.

        Spire's examples ask about only one day, so a longer request may be refused or answered only in part.
        """
        start = searched.end
        try:
            found = self._client.availability(
                self.satellite_id, window_type, start, self._period, self._paired_id
            )
        except Refused:
            if self._period == DAY:
                raise
            self._period = DAY
            return
        spans = searched.spans
        for begin, end in sorted((span.start, span.end) for span in found):
            # The service may give a span's end as inclusive, so join spans of successive replies that are one
            # second apart.
            if spans and (begin <= spans[-1][1] or begin - 1 == spans[-1][1] <= start):
                spans[-1] = spans[-1][0], max(spans[-1][1], end)
            else:
                spans.append((begin, end))
        searched.end = max([start + DAY, *(min(span.end, start + self._period) for span in found)])
