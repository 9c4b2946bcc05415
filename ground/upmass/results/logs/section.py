"""A section of a log, such as one step's output, and how the failures found in it become causes."""

import re
from dataclasses import dataclass, field

from upmass.core.text import clipped
from upmass.results.logs.failures import BY_KIND
from upmass.results.logs.patterns import FailurePattern
from upmass.results.report import Cause, Line

_PYTHON = BY_KIND["python"]
_CRASHES = ("segfault", "abort", "python")
# An error within this many lines before a crash is taken to be its cause.
_NEAR_LINES = 40


@dataclass
class Section:
    """A range of a log, which `Scan` fills in.

    Attributes:
        start: The offset of its first byte. It ends where the next section starts.
        step: The step that wrote it, if that is known.
        searched: Whether to look for failures in it.
        conclusive_only: Whether to take only the failures that would fail a step that exited with 0.
        evidence: For each failure found, the first lines that show it.
        last_lines: The lines that it ends with.
        failed_sample: The name of a sample that failed in it, if any did.
    """

    start: int = 0
    step: str | None = None
    searched: bool = True
    conclusive_only: bool = False
    evidence: dict[FailurePattern, list[Line]] = field(default_factory=dict)
    last_lines: list[Line] = field(default_factory=list)
    failed_sample: str | None = None

    def causes(self) -> list[Cause]:
        """Return the causes in the log's order, since the first failure tends to cause the others."""
        found = [failure for failure, lines in self.evidence.items() if lines]
        # Keep only the first failure of each kind, since later ones are probably its consequences.
        kinds = {failure.kind: failure for failure in reversed(found) if not failure.symptom}
        explained = [failure for failure in found if failure in kinds.values()] or found[:1]
        if explained and explained[0].kind in _CRASHES and self._led_to(found[0], explained[0]):
            explained.insert(0, found[0])
        if self.failed_sample and not explained:
            message = f"{self.failed_sample} failed."
            return [Cause(kind="sample", message=message, hint="Read its output in the log.", step=self.step)]
        causes = [self._cause(failure, 0) for failure in explained if failure is not _PYTHON]
        if _PYTHON not in explained:
            return causes
        traceback = self._cause(_PYTHON, -1)
        for cause in causes:
            # If the exception is itself a known failure, report one cause, with the traceback's location.
            if any(line.number == traceback.lines[-1].number for line in cause.lines):
                lines = {line.number: line for line in traceback.lines + cause.lines}
                cause.lines = [lines[number] for number in sorted(lines)]
                return causes
        causes.insert(explained.index(_PYTHON), traceback)
        return causes

    def _led_to(self, error: FailurePattern, crash: FailurePattern) -> bool:
        """Whether the log's first error, though of no specific kind, comes just before the crash."""
        if error.kind not in ("error", "no_cuda"):
            return False
        first = self.evidence[crash][0]
        before = [line for line in self.evidence[error] if 0 < first.number - line.number <= _NEAR_LINES]
        # Python's logging.exception prints a line of its own, and then the traceback that matters.
        logged = crash is _PYTHON and all(re.search(r"ERROR:\S*:|ERROR[ \]]", line.text) for line in before)
        return bool(before) and (not logged or "NoneType" in self.evidence[crash][-1].text)

    def _cause(self, failure: FailurePattern, quoted: int) -> Cause:
        lines = self.evidence[failure]
        if "terminate called" in lines[0].text:  # the exception's own words are on the next line
            quoted = next((at for at, line in enumerate(lines) if "what():" in line.text), quoted)
        return Cause(
            kind=failure.kind,
            summary=f"{failure.message}.",
            message=f"{failure.message}: {clipped(lines[quoted].text.strip(), 400)}",
            hint=failure.hint,
            step=self.step,
            lines=lines,
        )
