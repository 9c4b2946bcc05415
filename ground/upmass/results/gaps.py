"""A run's gaps: steps that did not run, and outputs that are not here. `--strict` refuses a pass with any."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

Kind = Literal["skipped", "lacking", "partly_checked", "missing", "held", "dropped", "not_down", "damaged"]
_SUBJECTS = {"skipped": "step", "lacking": "command", "partly_checked": "kernel"}
_STATES = {"not_down": "not yet down", "lacking": "not installed", "partly_checked": "only partly checked"}
_SENTENCES = {
    "skipped": "step {} was skipped",
    "lacking": "a step went on without {}, which is not installed",
    "partly_checked": "the emulator checked only part of what kernel {} did",
    "missing": "output {} is missing",
    "held": "output {} is held on board, as it is over the downlink cap",
    "dropped": "output {} was held on board, and has since been deleted",
    "not_down": "{} has not come down yet",
    "damaged": "{} came down damaged",
}


class Gap(BaseModel):
    """A step that did not run, or an output that is not here.

    Attributes:
        kind: `skipped` for a step, or `lacking` for a command that a rehearsed step went on without.
            `partly_checked` for a kernel whose first launch was too large for the emulator to check whole.
            For an output: `missing` (the job wrote none, or it could not be sent),
            `held` (over the downlink cap), `dropped` (held, then deleted), `not_down` (yet) or `damaged`.
        name: The step, command, kernel or output, or the pattern that nothing matched.
    """

    kind: Kind
    name: str

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(self.name)


def summary(gaps: list[Gap]) -> str:
    """Count the gaps in words, such as `2 steps skipped, 1 output held`."""
    return ", ".join(
        f"{count} {_SUBJECTS.get(kind, 'output')}{'s' * (count > 1)} {_STATES.get(kind, kind)}"
        for kind, count in Counter(gap.kind for gap in gaps).items()
    )
