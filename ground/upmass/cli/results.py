"""The commands that follow a run and read what it sent down."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer
from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.exits import redacted, unexpected
from upmass.cli.options import Flags, flag, keywords, takes
from upmass.cli.output import TERMINAL, console, note, print_json, say, show
from upmass.core.text import escaped

if TYPE_CHECKING:
    from upmass import History, Report, Waited

_REPORTS: tuple[Literal["html", "csv", "geojson", "junit"], ...] = ("html", "csv", "geojson", "junit")
_SETTING_FLAGS = ("api-url", "downlink", "home")

FOR_CI = [
    options.switch(
        "--strict", "Exit 1 for a pass with gaps, such as a skipped step or an output that is not down."
    ),
    flag("--junit", Path, "FILE", "Also write the verdict as JUnit XML."),
]


def report_keywords(flags: Flags) -> dict[str, Any]:
    """The library's keyword arguments for a command that ends in a report."""
    return keywords({name: flags[name] for name in flags.keys() - {"strict", "junit"}}) | {
        "progress": TERMINAL
    }


def check_report_files(flags: Flags) -> None:
    """Refuse an unusable report file at the start, rather than after a long rehearsal or wait."""
    from upmass.results import check_report_file

    files = {kind: file for kind in _REPORTS if (file := flags.get(kind))}
    if len(set(map(os.path.realpath, files.values()))) < len(files):
        flag_names = ", ".join(f"--{kind}" for kind in files)
        raise upmass.InputError(f"Two of {flag_names} name one file.", "Give each its own file.")
    for kind, file in files.items():
        check_report_file(file, kind)


@contextmanager
def errors_in_junit(flags: Flags) -> Iterator[None]:
    """Write the JUnit file even when there is no report, so that CI shows why, and not an earlier file."""
    try:
        check_report_files(flags)
        yield
    except (typer.Exit, typer.Abort):
        raise
    except Exception as error:
        if flags["junit"]:
            known = error if isinstance(error, upmass.UpmassError) else unexpected(error)
            said = upmass.UpmassError(redacted(known.message), redacted(known.hint))
            # The first error is the one to report.
            with suppress(upmass.InputError):
                upmass.write_junit([], flags["junit"], errors={"upmass": said}, progress=TERMINAL)
        raise


def save_report(report: "Report | History", flags: Flags) -> None:
    TERMINAL.stop()
    if flags["html"]:
        upmass.write_html(report, flags["html"], progress=TERMINAL)
    if flags["csv"]:
        upmass.write_csv(report, flags["csv"], progress=TERMINAL)


def finish_with(report: "Report", flags: Flags) -> NoReturn:
    """Write and print a report as the flags ask, and exit with its verdict."""
    from upmass.cli.report import show_report

    if flags.get("junit"):
        upmass.write_junit(report, flags["junit"], strict=flags["strict"], progress=TERMINAL)
    save_report(report, flags)
    if flags["json"]:
        print_json(report)
    else:
        show_report(report, console(), flags["verbose"])
    raise typer.Exit(0 if report.passed(flags.get("strict", False)) else 1)


@takes(
    options.switch("--all", "List every run that has ended too, not only the latest."),
    *options.SELECTION,
    *[options.API_URL, options.DOWNLINK, options.HOME],
)
def status(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="One run, in full. Default: a line for each.")
    ] = None,
    **flags: Any,
) -> None:
    """Show where each run stands, and what is expected next."""
    from upmass.cli.status import show_run, show_runs

    everything = flags.pop("all")
    if everything and run:
        raise upmass.InputError("Name one run, or give --all, but not both.")
    found = upmass.status(run, progress=TERMINAL, **keywords(flags))
    if flags["json"] or not found.runs:
        is_chosen = flags["job"] or flags["campaign"]
        show(flags, found, "No runs match." if is_chosen else "No runs yet. `deploy SAT_ID` books one.")
    elif run:
        show_run(found.runs[0])
    else:
        show_runs(found.runs, everything)


