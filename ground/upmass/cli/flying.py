"""The commands that book and cancel a job's windows."""

import os
import re
import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.options import Flags, keywords, takes
from upmass.cli.output import TERMINAL, note, print_json, say, show, table

if TYPE_CHECKING:
    from upmass import Deployment, FileSent

_SATELLITES = re.compile(r"all|(FM\d+,?)+", re.IGNORECASE)
_RUNS_IN_FULL = 4
_RUNTIME = ("upmass_onboard/", "(loader)", "(capture)", "(inputs/marker)")

Words = Annotated[
    list[str],
    Argument(
        metavar="[TOKEN] SAT_ID",
        help="The token (else UPMASS_TOKEN), then a satellite, a comma-separated list, or `all`.",
    ),
]


@takes(*options.DEPLOY, *options.BOOKING, options.VERSION)
def deploy(words: Words, **flags: Any) -> None:
    """Check, build and upload a job, and book its window."""
    flags["token"], satellites = _token_and_satellites(words)
    upmass.deploy(satellites, **booking_keywords(flags))


@takes(options.START, options.AGAIN, options.DESPITE_REHEARSAL, *options.BOOKING)
def probe(words: Words, **flags: Any) -> None:
    """Book a first window that reports what the board really has."""
    flags["token"], satellites = _token_and_satellites(words)
    upmass.probe(satellites, **booking_keywords(flags))


@takes(
    options.flag("--to", str, "RUN", "Book that run's release. Default: the release before the last."),
    options.flag("--campaign", str, "NAME", "Give that campaign's booked windows the release."),
    options.flag("--job", str, "NAME", "The job to roll back. Default: the one deployed last."),
    *[options.START, options.DURATION, options.SET, options.AGAIN, options.REPLACE, options.RESEND],
    *options.POINTING,
    options.flag("--min-elevation", float, "DEGREES", "The lowest pass that counts. Default: the run's."),
    *[*options.PASS_SEARCH[1:], options.DESPITE_REHEARSAL, *options.BOOKING],
)
def rollback(
    satellite: Annotated[
        str | None,
        Argument(metavar="[SAT_ID]", help="With --campaign or --job, the default is all of theirs."),
    ] = None,
    **flags: Any,
) -> None:
    """Book an earlier release of a job, with nothing uplinked."""
    upmass.rollback(satellite, **booking_keywords(flags))


@takes(options.START, *options.BOOKING)
def move(run: options.RunId, **flags: Any) -> None:
    """Book a run in another slot, then cancel its old one."""
    upmass.move(run, **booking_keywords(flags))


@takes(
    options.flag("--campaign", str, "NAME", "Every run ahead in that campaign."),
    options.flag("--job", str, "NAME", "Every run ahead of that job, in a campaign or not."),
    options.switch("--yes -y", "With --campaign or --job, do not ask first."),
    *[options.API_URL, options.HOME],
)
def cancel(
    run: Annotated[
        str | None,
        Argument(metavar="[RUN]", help="A run id, or its last 8 characters. With --window, a satellite."),
    ] = None,
    window: Annotated[
        str | None, Option(metavar="ID", help="A window from `upmass book`, by its id.")
    ] = None,
    **flags: Any,
) -> None:
    """Take a run's windows off the schedule, or those of a job or a campaign."""

    def confirm(run_ids: list[str]) -> bool:
        note(", ".join(run_ids), "")
        return typer.confirm(f"Cancel these {len(run_ids)} runs?", err=True)

    call = keywords(flags)
    if not window:
        done = upmass.cancel(run, confirm=confirm if asks_first(flags) else None, progress=TERMINAL, **call)
    elif run and not (flags["campaign"] or flags["job"]):
        done = upmass.cancel_window(run, window, progress=TERMINAL, settings=call["settings"])
    else:
        raise upmass.InputError(
            "--window takes a satellite, and no job or campaign.", "Type `cancel --window ID FM1`."
        )
    for warning in done.warnings:
        note(warning)
    names = done.run_ids or [f"Window {window}"] * bool(window)
    lines = [f"{name}: cancellation pending." if done.pending else f"{name} is cancelled." for name in names]
    show(flags, done, "\n".join(lines) or "No such run is ahead, so there is nothing to cancel.")


def asks_first(flags: Flags) -> bool:
    return not (flags["yes"] or flags.get("dry_run")) and sys.stdin.isatty() and sys.stderr.isatty()


def _token_and_satellites(words: list[str]) -> tuple[str | None, str]:
    # "FM1, FM2" and an unquoted "Bearer TOKEN" each arrive as two words.
    words = [word for word in words if word.lower() != "bearer"]
    while len(words) > 1 and words[-2].endswith(","):
        words[-2:] = [words[-2] + words[-1]]
    if not 1 <= len(words) <= 2:
        raise upmass.InputError(
            "Expected a token and a satellite, or a satellite alone.",
            "Join several satellites with commas, and name a job with --job.",
        )
    # A job's folder or script is no token or satellite, and must not be sent to the service as one.
    if job := next(filter(_is_job, words), None):
        raise upmass.InputError(
            f"{job} is a job, not a satellite or a token. Nothing was sent.",
            f"Name it with --job: `deploy SAT_ID --job {shlex.quote(job)}`.",
        )
    if len(words) == 2 and _SATELLITES.fullmatch(words[0]):
        raise upmass.InputError(
            f"{words[0]} is where the token goes, and reads as a satellite. Nothing was sent.",
            "The satellite comes last. Join several with commas, and name a job with --job.",
        )
    return words[0] if len(words) == 2 else None, words[-1]


