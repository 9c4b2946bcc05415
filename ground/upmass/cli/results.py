"""The commands that follow a run and read what it sent down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.output import TERMINAL, console, note, print_json, say
from upmass.core.text import escaped

if TYPE_CHECKING:
    from upmass import Report


def finish_with(report: "Report", json: bool, html: Path | None, csv: Path | None) -> NoReturn:
    from upmass.cli.report import show_report

    TERMINAL.stop()
    if html:
        upmass.write_html(report, html)
    if csv:
        upmass.write_csv(report, csv)
    if json:
        print_json(report)
    else:
        show_report(report, console())
    raise typer.Exit(0 if report.verdict == "pass" else 1)


def status(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Default: every run.")] = None,
    json: options.Json = False,
    api_url: options.ApiUrl = None,
    downlink: options.Bucket = None,
    home: options.Home = None,
) -> None:
    """Where each run stands, and what is expected next."""
    from upmass.core.times import utc

    found = upmass.status(
        run, settings=options.settings(api_url=api_url, downlink=downlink, home=home), progress=TERMINAL
    )
    if json:
        print_json(found)
    elif not found.runs:
        say("No runs yet. `deploy SAT_ID` books one.")
    for each in found.runs:
        if not json:
            verdict = f", {each.verdict}" if each.verdict else ""
            say(f"{each.run_id} on {each.satellite_id}: {each.stage}{verdict}", "bold")
        if not json and each.stage != "cancelled":
            if each.capture:
                say(f"  capture  {utc(each.capture.start)}")
            say(f"  window   {utc(each.start)}, {each.duration} s")
            say(f"  next     {each.next} {utc(each.next_at) if each.next_at else ''}".rstrip())
        for warning in each.warnings:
            note(f"  {warning}")


def wait(
    run: options.RunId,
    timeout: Annotated[str | None, Option(metavar="TIME", help="Give up after this, as 600 or 30h.")] = None,
    json: options.Json = False,
    html: options.Html = None,
    csv: options.Csv = None,
    api_url: options.ApiUrl = None,
    downlink: options.Bucket = None,
    home: options.Home = None,
) -> None:
    """Wait for a run's result, print its report, and exit with its verdict."""
    settings = options.settings(api_url=api_url, downlink=downlink, home=home)
    finish_with(upmass.wait(run, timeout, settings=settings, progress=TERMINAL), json, html, csv)


def review(
    run_or_path: Annotated[str, Argument(help="A run id, a folder with a run's files, or any log file.")],
    run: Annotated[str | None, Option(metavar="RUN", help="Which run, in a folder with several.")] = None,
    json: options.Json = False,
    html: options.Html = None,
    csv: options.Csv = None,
    downlink: options.Bucket = None,
    home: options.Home = None,
) -> None:
    """The verdict, the figures and the causes."""
    settings = options.settings(downlink=downlink, home=home)
    finish_with(upmass.review(run_or_path, run, settings=settings, progress=TERMINAL), json, html, csv)


def logs(
    run: options.RunId, json: options.Json = False, downlink: options.Bucket = None, home: options.Home = None
) -> None:
    """Print one run's log."""
    text = upmass.logs(run, settings=options.settings(downlink=downlink, home=home), progress=TERMINAL)
    if json:
        print_json({"log": text})
    else:
        print(escaped(text), end="")


def pull(
    satellite: options.SatelliteId,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to bring up to date.")] = Path("downlink"),
    since: Annotated[
        str | None, Option(metavar="TIME", help="Only files delivered since a time, a UTC date, or 2d ago.")
    ] = None,
    run: Annotated[str | None, Option(metavar="RUN", help="Only this run's files.")] = None,
    json: options.Json = False,
    downlink: options.Bucket = None,
    home: options.Home = None,
) -> None:
    """Mirror a satellite's downlink folder from S3."""
    settings = options.settings(downlink=downlink, home=home)
    pulled = upmass.pull(satellite, out, since, run, settings=settings, progress=TERMINAL)
    if json:
        print_json(pulled)
    else:
        say(
            f"Downloaded {len(pulled.downloaded):,} files ({pulled.downloaded_bytes:,} bytes) to {out};"
            f" {len(pulled.already_had):,} were there already."
        )
