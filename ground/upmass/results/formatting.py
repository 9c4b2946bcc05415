"""Formats the parts of a report as text, for both the terminal and the HTML page."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Protocol

from upmass.core import times
from upmass.core.board import BOARD
from upmass.core.text import clipped, one_line
from upmass.results.cells import Value
from upmass.results.disk import DiskAccount
from upmass.results.estimates import Estimate
from upmass.results.gaps import Gap, summary
from upmass.results.history import History, HistoryTotals
from upmass.results.places import position_text
from upmass.results.report import Device, Report, Step, Table

MAX_PARTS = 3
FILE_STATES = {
    "whole": "whole",
    "on_its_way": "on its way",
    "damaged": "damaged",
    "unchecked": "here, with no hash to check",
}
_HEADINGS = {"gb_s": "GB/s"}


def subject(report: Report) -> str:
    """Name the run, rehearsal or log that was reviewed, for the report's title."""
    name = report.run_id or (report.log.name if report.log else "")
    if report.rehearsal:
        return f"rehearsal of {name}, on the {'emulator' if report.engine == 'cpu' else 'ground'}"
    name += f" on {report.satellite_id}" if report.satellite_id else ""
    if not report.target:
        return name
    return f"{name}, over {clipped(one_line(report.place or ''), 60) or position_text(report.target)}"


def gaps(report: Report) -> str:
    """Count a pass's gaps, for its headline. It is empty for any other report."""
    return f"with gaps: {summary(report.gaps)}" if report.verdict == "pass" and report.gaps else ""


def headline(report: Report) -> tuple[str, str, str]:
    """Return the parts of a report's first line: the verdict, its gaps if any, and the subject."""
    if open_gaps := gaps(report):
        return report.verdict.upper(), f" {open_gaps}", f" ({subject(report)})"
    return report.verdict.upper(), "", f"  {subject(report)}"


def with_gaps(outcome: str, found: list[Gap]) -> str:
    """Return a run's verdict or stage as a table shows it."""
    return "pass, with gaps" if outcome == "pass" and found else outcome


def short_release(release: str) -> str:
    return release[:8]


def history_subject(history: History) -> str:
    """Return a history's title: its campaign, jobs, satellites and days. Long lists become counts."""
    if not history.runs:
        return "No runs"
    jobs, satellites = (
        sorted({getattr(run, name) for run in history.runs}) for name in ("job", "satellite_id")
    )
    what = ", ".join(jobs) if len(jobs) <= 3 else f"{len(jobs)} jobs"
    campaign, *others = {run.campaign for run in history.runs}
    what = f"{campaign}: {what}" if campaign and not others else what
    where = ", ".join(satellites) if len(satellites) <= 3 else f"{len(satellites)} satellites"
    days = dict.fromkeys(times.utc(history.runs[at].start)[:10] for at in (0, -1))
    return f"{what} on {where}, {' to '.join(days)}"


def totals(sums: HistoryTotals) -> str:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in sums.outcomes.items())
    windows = f"{sums.window_seconds:,} s of GPU windows"
    if sums.capture_seconds:
        windows = f"{sums.paid_seconds:,} s paid for ({windows}, {sums.capture_seconds:,} s of captures)"
    return (
        f"{sums.runs:,} {'run' if sums.runs == 1 else 'runs'}{f' ({outcomes})' if outcomes else ''},"
        f" {windows}, {sums.bytes_up:,} bytes up, {sums.bytes_down:,} bytes down"
    )


def size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:,} bytes"


def facts(report: Report) -> list[tuple[str, str]]:
    """Return the label and text of each line in the report's summary."""
    found = [("Device", _device(each)) for each in report.devices if report.engine != "cpu"]
    for model in report.models:
        version = f"update {model.updates}; " if model.updates else ""
        text = f"{version}its self-check {model.self_check}. On the ground: {match(model)}"
        found.append((f"Model {model.name}", text))
    if report.nvcc_release and not report.compiler:
        found.append(("nvcc", f"release {report.nvcc_release}"))
    if report.samples:
        outcomes = dict.fromkeys(f"{sample.name} {sample.verdict}" for sample in report.samples)
        found.append(("Samples", ", ".join(outcomes)))
    if report.seconds is not None and report.window_seconds:
        without = ", not counting the kernels" if report.engine == "cpu" else ""
        found.append(("Window", f"{seconds(report.seconds)} used of {report.window_seconds:g} s{without}"))
    if report.estimate:
        found.append(("GPU time", least_gpu_time(report.estimate)))
    if report.target:
        found.append(("Target", position_text(report.target)))
    if report.capture_start and report.capture_end:
        found.append(("Capture", f"{utc(report.capture_start)} to {utc(report.capture_end)}"))
    # `upmass rehearse` deletes its twin's disk when it ends, so that disk is not worth reporting.
    if report.disk and (not report.rehearsal or (report.satellite_id and report.uplink_bytes is None)):
        found.append(("Disk afterwards", disk(report.disk)))
    if report.input:
        found.append(("Input", _capture(report.input, report.run_id)))
    if report.parameters:
        found.append(
            ("Parameters", ", ".join(f"{key}={cell(value)}" for key, value in report.parameters.items()))
        )
    return found


def _capture(facts: dict[str, Value], run_id: str | None) -> str:
    count, taker = facts.get("bytes"), facts.get("run_id")
    text = f"a capture of {size(count)}" if isinstance(count, int) else "a capture"
    text += f", taken by {taker}" if taker != run_id else ""
    return text + (f", whose command exited with {facts['exit_code']}" if facts.get("exit_code") else "")