@takes(
    options.switch("--all", "Every open run, and each unacknowledged run of the last 7 days. For CI."),
    flag("--timeout", str, "TIME", "Give up after this long: 600 or 30h."),
    *[*FOR_CI, *options.REPORT, options.API_URL, options.DOWNLINK, options.HOME],
)
def wait(
    run: Annotated[
        list[str] | None, Argument(metavar="RUN...", help="Run ids, or their last 8 characters.")
    ] = None,
    **flags: Any,
) -> None:
    """Wait for runs' results, print their reports, and exit with their verdict."""
    everything = flags.pop("all")
    with errors_in_junit(flags):
        if everything == bool(run):
            problem = "Name runs or give --all, but not both." if run else "No run is named."
            raise upmass.InputError(
                problem, "Type `upmass wait RUN` with an id from `upmass status`, or `upmass wait --all`."
            )
        if run and len(run) == 1:
            finish_with(upmass.wait(run[0], **report_keywords(flags)), flags)
        if flags["html"] or flags["csv"]:
            raise upmass.InputError(
                "--html and --csv write one run's report.", "For several runs, give them to `upmass history`."
            )
        if flags["junit"]:
            # Writing it now finds an unwritable file early, and leaves no stale verdict if we are killed.
            unfinished = upmass.NoResultError("The wait did not finish.")
            upmass.write_junit([], flags["junit"], errors={"upmass": unfinished}, progress=TERMINAL)
        waited = upmass.wait_all(run or None, **report_keywords(flags))
        _show_several(waited, flags)
    unpassed = [report.run_id for report in waited.reports if not report.passed(flags["strict"])]
    alarms = list(dict.fromkeys([*waited.alarms, *filter(None, unpassed)]))
    if everything and alarms:
        _ask_to_acknowledge(alarms, flags)
    # A bad verdict outranks no result.
    raise typer.Exit(1 if alarms or unpassed else upmass.NoResultError.exit_status if waited.no_result else 0)


def _ask_to_acknowledge(run_ids: list[str], flags: Flags) -> None:
    typed = [f"--{name}={value}" for name in _SETTING_FLAGS if (value := flags[name.replace("-", "_")])]
    what = "failed, passed with gaps" if flags["strict"] else "failed"
    count, them = ("1 run", "it") if len(run_ids) == 1 else (f"{len(run_ids):,} runs", "them")
    note(f"\n{count} {what} or gave no result in the last 7 days. When you have dealt with {them}:", "red")
    note(f"  {shlex.join(['upmass', 'acknowledge', *run_ids, *typed])}", "")


def _show_several(waited: "Waited", flags: Flags) -> None:
    """Print a line for each run, and then the whole report of each that did not pass."""
    from upmass.cli.report import headline, show_report

    TERMINAL.stop()
    errors = {each.run_id: upmass.NoResultError(each.message, each.hint) for each in waited.no_result}
    if flags["junit"]:
        upmass.write_junit(
            waited.reports, flags["junit"], strict=flags["strict"], errors=errors, progress=TERMINAL
        )
    unpassed = [report for report in waited.reports if not report.passed(flags["strict"])]
    if flags["json"]:
        print_json(waited)
    else:
        for report in waited.reports:
            console().print(headline(report), soft_wrap=True)
        for run_id, error in errors.items():
            say(f"NO RESULT  {run_id}. {error.message}", "yellow")
        if waited.acknowledged:
            say(f"Acknowledged, and so left out: {', '.join(waited.acknowledged)}.", "dim")
        elif not (waited.reports or errors):
            say("No run is open, or ended in the last 7 days. `upmass history` has the earlier ones.")
        for report in unpassed:
            say()
            show_report(report, console(), flags["verbose"])


@takes(options.API_URL, options.DOWNLINK, options.HOME)
def acknowledge(
    run: Annotated[list[str], Argument(metavar="RUN...", help="Run ids, or their last 8 characters.")],
    **flags: Any,
) -> None:
    """Stop failed or overdue runs from failing `wait --all`."""
    done = upmass.acknowledge(run, progress=TERMINAL, **keywords(flags))
    where = "for all who share the store" if done.shared else "on this machine alone, as no store is set"
    show(flags, done, f"Acknowledged {', '.join(done.run_ids)}, {where}.")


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
    """Mirror a satellite's downlink folder from S3, and join what was fetched."""
    pulled = upmass.pull(satellite, out, since, run, progress=TERMINAL, **keywords(flags))
    new = f"{len(pulled.downloaded):,} files ({pulled.downloaded_bytes:,} bytes)"
    said = [f"Downloaded {new} to {out}; {len(pulled.already_had):,} were there already."]
    said += (f"Joined and verified {file}" for file in pulled.joined[-20:])
    said += [f"and {len(pulled.joined) - 20:,} more."] if len(pulled.joined) > 20 else []
    show(flags, pulled, "\n".join(said))
    for file in sorted(pulled.unjoined, key=lambda file: not file.damaged)[:20]:
        note(str(file))
    if len(pulled.unjoined) > 20:
        note(f"{len(pulled.unjoined) - 20:,} more are not joined. --json lists them.")
    if any(file.damaged for file in pulled.unjoined):
        raise typer.Exit(1)
