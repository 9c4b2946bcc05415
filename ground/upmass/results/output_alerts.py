"""Describes the outputs that were held, lost, renamed or dropped without failing the run."""

from collections.abc import Iterator

from upmass.results.disk import HELD_FOLDER
from upmass.results.result import Result


def output_alerts(result: Result) -> Iterator[str]:
    """Yield the runner's own notes, then a sentence on each such output."""
    yield from result.notes
    yield from (str(loss) for loss in result.losses if not loss.fails)
    yield from map(str, result.held)
    for file in result.files:
        if file.written_as is not None:
            yield f"The output {file.written_as} came down as {file.name}: its name was taken or too long."
    if account := result.account:
        evicted = {HELD_FOLDER + loss.name for loss in result.losses if loss.why == "evicted"}
        for quota, dropped in (
            ("held_quota", account.dropped),
            ("the captures' quota", account.dropped_captures),
        ):
            for each in (each for each in dropped if each.path not in evicted):
                yield f"Dropped from the board, to stay within {quota}: {each.path} ({each.bytes:,} bytes)."
