"""Reviews an upmass run. Its result file and what its steps printed decide the verdict."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from upmass.core import ids
from upmass.results import printed_failures
from upmass.results.emulated_rates import label_emulated_rates
from upmass.results.estimates import Estimate, add_up, overruns
from upmass.results.files import RunFiles
from upmass.results.lacking_tools import explain_lacking_tools, ways_to_close_gaps
from upmass.results.log_review import RUNNER, report_from_scan
from upmass.results.logs.failures import BY_KIND
from upmass.results.logs.patterns import FailurePattern
from upmass.results.logs.scan import Scan, failure_in
from upmass.results.logs.section import Section
from upmass.results.mismatches import apply_mismatches
from upmass.results.output_alerts import output_alerts
from upmass.results.output_logs import causes_in_outputs
from upmass.results.plot_records import read_plots
from upmass.results.report import Cause, Device, Event, File, Line, Report, Step
from upmass.results.result import Result, ResultStep

_FAILED = ("fail", "timeout", "interrupted")
# The fields that a report takes from the result unchanged.
_COPIED = (
    "verdict",
    "job",
    "compiler",
    "release",
    "rehearsal",
    "seconds",
    "window_seconds",
    "parameters",
    "input",
    "target",
    "held",
    "losses",
)
_STOPPED = re.compile(r"\b(?:Killed|Terminated|SIGTERM|SIGKILL)\b")
_OS_ERROR = re.compile(r"\[Errno \d+\] .*")
# Signals by their Linux numbers (the ground may run another system), with the failure that each suggests.
_SIGNALS = {
    4: ("SIGILL", "wrong_binary"),
    6: ("SIGABRT", "abort"),
    7: ("SIGBUS", "segfault"),
    8: ("SIGFPE", "abort"),
    9: ("SIGKILL", "memory"),
    11: ("SIGSEGV", "segfault"),
    15: ("SIGTERM", "window_end"),
}
_CHECK_HINT = "Then check the fix with `upmass rehearse`."
_CUT_HINT = (
    "The power was cut, or the window ended early. Deploy with `--again`, which uploads nothing twice."
)


def review_run(result: Result, files: RunFiles) -> Report:
    """Build a run's report from its result and whichever of its files have arrived."""
    checked = files.check(result.files)
    listed_log = next((file for file in checked if file.name == files.run_id + ids.LOG), None)
    log = listed_log.path if listed_log and listed_log.state == "whole" else files.largest(ids.LOG)
    printed = printed_failures.find_printed_failures(result, checked)
    result = printed_failures.with_printed_failures(result, printed)
    failed = {step.name for step in result.steps if step.status in _FAILED}
    sections, emulated = printed_failures.log_sections(result.steps, failed), result.engine == "cpu"
    report = report_from_scan(Scan(log, sections), log, emulated) if log else Report(verdict="unknown")

    for name in _COPIED:
        setattr(report, name, getattr(result, name))
    report.run_id = result.run_id or None
    report.steps = [Step(**step.model_dump()) for step in result.steps]
    report.engine = "cuda" if result.engine == "cuda" else "cpu" if result.engine == "cpu" else None
    if report.engine == "cuda" and result.device and not report.devices:
        report.devices = [_device(result.device)]
    report.models = list({model.name: model for model in result.models}.values())
    report.figures = result.figures + report.figures
    report.tables = result.tables + report.tables
    if emulated:
        label_emulated_rates(report)
    report.files = checked
    report.causes = _causes(result, sections, report.excerpt, checked, printed)
    for step in report.steps:
        if any(cause.step == step.name for cause in printed):
            step.reason = printed_failures.REASON
    explain_lacking_tools(report, result)
    apply_mismatches(report, files)
    printed_failures.withhold_pass(report, result)
    report.timeline = _timeline(result)
    if result.capture:
        report.capture_start, report.capture_end = (datetime.fromtimestamp(at, UTC) for at in result.capture)
    report.emulator_notes += dict.fromkeys(result.emulator_notes)
    report.partly_checked = list(dict.fromkeys(result.partly_checked))
    report.estimate = _estimate(result)
    report.plots, bad_plots = read_plots(result.plots, result.run_id, {file.name for file in checked})
    report.alerts = [*output_alerts(result), *bad_plots]
    report.alerts += dict.fromkeys(ways_to_close_gaps(result))
    report.alerts += printed_failures.unchecked_output(result)
    report.alerts += report.estimate.warnings if report.estimate else []
    if result.disk and (account := result.account):
        report.disk = account
        report.check_held(account)
    report.notes = report.alerts + report.notes + _notes(report)
    return report


