"""Reviews a log that has no result file: any program's output, or a log from Spire's entry.sh."""

import re
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.results.logs.blocks import BLOCK_BYTES, clean
from upmass.results.logs.scan import Scan
from upmass.results.logs.section import Section
from upmass.results.report import Cause, Line, Report

RUNNER = "[upmass] "

_OPENING = re.compile(r"\s*\++ date -u *$", re.MULTILINE)
# A log whose result is missing is the only record of its run, so the runner's first and last lines are read.
_EMULATED = re.compile(r"^\[upmass\] run .*, on the emulator$", re.MULTILINE)
_ARCHIVES = (b"\x1f\x8b", b"\xfd7zXZ", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"BZh9")


def read_head(path: Path) -> str:
    """Return the start of a log as clean text. Raises InputError if the file is compressed."""
    with path.open("rb") as file:
        head = file.read(BLOCK_BYTES)
    if head.startswith(_ARCHIVES):
        raise InputError(f"{path} is compressed, not a log.", "Unpack it, and review the log inside.")
    return clean(head).decode()


def is_runner_log(path: Path) -> bool:
    """Whether upmass's on-board runner wrote this log."""
    return f"\n{RUNNER}" in "\n" + read_head(path)


def report_from_scan(scan: Scan, path: Path, emulated: bool) -> Report:
    """Build a report of everything that the scan found, except the verdict and its causes."""
    reader = scan.reader
    report = Report(
        verdict="unknown",
        samples=reader.samples(),
        devices=reader.devices(),
        nvcc_release=reader.nvcc_release,
        notes=reader.notes,
        log=path,
        excerpt=scan.excerpt(),
    )
    if not emulated:
        report.bandwidth_gb_s, report.figures, report.tables = (
            reader.bandwidth(),
            reader.figures(),
            reader.tables(),
        )
    elif reader.figures() or reader.tables():
        report.emulator_notes.append(
            "The rates that the samples printed are left out, as the emulator measures no time."
        )
    return report


def review_log(path: Path, from_runner: bool = False) -> Report:
    """Judge a log by the samples and errors in it. `from_runner` says that it is an upmass run's log."""
    whole = Section()
    scan = Scan(path, [whole])
    emulated = bool(_EMULATED.search(read_head(path)))
    report = report_from_scan(scan, path, emulated)
    report.engine = "cpu" if emulated else None
    tail = [line for line in scan.tail if line.text]
    wrapped = bool(_OPENING.match(read_head(path)))
    closed_at = _closing_line(tail) if wrapped else None
    if closed_at:  # later lines come from entry.sh's own tar, whose errors are not the job's
        for lines in whole.evidence.values():
            lines[:] = [line for line in lines if line.number < closed_at]

    report.causes = whole.causes()
    outcomes = {sample.verdict: sample.name for sample in report.samples}
    if report.causes:
        report.verdict = "fail"
    elif "incomplete" in outcomes:
        report.verdict = "incomplete"
    elif outcomes or closed_at:
        report.verdict = "pass"

    if from_runner or is_runner_log(path):
        _explain_missing_result(report, tail, path)
    elif wrapped and not closed_at:
        _explain_missing_exit_code(report, tail)
    elif report.verdict == "incomplete":
        message = f"{outcomes['incomplete']} began, and printed no result."
        hint = "The window may have ended, or the power been cut. Book a longer window, or deploy again."
        report.causes = [Cause(kind="cut_off", message=message, hint=hint, lines=tail[-3:])]
    elif closed_at and report.verdict == "fail":
        report.notes.append("The command exited with 0, but its output shows a failure.")
    elif report.verdict == "unknown":
        report.notes.append("The log shows no sample and no error, so there is nothing to judge.")
    return report


def _closing_line(tail: list[Line]) -> int | None:
    """Return the number of the line in which entry.sh reports success, if there is one.

    The job's command could print the same text, so the neighbouring lines must be entry.sh's too.
    """
    texts = ["", *(line.text.strip() for line in tail), ""]
    for at in reversed(range(1, len(texts) - 1)):
        traced, following = texts[at - 1].endswith("+ echo 'EXIT CODE: 0'"), texts[at + 1]
        if texts[at] == "EXIT CODE: 0" and (_OPENING.match(following) or (traced and not following)):
            return tail[at - 1].number
    return None


def _explain_missing_exit_code(report: Report, tail: list[Line]) -> None:
    """Complete the report of an entry.sh log that stops before `EXIT CODE: 0`."""
    traced = [line.text[2:] for line in report.excerpt if line.text.startswith("+ ")][1:]
    stopped = "The log has no closing `EXIT CODE: 0`"
    last = f" The last command traced was `{traced[-1]}`." if traced else ""
    if report.verdict == "fail":
        report.notes.append(f"{stopped}, and entry.sh records no other exit status.{last}")
        return
    report.verdict = "incomplete"
    message = f"{stopped}: the command failed silently, met the end of the window, or lost power.{last}"
    hint = "entry.sh cannot tell these apart. `deploy --job SCRIPT` records the exit status and the time."
    report.causes = [Cause(kind="cut_off", message=message, hint=hint, lines=tail[-3:])]


def _explain_missing_result(report: Report, tail: list[Line], path: Path) -> None:
    """Complete the report of a run whose log has arrived without its result.

    Only the result can confirm a pass, and say which steps have `ignore_log`. So the verdict is `fail`
    if the runner logged that verdict, and `incomplete` otherwise.
    """
    report.run_id = ids.run_of(path.name)
    ending = tail[-1].text if tail else ""
    said = ending.removeprefix(f"{RUNNER}verdict: ") if ending.startswith(f"{RUNNER}verdict: ") else None
    hint = "Files come down one by one: pull again after the next contact."
    if said == "fail":
        report.verdict = "fail"
        report.notes.append(f"The run's result is not here, so this is from its log alone. {hint}")
        report.causes = report.causes or [
            Cause(kind="step", message="The log says that the run failed.", hint=hint, lines=tail[-6:])
        ]
        return
    report.verdict = "incomplete"
    ends = f"ends with the verdict {said}" if said else "stops before the run's end"
    message = f"The run's result is not here to confirm its log, which {ends}."
    waiting = Cause(kind="no_result", message=message, hint=hint, lines=tail[-1 if said else -3 :])
    report.causes = [waiting, *([] if said else report.causes)]
