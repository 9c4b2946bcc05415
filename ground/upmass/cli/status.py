"""Where runs stand, in the terminal: one run in full, or a line for each."""

from upmass.cli.output import note, say, table
from upmass.core.times import utc
from upmass.operations import RunStatus
from upmass.results import formatting, place_labels

# Every open run gets a row. Runs that have ended are added until there are this many rows.
SCREEN_ROWS = 16
MAX_WARNINGS = 4
MAX_GAPS = 8
# However many runs are open, this many rows are kept for those that have ended.
_RECENT = 5
_ENDED = ("result down", "cancelled", "overdue")


def show_run(run: RunStatus) -> None:
    say(f"{run.run_id} on {run.satellite_id}: {_stage(run)}", "bold")
    if run.stage != "cancelled":
        if run.target:
            (label,) = place_labels([(run.place, run.target)]).values()
            say(f"  place    {label}")
        if run.capture:
            say(f"  capture  {utc(run.capture.start)}")
        say(f"  window   {utc(run.start)}, {run.duration} s")
        for gap in run.gaps[:MAX_GAPS]:
            say(f"  gap      {gap}")
        if run.gaps[MAX_GAPS:]:
            say(f"           and {len(run.gaps) - MAX_GAPS:,} more, which --json lists")
        say(f"  next     {run.next} {utc(run.next_at) if run.next_at else ''}".rstrip())
    elif run.next != "nothing":
        say(f"  {run.next}")
    for warning in run.warnings:
        note(f"  {warning}")


def show_runs(runs: list[RunStatus], everything: bool) -> None:
    """Open runs come first, soonest first; then those that have ended, latest first, the cancelled last."""
    opened = [run for run in runs if run.stage not in _ENDED]
    ended = sorted(
        (run for run in reversed(runs) if run.stage in _ENDED), key=lambda r: r.stage == "cancelled"
    )
    shown = opened + (ended if everything else ended[: max(SCREEN_ROWS - len(opened), _RECENT)])
    _show_table(shown)
    if hidden := len(runs) - len(shown):
        say(f"and {hidden:,} more that have ended: --all lists every run.", "dim")
    if upcoming := next((run for run in opened if run.next_at), None):
        say(f"Next, for {upcoming.run_id}: {upcoming.next} {utc(upcoming.next_at or 0)}.")
    # A run that has no row may still have a warning that must be read. So may a stage that needs action.
    warnings = [f"{run.run_id}: {text}" for run in opened + ended for text in run.warnings]
    warnings += (f"{run.run_id}: {run.next}." for run in shown if _needs_action(run))
    for warning in warnings if everything else warnings[:MAX_WARNINGS]:
        note(warning)
    if not everything and len(warnings) > MAX_WARNINGS:
        note(f"and {len(warnings) - MAX_WARNINGS:,} more warnings: --all has them.")


def _show_table(runs: list[RunStatus]) -> None:
    labels = place_labels((run.place, run.target) for run in runs if run.target)
    columns = ["run", "satellite", "window (UTC)", "stage", "place"][: None if labels else -1]
    rows = [
        [run.run_id, run.satellite_id, formatting.minute(run.start), _stage(run), place][: len(columns)]
        for run in runs
        for place in [labels[run.place, run.target] if run.target else ""]
    ]
    table(columns, rows)


def _needs_action(run: RunStatus) -> bool:
    return run.next_at is None and run.stage not in ("result down", "cancelled")


def _stage(run: RunStatus) -> str:
    return f"{run.stage}, {formatting.with_gaps(run.verdict, run.gaps)}" if run.verdict else run.stage
