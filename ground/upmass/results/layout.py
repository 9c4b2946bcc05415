"""Sorts a report's content by how soon a reader needs it. The terminal, the page and JUnit all follow this.

The order is: the verdict and its causes, the answer, what needs attention, and then how the run went.
What is true of almost every run is background, which the terminal shows only with `--verbose`.
"""

from upmass.core import ids
from upmass.core.conditions import Condition
from upmass.results.report import Cause, File, Line, Report, Table

# Every rehearsal lacks one of these two conditions: it either has no real GPU, or has one whose memory cannot
# be counted.
_ALWAYS_DIFFERS = ("real GPU", "memory")


def causes(report: Report) -> list[Cause]:
    """Return the causes, except "exited with status 127" for a command that only the rehearsal lacks."""
    lacked = {step.name for step in report.steps if step.lacking and step.exit_code == 127}
    untested = lacked if report.verdict == "unknown" else set()
    return [cause for cause in report.causes if not (cause.kind == "step" and cause.step in untested)]


def evidence(cause: Cause) -> list[Line]:
    """Return the log's lines to show under a cause, without the one that only repeats its finding."""
    words = cause.finding[1:-1]  # the finding has gained a capital and a full stop
    return [line for line in cause.lines if not (words and words in line.text)]


def outputs(report: Report) -> list[File]:
    """Return the files that the job sent down, those with a problem first. The runner's logs are left out."""
    logs = [f"{report.run_id}{suffix}" for suffix in (ids.LOG, ids.CAPTURE_LOG)]
    return sorted((f for f in report.files if f.name not in logs), key=lambda file: file.state == "whole")


def has_no_times(table: Table) -> bool:
    """Whether this is a table of kernel timings with no time in it, as the emulator gives."""
    if not {"kernel", "ms"} <= set(table.columns):
        return False
    at = table.columns.index("ms")
    return all(value is None for row in table.rows for value in row[at : at + 1])


def needs_attention(report: Report) -> list[str]:
    """Return a sentence for each gap, and for anything else that the reader may have to act on."""
    skipped: dict[str, list[str]] = {}
    for step in report.steps:
        if step.status == "skipped":
            skipped.setdefault(step.reason or "no reason was recorded", []).append(step.name)
    found = [f"Skipped {', '.join(names)}: {reason.rstrip('.')}." for reason, names in skipped.items()]
    found += report.alerts
    found += (
        f"A launch of kernel {name} was too large for the emulator to check whole."
        " Rehearse with a smaller input too. --verbose says what was left out."
        for name in report.partly_checked
    )
    if late := sum(gap.kind == "not_down" for gap in report.gaps):
        found.append(
            f"{late:,} of the run's files {'has' if late == 1 else 'have'} not come down yet."
            " Review it again after the satellite's next contact with a ground station."
        )
    found += (
        f'This rehearsal lacked one of the board\'s conditions, "{condition.name}". {condition.detail}'
        for condition in fixable_differences(report)
    )
    return found


def fixable_differences(report: Report) -> list[Condition]:
    """Return the board's conditions that the rehearsal lacked, but could have had."""
    return [each for each in report.conditions if not each.held and each.name not in _ALWAYS_DIFFERS]


def notes(report: Report) -> list[str]:
    """Return the remarks on this run that call for no action."""
    found = [note for note in report.notes if note not in report.alerts]
    # What the emulator refused or allowed may explain a failure.
    return found if report.verdict == "pass" else found + report.emulator_notes


def background(report: Report) -> list[str]:
    """Return the remarks on what a rehearsal cannot show, which are much the same each time."""
    differences = [each for each in report.conditions if not each.held and each.name in _ALWAYS_DIFFERS]
    found = [f"{each.name[:1].upper()}{each.name[1:]}: {each.detail}" for each in differences]
    return found + (report.emulator_notes if report.verdict == "pass" else [])
