"""What a run leaves unproved or undelivered, whatever its verdict. `--strict` refuses a pass with any."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    from upmass.results.report import Report

Kind = Literal["skipped", "lacking", "missing", "held", "dropped", "not_down", "damaged"]
_SUBJECTS = {"skipped": "step", "lacking": "command"}


class Gap(BaseModel):
    """A step that did not run, or an output that is not here.

    Attributes:
        kind: `skipped` for a step, or `lacking` for a command that a rehearsed step went on without.
            For an output: `missing` (the job wrote none, or it could not be sent),
            `held` (over the downlink cap), `dropped` (held, then deleted), `not_down` (yet) or `damaged`.
        name: The step, the command, the output, or the pattern that nothing matched.
    """

    kind: Kind
    name: str


def find_gaps(report: "Report") -> Iterator[Gap]:
    yield from (Gap(kind="skipped", name=step.name) for step in report.steps if step.status == "skipped")
    lacking = (name for step in report.steps if step.status == "pass" for name in step.lacking)
    yield from (Gap(kind="lacking", name=name) for name in dict.fromkeys(lacking))
    yield from (Gap(kind="missing", name=loss.name) for loss in report.losses if loss.is_gap)
    fetched = {file.name for file in report.files if file.path}
    for output in report.held:
        if output.path.rpartition("/")[2] not in fetched:
            yield Gap(kind=output.state, name=output.name)
    for file in report.files:
        if file.state in ("on_its_way", "damaged") and file.name.startswith(f"{report.run_id}_"):
            yield Gap(kind="damaged" if file.state == "damaged" else "not_down", name=file.name)


def summary(gaps: list[Gap]) -> str:
    """Count them in words, such as `2 steps skipped, 1 output held`."""
    return ", ".join(
        f"{count} {_SUBJECTS.get(kind, 'output')}{'s' * (count > 1)}"
        f" {'not yet down' if kind == 'not_down' else kind}"
        for kind, count in Counter(gap.kind for gap in gaps).items()
    )
