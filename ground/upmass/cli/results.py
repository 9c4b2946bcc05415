"""The commands that follow a run and read what it sent down."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.options import Flags, flag, keywords, takes
from upmass.cli.output import TERMINAL, console, note, print_json, redacted, say, show
from upmass.core.text import escaped

if TYPE_CHECKING:
    from upmass import Report


FOR_CI = [
    options.switch(
        "--strict", "Exit 1 for a pass with a step skipped, or an output missing, held or not yet down."
    ),
    flag("--junit", Path, "FILE", "Also write the verdict as JUnit XML."),
]


def report_keywords(flags: Flags) -> dict[str, Any]:
    """The library's keyword arguments for a command that ends in a report."""
    return keywords({name: flags[name] for name in flags.keys() - {"strict", "junit"}}) | {
        "progress": TERMINAL
    }


@contextmanager
def errors_in_junit(flags: Flags) -> Iterator[None]:
    """Write the JUnit file even when there is no report, so that CI shows why, and not an earlier file."""
    try:
        yield
    except upmass.UpmassError as error:
        if flags["junit"]:
            said = upmass.UpmassError(redacted(error.message), redacted(error.hint))
            upmass.write_junit([], flags["junit"], errors={"upmass": said})
        raise


def save_report(report: "Report", flags: Flags) -> None:
    TERMINAL.stop()
    if flags.get("junit"):
        upmass.write_junit(report, flags["junit"], strict=flags["strict"])
    if flags["html"]:
        upmass.write_html(report, flags["html"])
    if flags["csv"]:
        upmass.write_csv(report, flags["csv"])


def finish_with(report: "Report", flags: Flags) -> NoReturn:
    """Write and print a report as the flags ask, and exit with its verdict."""
    from upmass.cli.report import show_report

    save_report(report, flags)
    if flags["json"]:
        print_json(report)
    else:
        show_report(report, console())
    raise typer.Exit(0 if report.passed(flags.get("strict", False)) else 1)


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
    *[*FOR_CI, *options.REPORT, options.API_URL, options.DOWNLINK, options.HOME],
)
def wait(run: options.RunId, **flags: Any) -> None:
    """Wait for a run's result, print its report, and exit with its verdict."""
    with errors_in_junit(flags):
        report = upmass.wait(run, **report_keywords(flags))
    finish_with(report, flags)


@takes(
    flag("--run", str, "RUN", "Which run, in a folder with several."),
    *[*FOR_CI, *options.REPORT, options.DOWNLINK, options.HOME],
)
def review(
    run_or_path: Annotated[
        str, Argument(metavar="RUN_OR_PATH", help="A run id, a folder with a run's files, or any log file.")
    ],
    **flags: Any,
) -> None:
    """Show a run's verdict, its figures, and why it failed if it did."""
    with errors_in_junit(flags):
        report = upmass.review(run_or_path, flags.pop("run"), **report_keywords(flags))
    finish_with(report, flags)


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
