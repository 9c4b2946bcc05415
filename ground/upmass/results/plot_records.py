"""What a job says with `record.plot` about one of its outputs, so that the ground can draw it."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from upmass.results.cells import Label
from upmass_onboard.outputs import plain_name

_End = Annotated[float, Field(gt=-1e100, lt=1e100)]
_Axis = tuple[Label, _End, _End]
_Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
_USAGE = (
    'x, y and values each take ("label (unit)", first, last), classes a list of names,'
    ' and colours a "#rrggbb" for each class.'
)


class OutputPlot(BaseModel, extra="forbid"):
    """How the page draws an output: a grey image, or a .npy file of one or two dimensions.

    Attributes:
        file: The output's name among the report's `files`.
        x: The label of the horizontal axis, and the positions of its first and last value or column.
        y: The same for the first and last row. It does not apply to a line.
        values: The label of the values. For an image, it may come with what black and white stand for.
        decibels: Whether the values are powers, to be shown as 10 log10 of each.
        classes: For a map of class numbers, the names of the classes. It is empty if they have none.
        colours: The colour of each class, as `#rrggbb`. If it is empty, the page chooses them.
        step: The step that recorded it.
    """

    file: str
    x: _Axis | None = None
    y: _Axis | None = None
    values: str | _Axis = ""
    decibels: bool = False
    classes: list[Label] | None = None
    colours: list[_Colour] = []
    step: Label = ""

    @model_validator(mode="after")
    def _has_a_colour_for_each_class(self) -> Self:
        if self.colours and len(self.colours) != len(self.classes or ()):
            raise ValueError("there must be as many colours as classes")
        return self


def read_plots(
    records: list[dict[str, Any]], run_id: str, names: set[str]
) -> tuple[list[OutputPlot], list[str]]:
    """Return the plots of the files in `names`, and a sentence on each record that cannot be used."""
    plots, problems = {}, []
    for record in records:
        try:
            plot = OutputPlot.model_validate(record)
        except ValidationError as error:
            first = error.errors()[0]
            why = ": ".join(map(str, [*first["loc"][:1], first["msg"]]))
            problems.append(f"record.plot cannot draw {record.get('file')} ({why}). {_USAGE}")
            continue
        # A file that was not sent is no problem here: it may be no output, or else it is reported as a gap.
        if name := next(filter(names.__contains__, _possible_names(plot.file, run_id)), None):
            plots[name] = plot.model_copy(update={"file": name})
    return list(plots.values()), list(dict.fromkeys(problems))


def _possible_names(path: str, run_id: str) -> Iterator[str]:
    """Yield the names that a file may have come down under. Its path may begin with the job's folder."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    for start in range(len(parts) if path.startswith("/") else 1):
        yield f"{run_id}_{plain_name('/'.join(parts[start:]).removeprefix(f'{run_id}_'))}"