def _estimate(result: Result) -> Estimate | None:
    if estimate := add_up(result.estimates):
        timeouts = {step.name: step.timeout for step in result.steps if step.timeout}
        estimate.warnings = list(overruns(estimate, result.window_seconds, timeouts))
    return estimate


def _causes(
    result: Result, sections: list[Section], excerpt: list[Line], files: list[File], printed: list[Cause]
) -> list[Cause]:
    unexplained = False
    causes = [_disk_full(cause.message) or cause for cause in result.causes]
    lost = [
        _disk_full(str(loss)) or Cause(kind=loss.kind, message=str(loss), hint=loss.hint)
        for loss in result.losses
        if loss.fails
    ]
    is_full = any(cause.kind == "disk_full" for cause in causes + lost)
    by_step = {section.step: section for section in sections}
    for step in result.steps:
        if step.status in _FAILED:
            section = by_step.get(step.name, Section())
            own = [cause for cause in printed if cause.step == step.name]
            from_log = printed_failures.lead_with(own, section.causes())
            if step.status == "timeout":  # the runner killed the step, so a logged kill adds nothing
                from_log = [cause for cause in from_log if not _STOPPED.search(cause.message)]
            _name_finding(step, from_log)
            ending = _exit_cause(step, section, from_log, result.causes)
            found = [ending, *from_log] if ending else from_log
            causes += (cause for cause in found if not (is_full and cause.kind in ("cut_off", "disk_full")))
            unexplained |= step.status == "fail" and bool(step.exit_code) and not (from_log or step.reason)
    causes += printed_failures.lead_with([cause for cause in printed if cause.file], [])
    if unexplained:
        causes += causes_in_outputs(files, result.run_id)
    causes += lost
    causes += (
        Cause(
            kind="unsupported",
            message=f"The emulator cannot run this: {what}",
            hint="Rehearse on a machine with an NVIDIA GPU, or do without the feature.",
        )
        for what in dict.fromkeys(result.unsupported)
    )
    between_steps = all(step.status != "interrupted" for step in result.steps)
    if result.verdict == "incomplete" and between_steps and not is_full:
        done = [step.name for step in result.steps if step.status != "not_run"]
        where = f"after step {done[-1]}" if done else "before its first step"
        message = f"The run was cut off {where}."
        causes.append(Cause(kind="cut_off", message=message, hint=_CUT_HINT, lines=excerpt[-3:]))
    if result.verdict == "fail" and not causes:
        message = "The run failed, and its result does not say why."
        causes.append(
            Cause(kind="step", message=message, hint="Read the end of its log.", lines=excerpt[-6:])
        )
    return causes


def _name_finding(step: ResultStep, causes: list[Cause]) -> None:
    """Give the emulator's own words to the cause whose log line wraps them in a CUDA error."""
    if not (step.reason and (kernel := re.match(r"kernel (\w+)", step.reason))):
        return
    for cause in causes:
        if cause.summary and any(step.reason in line.text for line in cause.lines):
            cause.finding = f"K{step.reason[1:].rstrip('.')}."
            cause.message = f"{cause.summary.rstrip('.')}: {step.reason}"
            cause.hint = cause.hint.replace("KERNEL = ", f"{kernel[1]} = ")


def _disk_full(error: str) -> Cause | None:
    """Return a cause if the message ends in the operating system's error for a full disk."""
    last = error.strip().rpartition("\n")[2].removeprefix(RUNNER).strip()
    failure = failure_in(last)
    if not failure or failure.kind != "disk_full":
        return None
    return Cause(kind=failure.kind, message=f"{failure.message}: {last}", hint=failure.hint)


