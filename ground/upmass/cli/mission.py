"""The commands that look at a mission as a whole: its runs side by side, and the files on board."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, confirm

import upmass
from upmass.cli import options
from upmass.cli.flying import booking_keywords
from upmass.cli.options import flag, keywords, takes
from upmass.cli.output import TERMINAL, console, print_json, say, table
from upmass.cli.results import check_report_files, save_report
from upmass.core.text import clipped, one_line

_MAX_FIGURES = 4
_MAX_FAILURES = 5
_OFTEN_THE_SAME = ("satellite", "release", "parameters", "place")
_LEAST_NEEDED = ("<capture", ">bytes up", ">bytes down", "<release", "<parameters")


@takes(
    *options.SELECTION,
    flag("--satellite", str, "SAT_ID", "Only this satellite's runs."),
    flag("--verdict", str, "VERDICT", "Only pass, fail, incomplete, unknown or none; several with commas."),
    flag("--since", str, "TIME", "Only windows since a time, a UTC date, or 7d ago."),
    flag("--until", str, "TIME", "Only windows up to a time, or to the end of a UTC date."),
    flag("--html", Path, "FILE", "Also write a page with a map and charts, and each run's report beside it."),
    flag("--csv", Path, "FILE", "Also write the table as CSV, with every figure."),
    flag("--geojson", Path, "FILE", "Also write it as GeoJSON, with a point for each run."),
    *[options.API_URL, options.DOWNLINK, options.HOME],
)
def history(**flags: Any) -> None:
    """Show runs by place, with their figures. Failures come first."""
    from upmass.results import formatting, tabulate_history

    check_report_files(flags)
    found = upmass.history(reports=bool(flags["html"]), progress=TERMINAL, **keywords(flags))
    save_report(found, flags)
    if flags["geojson"]:
        upmass.write_geojson(found, flags["geojson"], progress=TERMINAL)
    if flags["json"]:
        print_json(found)
    elif not found.runs:
        say("No runs match.")
    else:
        say(formatting.history_subject(found), "bold")
        say(f"{formatting.totals(found.totals)}\n")
        columns, groups = tabulate_history(found, _MAX_FIGURES)
        _show_history(columns, [cells for group in groups for _, cells in group])
        _show_failures(found.failures)


def _show_failures(failures: "list[upmass.HistoryRun]") -> None:
    if failures:
        say("\nNeeds attention", "bold")
    for run in failures[:_MAX_FAILURES]:
        why = run.cause or ("Its result is overdue." if run.stage == "overdue" else "It did not pass.")
        say(f"  - {run.run_id}: {clipped(one_line(why), 300)}", "yellow")
    if len(failures) > _MAX_FAILURES:
        say(f"  and {len(failures) - _MAX_FAILURES:,} more: --html and --json have every cause.", "dim")


def _show_history(columns: list[str], rows: list[list[str]]) -> None:
    """Print the table. If it is too wide, move constant columns above it, then drop the least useful."""
    cells = dict(enumerate(zip(columns, *rows, strict=True)))

    def is_too_wide() -> bool:
        # A heading may fold between its words.
        widths = [max(map(len, [*column[0].split(), *column[1:]])) for column in cells.values()]
        return sum(widths) + 2 * len(widths) - 2 > console().width

    if is_too_wide():
        same = [
            at for at, each in cells.items() if each[0][1:] in _OFTEN_THE_SAME and len(set(each[1:])) == 1
        ]
        if same:
            say("; ".join(f"{columns[at][1:]} {cells.pop(at)[1]}" for at in same))
    left_out = []
    for heading in _LEAST_NEEDED:
        if heading in columns and columns.index(heading) in cells and is_too_wide():
            left_out.append(cells.pop(columns.index(heading))[0][1:])
    table([columns[at].removeprefix("<") for at in cells], [[row[at] for at in cells] for row in rows])
    if left_out:
        say(f"No room here for: {', '.join(left_out)}. --html, --csv and --json have them.", "dim")


@takes(options.DOWNLINK, options.HOME)
def files(satellite: options.SatelliteId, **flags: Any) -> None:
    """Show the free space, held outputs and captures on board, by the latest result."""
    from upmass.core.times import utc
    from upmass.results import formatting

    found = upmass.files(satellite, progress=TERMINAL, **keywords(flags))
    if flags["json"]:
        print_json(found)
        return
    say(f"{found.satellite_id}, as the run {found.run_id} left it at {utc(found.time)}", "bold")
    say(formatting.disk(found))
    for heading, folder in (("held, newest first", found.held), ("captures, newest first", found.captures)):
        if folder and folder.files:
            say()
            table([heading, ">bytes"], [(file.path, f"{file.bytes:,}") for file in folder.files])
            if older := folder.count - len(folder.files):
                say(f"and {older:,} older ones, which the run's result does not list")
    if found.dropped:
        say()
        table(["dropped by that run", ">bytes"], [(file.path, f"{file.bytes:,}") for file in found.dropped])
    if found.held.count or (found.captures and found.captures.count):
        say(f"\n`upmass fetch {found.satellite_id} PATH...` brings files down.")


@takes(
    flag("--cap", str, "SIZE", "The most that one window brings down.", "20MB"),
    *[options.START, options.DURATION],
    options.switch("--again", "Book every part, even those that are booked or have flown."),
    *options.BOOKING,
)
def fetch(
    satellite: options.SatelliteId,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Files, folders or quoted patterns on board.")
    ],
    **flags: Any,
) -> None:
    """Book the windows that bring files down from the board."""
    call = booking_keywords(flags)
    call["confirm"] = call["confirm"] and _confirm_fetch
    booked = upmass.fetch(satellite, paths, **call)
    if booked.runs and not (flags["json"] or flags["dry_run"]):
        say(f"Then `upmass pull {booked.runs[0].satellite_id}` joins and verifies the files.")


def _confirm_fetch(plan: "upmass.Deployment") -> bool:
    """Ask before booking. The plan shows only the next part's window, so its notes give the total cost."""
    from upmass.core.times import utc

    for text in [*plan.notes, *(f"The next window is at {utc(run.start)}." for run in plan.runs)]:
        TERMINAL.note(text)
    return confirm("Windows are paid for. Go ahead?", err=True)