def _is_job(word: str) -> bool:
    """A folder that is named after a satellite, such as one from `pull`, does not count."""
    if os.path.isdir(word):
        return os.path.isfile(os.path.join(word, "upmass.toml")) and not _SATELLITES.fullmatch(word)
    return os.path.isfile(word) and word.endswith((".toml", ".py", ".sh"))


def booking_keywords(flags: Flags) -> dict[str, Any]:
    """Return the keyword arguments of a call that books, so that it asks first and prints its outcome."""
    asks = asks_first(flags)

    def confirm(plan: "Deployment") -> bool:
        _show_runs(plan, stderr=True)
        _show_uplinks(plan, stderr=True)
        for text in [*plan.notes, *(f"{each.satellite_id}: {each.message}" for each in plan.failures)]:
            TERMINAL.note(text)
        note(f"These windows take {plan.window_seconds:,} s in all.", "bold")
        return typer.confirm("Windows are paid for. Go ahead?", err=True)

    def announce(deployment: "Deployment") -> None:
        TERMINAL.stop()
        for text in deployment.notes:
            TERMINAL.note(text)
        if flags["json"]:
            print_json(deployment)
            return
        _show_runs(deployment)
        if not asks:
            _show_uplinks(deployment)
        if flags["dry_run"]:
            say("\nA dry run: nothing was sent or booked.")
        elif deployment.runs:
            if flags.get("until") and not deployment.window_seconds:
                say("\nThere is nothing new to book.")
            elif all(run.state == "already booked" for run in deployment.runs):
                say("\nThis was already booked. --again books another window.")
            run_id = deployment.runs[0].run_id
            say(f"\nNext: `upmass status`, or `upmass wait {run_id}` for the report.")
        sys.stdout.flush()

    return keywords(flags) | {
        "confirm": confirm if asks else None,
        "announce": announce,
        "progress": TERMINAL,
    }


def _show_uplinks(deployment: "Deployment", stderr: bool = False) -> None:
    from upmass.core.times import span

    shown = []
    for uplink in deployment.uplinks:
        summary = f"{uplink.bytes:,} bytes to upload" if uplink.bytes else "nothing new to upload"
        if uplink.bytes and uplink.queued_bytes:
            summary += f", behind about {uplink.queued_bytes:,} already queued"
        if uplink.seconds:
            summary += f". The job should be on board in about {span(uplink.seconds)}"
        (note if stderr else say)(f"\n{uplink.satellite_id}: {summary}.", "bold")
        # Several satellites usually get the same files, which are listed once.
        if uplink.bytes and uplink.files not in shown:
            shown.append(uplink.files)
            table(["file", ">bytes", "sent as", ">bytes sent"], _file_rows(uplink.files), stderr=stderr)


def _file_rows(files: "list[FileSent]") -> list[tuple[str, ...]]:
    """Return a row for each of the job's files that is sent, one for our runtime, and one for the rest."""
    ours = [file for file in files if file.sent and file.path.startswith(_RUNTIME)]
    rows = [(f.path, f.size, f.encoding, f.sent) for f in files if f.sent and f not in ours]
    if ours:
        how = ", ".join(sorted({file.encoding for file in ours}))
        rows.append(("upmass's runtime", sum(f.size for f in ours), how, sum(f.sent for f in ours)))
    for state in dict.fromkeys(file.encoding for file in files if not file.sent):
        alike = [file for file in files if not file.sent and file.encoding == state]
        label = alike[0].path if len(alike) == 1 else f"{len(alike)} files"
        how = f"already {state}" if state in ("queued", "on board") else state
        rows.append((label, sum(file.size for file in alike), how, 0))
    return [(path, f"{size:,}", how, f"{sent:,}") for path, size, how, sent in rows]


def _show_runs(deployment: "Deployment", stderr: bool = False) -> None:
    from upmass.core.times import utc

    runs = deployment.runs + deployment.cancelled
    if len(runs) > _RUNS_IN_FULL:
        # With one place or none, a column for it would say nothing.
        several = len({run.target for run in runs}) > 1
        rows = [
            (
                run.run_id,
                run.satellite_id,
                *[run.place_name or run.target or ""] * several,
                utc(run.start),
                f"{run.capture.duration} + {run.duration}" if run.capture else str(run.duration),
                run.state + (f", replaces {run.replaces[-8:]}" if run.replaces else ""),
            )
            for run in runs
        ]
        table(["run", "satellite", *["over"] * several, "window", ">seconds", "state"], rows, stderr=stderr)
        return
    for run in runs:
        lines = [
            f"  window   {utc(run.start)}, {run.duration} s",
            f"  result   expected by {utc(run.result_by)}",
        ]
        if run.capture:
            lines.insert(
                0, f"  capture  {utc(run.capture.start)}, {run.capture.duration} s on {run.capture.type}"
            )
        if run.target:
            lines.insert(0, f"  over     {run.place_name or run.target}")
        instead = f", in place of {run.replaces}" if run.replaces else ""
        (note if stderr else say)(f"{run.run_id} on {run.satellite_id}: {run.state}{instead}", "bold")
        (note if stderr else say)("\n".join(lines), "")