def _exit_cause(
    step: ResultStep, section: Section, from_log: list[Cause], from_runner: list[Cause]
) -> Cause | None:
    """Explain a failed step by its status, signal or exit code, unless another cause already does."""
    last = [line for line in section.last_lines if line.text and not line.text.startswith(RUNNER)][-4:]

    def cause(kind: str, what: str, hint: str) -> Cause:
        message = f"Step {step.name} {what.rstrip('.')}."
        return Cause(kind=kind, message=message, hint=hint, step=step.name, lines=[] if from_log else last)

    if step.status == "interrupted":
        when = "" if step.started is None else f"; it began {step.started:.1f} s into the window"
        return cause("cut_off", f"was interrupted{when}", _CUT_HINT)
    if step.status == "timeout":
        hint = "Give it longer (`--duration`, or the step's own limit), or do less in one window."
        return cause("window_end", f"ran out of time{f': {step.reason}' if step.reason else ''}", hint)
    code = step.exit_code or 0
    # A shell reports a signal as 128 plus its number. A recorded reason is more specific, so it takes
    # precedence.
    if (signal := _SIGNALS.get(-code if code < 0 else code - 128)) and not step.reason:
        failure = BY_KIND[signal[1]]
        if not any(known.kind == failure.kind or failure.symptom for known in from_log):
            likely = failure.message[0].lower() + failure.message[1:]
            return cause(failure.kind, f"was ended by {signal[0]}. Most likely {likely}", failure.hint)
    if step.reason:
        said = [line.text for known in from_log for line in known.lines]
        said += (known.message for known in from_runner)
        if any(step.reason in text for text in said) or (from_runner and step.exit_code is None):
            return None
        if named := _known_failure(step):
            return cause(named.kind, f"failed: {step.reason}", named.hint)
        return cause("step", f"failed: {step.reason}", f"Fix that. {_CHECK_HINT}")
    if from_log or (from_runner and step.exit_code is None):
        return None
    how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}" if code else "failed"
    ending = cause("step", how, f"Read what it printed, and fix it. {_CHECK_HINT}")
    if last:
        # The last line is often the reason, as after `sys.exit("why")`.
        ending.summary, ending.message = ending.message, f"{ending.message} Its last line: {last[-1].text}"
    return ending


def _known_failure(step: ResultStep) -> FailurePattern | None:
    """Classify a step that failed with a reason. The runner's own words are never matched."""
    if step.unmet_need:
        return None
    if step.exit_code is None:  # its program could not be started, and the operating system said why
        error = _OS_ERROR.search(step.reason or "")
        return failure_in(error[0]) if error else None
    # The step recorded a fault: CUDA's own error, or in a rehearsal the emulator's finding. Either is read
    # like a line of the log.
    return failure_in(step.reason or "")


def _device(facts: dict[str, Any]) -> Device:
    device = Device()
    for name in Device.model_fields:
        with suppress(ValidationError):
            setattr(device, name, facts.get(name))
    return device


def _timeline(result: Result) -> list[Event]:
    events = []
    if result.started is not None:
        with suppress(OverflowError, OSError, ValueError):  # the board's clock may be far off
            events.append(Event(time=datetime.fromtimestamp(result.started, UTC), label="Run began"))
            if result.seconds is not None and result.verdict != "incomplete":
                ended = datetime.fromtimestamp(result.started + result.seconds, UTC)
                events.append(Event(time=ended, label="Run ended"))
    if delivered := result.path and ids.delivery_time(result.path.name):
        events.append(Event(time=delivered, label="Result came down"))
    return events


def _notes(report: Report) -> list[str]:
    notes = []
    if report.verdict == "unknown" and not report.causes:
        notes.append("No step ran to a verdict, so there is nothing to judge.")
    if not report.log:
        notes.append("The log has not come down yet. It may add figures, and the causes of any failure.")
    for file in report.files:
        if file.state == "damaged":
            notes.append(
                f"{file.name} does not match its hash in the result."
                " Pull again: a whole copy may still come down."
            )
    if report.verdict == "pass" and any(sample.verdict == "fail" for sample in report.samples):
        notes.append("An NVIDIA sample failed, but its step is judged by its exit status alone.")
    return notes
