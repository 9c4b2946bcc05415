"""The commands that follow a run and read what it sent down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.options import Flags, flag, keywords, takes
from upmass.cli.output import TERMINAL, console, note, print_json, say, show
from upmass.core.text import escaped

if TYPE_CHECKING:
    from upmass import Report


def finish_with(report: "Report", flags: Flags) -> NoReturn:
    """Write and print a report as the flags ask, and exit with its verdict."""
    from upmass.cli.report import show_report

    TERMINAL.stop()
    if flags["html"]:
        upmass.write_html(report, flags["html"])
    if flags["csv"]:
        upmass.write_csv(report, flags["csv"])
    if flags["json"]:
        print_json(report)
    else:
        show_report(report, console())
    raise typer.Exit(0 if report.verdict == "pass" else 1)


@takes(options.API_URL, options.DOWNLINK, options.HOME)
def status(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Default: every run.")] = None, **flags: Any
) -> None:
    """Show where each run stands, and what is expected next."""
    from upmass.core.times import utc

    found = upmass.status(run, progress=TERMINAL, **keywords(flags))
    json = flags["json"]
    if json or not found.runs:
        show(flags, found, "No runs yet. `deploy SAT_ID` books one.")
    for each in found.runs:
        if not json:
            verdict = f", {each.verdict}" if each.verdict else ""
            say(f"{each.run_id} on {each.satellite_id}: {each.stage}{verdict}", "bold")
        if not json and each.stage == "cancelled" and each.next != "nothing":
            say(f"  {each.next}")
        elif not json and each.stage != "cancelled":
            if each.capture:
                say(f"  capture  {utc(each.capture.start)}")
            say(f"  window   {utc(each.start)}, {each.duration} s")
            say(f"  next     {each.next} {utc(each.next_at) if each.next_at else ''}".rstrip())
        for warning in each.warnings:
            note(f"  {warning}")


@takes(
    flag("--timeout", str, "TIME", "Give up after this long: 600 or 30h."),
    *[*options.REPORT, options.API_URL, options.DOWNLINK, options.HOME],
)
def wait(run: options.RunId, **flags: Any) -> None:
    """Wait for a run's result, print its report, and exit with its verdict."""
    finish_with(upmass.wait(run, progress=TERMINAL, **keywords(flags)), flags)


@takes(
    flag("--run", str, "RUN", "Which run, in a folder with several."),
    *[*options.REPORT, options.DOWNLINK, options.HOME],
)
def review(
    run_or_path: Annotated[
        str, Argument(metavar="RUN_OR_PATH", help="A run id, a folder with a run's files, or any log file.")
    ],
    **flags: Any,
) -> None:
    """Show a run's verdict, its figures, and why it failed if it did."""
    finish_with(upmass.review(run_or_path, flags.pop("run"), progress=TERMINAL, **keywords(flags)), flags)


@takes(options.DOWNLINK, options.HOME)
def logs(run: options.RunId, **flags: Any) -> None:
    """Print one run's log."""
    text = upmass.logs(run, progress=TERMINAL, **keywords(flags))
    if flags["json"]:
        print_json({"log": text})
    else:
        print(escaped(text), end="")


@takes(options.DOWNLINK, options.HOME)
def pull(
    satellite: options.SatelliteId,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to bring up to date.")] = Path("downlink"),
    since: Annotated[
        str | None, Option(metavar="TIME", help="Only files delivered since a time, a UTC date, or 2d ago.")
    ] = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help="Only this run's files.")] = None,
    **flags: Any,
) -> None:
    """Mirror a satellite's downlink folder from S3."""
    pulled = upmass.pull(satellite, out, since, run, progress=TERMINAL, **keywords(flags))
    new = f"{len(pulled.downloaded):,} files ({pulled.downloaded_bytes:,} bytes)"
    show(flags, pulled, f"Downloaded {new} to {out}; {len(pulled.already_had):,} were there already.")
