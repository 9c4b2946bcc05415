"""A section of a log, such as one step's output, and how the failures found in it become causes."""

from dataclasses import dataclass, field

from upmass.core.text import clipped
from upmass.results.logs.failures import BY_KIND
from upmass.results.logs.patterns import FailurePattern
from upmass.results.report import Cause, Line

_PYTHON = BY_KIND["python"]


@dataclass
class Section:
    """A range of a log, which `Scan` fills in.

    Attributes:
        start: The offset of its first byte. It ends where the next section starts.
        step: The step that wrote it, if that is known.
        searched: Whether to look for failures in it.
        evidence: For each failure found, the first lines that show it.
        last_lines: The lines that it ends with.
    """

    start: int = 0
    step: str | None = None
    searched: bool = True
    evidence: dict[FailurePattern, list[Line]] = field(default_factory=dict)
    last_lines: list[Line] = field(default_factory=list)

    def causes(self) -> list[Cause]:
        """Return the causes in the log's order, since the first failure tends to cause the others."""
        found = [failure for failure, lines in self.evidence.items() if lines]
        explained = [failure for failure in found if not failure.symptom] or found[:1]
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
        return [*causes, traceback]

    def _cause(self, failure: FailurePattern, quoted: int) -> Cause:
        lines = self.evidence[failure]
        return Cause(
            kind=failure.kind,
            summary=f"{failure.message}.",
            message=f"{failure.message}: {clipped(lines[quoted].text.strip(), 400)}",
            hint=failure.hint,
            step=self.step,
            lines=lines,
        )
