"""Holds `rollback` and `move` to a campaign's daily budget. `apply` plans within it in the first place."""

from collections import Counter
from collections.abc import Iterable

from upmass.core.errors import InputError
from upmass.core.times import DAY, iso
from upmass.operations.ledger import Ledger
from upmass.operations.names import is_same_name
from upmass.operations.runs import Run


def _seconds_by_day(runs: Iterable[Run]) -> Counter[int]:
    """A run that spans midnight counts whole on both days."""
    seconds = Counter[int]()
    for run in runs:
        for day in {run.start // DAY, (run.window.end - 1) // DAY}:
            seconds[day] += run.seconds
    return seconds


def refuse_overspending(ledger: Ledger, campaign: str, new_runs: list[Run]) -> None:
    """Refuse replacements that take a day past the budget that the campaign was last applied with."""
    new = {run.run_id: run for run in new_runs if is_same_name(run.campaign, campaign)}
    if not (budget := max((run.daily_budget or 0 for run in new.values()), default=0)):
        return
    own = [run for run in ledger.runs() if is_same_name(run.campaign, campaign) and run.run_id not in new]
    replaced = {run.replaces for run in new.values()}
    others = [run for run in own if run.state == "booked" and run.run_id not in replaced]
    before = _seconds_by_day([*others, *(run for run in own if run.run_id in replaced)])
    for day, seconds in sorted(_seconds_by_day([*others, *new.values()]).items()):
        if seconds > max(budget, before[day]):
            raise InputError(
                f"This would give the campaign {campaign} {seconds:,} s on {iso(day * DAY)[:10]}, and its"
                f" `daily_budget` is {budget:,} s. Nothing was sent or booked.",
                "Cancel some of that day's runs first, or raise the budget and apply it. Or put the version"
                " that you want in the job's folder: `upmass apply` then chooses the runs that fit.",
            )
