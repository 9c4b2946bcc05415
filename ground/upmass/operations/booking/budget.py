"""Counts a campaign's paid seconds by day, and keeps `rollback` and `move` within its daily budget."""

from collections import Counter
from collections.abc import Iterable

from upmass.core.errors import InputError
from upmass.core.times import DAY, iso
from upmass.operations.ledger import Ledger
from upmass.operations.names import is_same_name
from upmass.operations.runs import Run


def seconds_by_day(runs: Iterable[tuple[int, int, int]]) -> Counter[int]:
    """Sum the paid seconds by UTC day, counted from 1970. Each run is (start, end, paid seconds).

    A run that spans midnight counts in full on both days.
    """
    total = Counter[int]()
    for start, end, seconds in runs:
        for day in range(start // DAY, (end - 1) // DAY + 1):
            total[day] += seconds
    return total


def _spent(runs: Iterable[Run]) -> Counter[int]:
    return seconds_by_day((run.start, run.window.end, run.seconds) for run in runs)


def refuse_overspending(ledger: Ledger, campaign: str, new_runs: list[Run]) -> None:
    """Refuse replacements that take a day past the budget that the campaign was last applied with."""
    new = {run.run_id: run for run in new_runs if is_same_name(run.campaign, campaign)}
    if not (budget := max((run.daily_budget or 0 for run in new.values()), default=0)):
        return
    own = [run for run in ledger.runs() if is_same_name(run.campaign, campaign) and run.run_id not in new]
    replaced = {run.replaces for run in new.values()}
    others = [run for run in own if run.state == "booked" and run.run_id not in replaced]
    before = _spent([*others, *(run for run in own if run.run_id in replaced)])
    for day, seconds in sorted(_spent([*others, *new.values()]).items()):
        if seconds > max(budget, before[day]):
            raise InputError(
                f"This would give the campaign {campaign} {seconds:,} s on {iso(day * DAY)[:10]}, and its"
                f" `daily_budget` is {budget:,} s. Nothing was sent or booked.",
                "Cancel some of that day's runs first, or raise the budget and apply it. Or put the version"
                " that you want in the job's folder: `upmass apply` then chooses the runs that fit.",
            )
