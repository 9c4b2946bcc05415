"""Fails a run for a conclusive failure in its logs, although every step may have exited with 0.

The board knows only exit statuses. It marks the steps whose output is to be checked, and the check is here.
"""

from collections.abc import Iterator
from pathlib import Path

from upmass.core import ids
from upmass.results.logs.scan import MAX_LOG_BYTES, Scan
from upmass.results.logs.section import Section
from upmass.results.output_logs import in_file
from upmass.results.report import Cause, File, Report
from upmass.results.result import Result, ResultStep
from upmass_onboard.log import KEPT_BYTES

REASON = "exited with 0, but printed a failure"
# A step's output is often redirected to a file of one of these kinds.
_LOG_SUFFIXES = (ids.LOG, ".txt", ".out", ".err")
_OPT_OUT = "If that output is expected, give the step `ignore_log = true`."


def is_log(name: str) -> bool:
    """Whether a run's file of this name is searched for failures, and so may affect the verdict."""
    return ids.unstamped(name).lower().endswith(_LOG_SUFFIXES)


def log_sections(steps: list[ResultStep], searched: set[str], conclusive_only: bool = False) -> list[Section]:
    """Split the run's log by step. Only the steps in `searched` are searched for failures."""
    sections = [Section(searched=False)]
    for step in steps:
        if step.log and step.log[0] >= 0:
            start, end = step.log
            start = max(start, sections[-1].start)
            sections.append(Section(start, step.name, step.name in searched, conclusive_only))
            if end is not None:
                sections.append(Section(max(end, start), searched=False))
    return sections


def find_printed_failures(result: Result, files: list[File]) -> list[Cause]:
    """Return what the checked steps printed. A cause in a log that the job wrote names no step."""
    causes = []
    for file in _checked_logs(result, files):
        if file.path and file.state != "damaged":
            if file.name == result.run_id + ids.LOG:
                causes += _causes(file.path, log_sections(result.steps, _checked_steps(result), True))
            elif all(step.status in ("pass", "skipped") for step in result.steps):
                found = _causes(file.path, [Section(conclusive_only=True)])
                causes += (in_file(cause, file.name) for cause in found)
    return causes


def with_printed_failures(result: Result, printed: list[Cause]) -> Result:
    """Return the result as the board would have written it, had it seen these failures."""
    failed = {cause.step for cause in printed}
    steps = [
        step.model_copy(update={"status": "fail"}) if step.name in failed else step for step in result.steps
    ]
    fails = printed and result.verdict != "incomplete"
    return result.model_copy(update={"steps": steps, "verdict": "fail" if fails else result.verdict})


def lead_with(printed: list[Cause], causes: list[Cause]) -> list[Cause]:
    """Put the failures that decided the verdict first. The step may have recovered from the other causes."""
    leading: list[Cause] = []
    for cause in printed:
        # Prefer the full scan's cause for the same lines. It may be more specific, such as a missing file
        # rather than a traceback.
        shown = {line.number for line in cause.lines}
        same = next((known for known in causes if shown & {line.number for line in known.lines}), cause)
        leading += [] if same in leading else [same]
    hinted = [cause.model_copy(update={"hint": f"{cause.hint} {_OPT_OUT}"}) for cause in leading]
    return hinted + [cause for cause in causes if cause not in leading]


def withhold_pass(report: Report, result: Result) -> None:
    """Turn a pass into `incomplete` or `unknown` while a log that must be checked is absent or damaged.

    This applies only to `.log` files. Another text file may be data, so its absence is only a gap.
    """
    logs = [file for file in _checked_logs(result, report.files) if file.name.lower().endswith(ids.LOG)]
    unread = [file for file in logs if file.state in ("on_its_way", "damaged")]
    if report.verdict == "pass" and unread:
        report.awaits_log = True
        report.verdict = "unknown" if any(file.state == "damaged" for file in unread) else "incomplete"
        report.causes += map(_why_unread, unread)


def unchecked_output(result: Result) -> Iterator[str]:
    """Yield a sentence on each part of the checked steps' output that was not searched whole."""
    for step in result.steps:
        start, end = step.log or (0, None)
        if step.check_log and step.status == "pass" and (end or 0) - start > 2 * KEPT_BYTES:
            yield (
                f"Step {step.name} printed over {2 * KEPT_BYTES:,} bytes. The log leaves out the middle,"
                " so only a sample of its suspicious lines was checked."
            )


def _checked_steps(result: Result) -> set[str]:
    return {step.name for step in result.steps if step.check_log and step.status == "pass"}


def _checked_logs(result: Result, files: list[File]) -> list[File]:
    if result.problem or not _checked_steps(result):
        return []
    name = result.run_id + ids.LOG
    logs = [next((file for file in files if file.name == name), File(name=name, state="on_its_way", bytes=0))]
    # Nothing shows which step wrote a file, so one step with `ignore_log` exempts them all.
    if all(step.check_log for step in result.steps if step.status == "pass"):
        listed = {file.name for file in result.files} - {name}
        logs += (f for f in files if f.name in listed and is_log(f.name) and f.bytes <= MAX_LOG_BYTES)
    return logs


def _causes(path: Path, sections: list[Section]) -> list[Cause]:
    Scan(path, sections)
    return [cause for section in sections if section.searched for cause in section.causes()]


def _why_unread(file: File) -> Cause:
    if file.state == "damaged":
        message = f"The steps exited with 0, but {file.name} is damaged, so their output cannot be checked."
        return Cause(kind="bad_log", message=message, hint="Pull again. A whole copy may still come down.")
    message = f"The steps exited with 0, but {file.name} is not down yet, so their output is not checked."
    return Cause(
        kind="no_log", message=message, hint="Files come down one by one. `upmass wait` waits for it."
    )
