"""The verdict of a log that comes with no result: any program's, or one from Spire's entry.sh."""

import re
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.results.logs.blocks import BLOCK_BYTES, clean
from upmass.results.logs.part import Part
from upmass.results.logs.scan import Scan
from upmass.results.report import Cause, Line, Report

RUNNER = "[upmass] "

_OPENING = re.compile(r"\s*\++ date -u *$", re.MULTILINE)
_ARCHIVES = (b"\x1f\x8b", b"\xfd7zXZ", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"BZh9")


def head_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(BLOCK_BYTES)
    if head.startswith(_ARCHIVES):
        raise InputError(f"{path} is compressed, not a log.", "Unpack it, and review the log inside.")
    return clean(head).decode()


def is_runner_log(path: Path) -> bool:
    return f"\n{RUNNER}" in "\n" + head_of(path)


def report_of(scan: Scan, path: Path) -> Report:
    """All that the log says, short of the verdict and its causes."""
    reader = scan.reader
    return Report(
        verdict="unknown",
        samples=reader.samples(),
        devices=reader.devices(),
        nvcc_release=reader.nvcc_release,
        bandwidth_gb_s=reader.bandwidth(),
        figures=reader.figures(),
        tables=reader.tables(),
        notes=reader.notes,
        log=path,
        excerpt=scan.excerpt(),
    )


def review_log(path: Path, from_runner: bool = False) -> Report:
    whole = Part()
    scan = Scan(path, [whole])
    report = report_of(scan, path)
    tail = [line for line in scan.tail if line.text]
    wrapped = bool(_OPENING.match(head_of(path)))
    closed_at = _closing_line(tail) if wrapped else None
    if closed_at:  # what follows is the wrapper's own tar, which may complain
        for lines in whole.evidence.values():
            lines[:] = [line for line in lines if line.number < closed_at]

    report.causes = whole.causes()
    outcomes = {sample.verdict: sample.name for sample in report.samples}
    if "fail" in outcomes and not report.causes:
        message = f"{outcomes['fail']} failed."
        report.causes = [Cause(kind="sample", message=message, hint="Read its output in the log.")]
    if report.causes:
        report.verdict = "fail"
    elif "incomplete" in outcomes:
        report.verdict = "incomplete"
    elif outcomes or closed_at:
        report.verdict = "pass"

    if from_runner or is_runner_log(path):
        _judge_without_result(report, tail, path)
    elif wrapped and not closed_at:
        _judge_stopped(report, tail)
    elif report.verdict == "incomplete":
        report.causes = [_cut_off(f"{outcomes['incomplete']} began, and printed no result.", tail)]
    elif closed_at and report.verdict == "fail":
        report.notes.append("The command exited with 0, but its output shows a failure.")
    elif report.verdict == "unknown":
        report.notes.append("The log shows no sample and no error, so there is nothing to judge.")
    return report


def _closing_line(tail: list[Line]) -> int | None:
    """Where entry.sh reports success. The command could print the same words, so their place counts too."""
    texts = ["", *(line.text.strip() for line in tail), ""]
    for at in reversed(range(1, len(texts) - 1)):
        traced, following = texts[at - 1].endswith("+ echo 'EXIT CODE: 0'"), texts[at + 1]
        if texts[at] == "EXIT CODE: 0" and (_OPENING.match(following) or (traced and not following)):
            return tail[at - 1].number
    return None


def _cut_off(message: str, tail: list[Line]) -> Cause:
    hint = "The window may have ended, or the power gone. Book a longer window, or deploy again."
    return Cause(kind="cut_off", message=message, hint=hint, lines=tail[-3:])


def _judge_stopped(report: Report, tail: list[Line]) -> None:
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


def _judge_without_result(report: Report, tail: list[Line], path: Path) -> None:
    """Only the result can say that a run passed, and what a step prints does not fail it."""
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