def background_facts(report: Report) -> list[tuple[str, str]]:
    """Return the lines of the summary that are much the same for every run."""
    found = []
    if report.engine == "cpu":
        found.append(("Kernels", "ran on the emulator, so there are no GPU times"))
        found += (("Emulated device", _device(each)) for each in report.devices)
    elif report.engine == "cuda":
        found.append(("Kernels", "ran on a GPU on the ground" if report.rehearsal else "ran on the GPU"))
    if report.compiler:
        found.append(
            ("Compiler", f"{report.compiler}, in place of the board's nvcc {BOARD.cuda} and gcc {BOARD.gcc}")
        )
    if report.estimate:
        found.append(("Most GPU time", _largest_parts(report.estimate)))
    if report.release:
        found.append(("Release", report.release))
    return found


def least_gpu_time(estimate: Estimate) -> str:
    least = short_time(estimate.floor_seconds)
    return f"at least {least} on the board (an estimate, not measured)"


def _largest_parts(estimate: Estimate) -> str:
    several_steps = len({part.step for part in estimate.parts}) > 1
    largest = (
        f"{part.name}{f' in step {part.step}' if several_steps else ''} {short_time(part.seconds)}"
        f" ({'once' if part.launches == 1 else f'{part.launches:,} times'})"
        for part in estimate.parts[:MAX_PARTS]
    )
    return ", ".join(largest)


def disk(account: DiskAccount) -> str:
    parts = [] if account.free_bytes is None else [f"{size(account.free_bytes)} free"]
    for what, folder in (("held file", account.held), ("capture", account.captures)):
        if folder and folder.count:
            parts.append(f"{folder.count:,} {what}{'s' if folder.count > 1 else ''} ({size(folder.bytes)})")
    return ", ".join(parts)


class _Measured(Protocol):
    exact: bool
    snr_db: float | None
    agreement: float | None
    samples: int
    task: str | None
    interval: tuple[float, float] | None
    boxes: tuple[int, int, int] | None


def match(model: _Measured) -> str:
    """Say how closely a network follows its float32 original."""
    if model.exact:
        return "float32 weights, unchanged"
    if model.snr_db is None:
        return "8 bits a weight; the match with float32 was not measured, as there were no samples"
    return f"{closeness(model)} against float32, on {model.samples} held-out samples"


def score(value: float, measure: str | None) -> str:
    return f"{value:.1%}" if measure == "accuracy" else f"{value:.3f}"


def closeness(model: _Measured) -> str:
    """Give the measure that suits the network's task, its interval, and the signal-to-noise ratio."""
    form = ".1f" if model.agreement is None else ".3f" if model.task in ("segment", "detect") else ".1%"
    within = (
        " (95% interval: {:{form}} to {:{form}})".format(*model.interval, form=form) if model.interval else ""
    )
    if model.agreement is None:
        return f"{model.snr_db:.1f} dB{within}"
    measure = f"{model.agreement:.1%} of top classes"
    if model.boxes:
        measure = "{1:,} of {0:,} boxes kept and {2:,} added, an F1 of {3:.3f}".format(
            *model.boxes, model.agreement
        )
    elif model.task == "segment":
        measure = f"a mean IoU of {model.agreement:.3f}"
    return f"{measure}{within} and {model.snr_db:.1f} dB"


def _device(device: Device) -> str:
    parts = [
        device.name,
        device.compute_capability and f"compute {device.compute_capability}",
        device.memory_mib and f"{device.memory_mib:,} MiB",
        device.multiprocessors and f"{device.multiprocessors} SM",
        device.cuda_cores and f"{device.cuda_cores:,} cores",
    ]
    return ", ".join(str(part) for part in parts if part)


def remark(step: Step) -> str:
    """Return a short note on how a step ended, or an empty string if there is nothing to add."""
    if step.reason:
        return step.reason
    if step.exit_code:
        return f"signal {-step.exit_code}" if step.exit_code < 0 else f"exit status {step.exit_code}"
    return {"not_run": "the run stopped before it", "interrupted": "cut off here"}.get(step.status, "")


def heading(column: str) -> str:
    return _HEADINGS.get(column, column)


def cell(value: Value) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.1f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"
    return clipped(value, 200)


def filled_grid(table: Table, max_rows: int, max_columns: int) -> tuple[list[str], list[list[Value]]]:
    """Return `Table.grid` without the columns that are empty in every row."""
    columns, rows = table.grid(max_rows, max_columns)
    kept = [
        at
        for at in range(len(columns))
        if not rows or any(value not in (None, "") for row in table.rows for value in row[at : at + 1])
    ]
    return [columns[at] for at in kept], [[row[at] for at in kept] for row in rows]


def numeric_columns(columns: list[str], rows: list[list[Value]]) -> list[bool]:
    """Say for each column whether it holds numbers, and so is aligned to the right."""
    return [not all(isinstance(row[at], str | bool) for row in rows) for at in range(len(columns))]


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.2f} s" if value < 10 else f"{value:.1f} s"


def short_time(value: float) -> str:
    return seconds(value) if value >= 1 else f"{Decimal(f'{value * 1000:.3g}'):f} ms"


def minute(time: int) -> str:
    """Unix seconds as a UTC date and time, for a column whose heading or page names the zone."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"


def short_minute(time: int) -> str:
    """As `minute`, but with no year: `17 Mar 18:00`."""
    return f"{datetime.fromtimestamp(time, UTC):%d %b %H:%M}".removeprefix("0")


def utc(time: datetime) -> str:
    return times.utc(time.timestamp())
