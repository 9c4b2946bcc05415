"""The report. `Report.model_dump(mode="json")` is the `--json` document."""

import json
import math
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from upmass.core.text import clipped

MAX_CELL_CHARACTERS = 2000

Verdict = Literal["pass", "fail", "incomplete", "unknown"]
Status = Literal["pass", "fail", "timeout", "skipped", "not_run", "interrupted"]


def _cell(value: Any) -> Any:
    """A job may record anything. What is not a plain value in strict JSON becomes text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if value is None or (isinstance(value, int) and abs(value) < 2**64):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return clipped(text, MAX_CELL_CHARACTERS)


def _label(value: Any) -> str:
    return "" if value is None else str(_cell(value))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Value = bool | int | float | str | None
Cell = Annotated[Value, BeforeValidator(_cell)]
Label = Annotated[str, BeforeValidator(_label)]


class _Model(BaseModel):
    model_config = ConfigDict(validate_assignment=True, from_attributes=True)


class Step(_Model):
    name: str
    status: Status
    exit_code: int | None = None
    started: float | None = Field(default=None, allow_inf_nan=False)  # seconds into the window
    seconds: float | None = Field(default=None, allow_inf_nan=False)
    reason: str | None = None


class Sample(_Model):
    name: str
    verdict: Verdict


class Device(_Model):
    name: str | None = None
    compute_capability: str | None = None
    memory_mib: int | None = None
    multiprocessors: int | None = None
    cuda_cores: int | None = None


class Line(_Model):
    number: int
    text: str


class Cause(_Model):
    """`message` stands alone. `summary` is the same without its quote, to be shown above `lines`."""

    message: str
    hint: str = ""
    kind: str = "runner"
    step: str | None = None
    lines: list[Line] = []
    file: str | None = None  # the output that `lines` are from, when they are not the log's
    summary: str | None = Field(default=None, exclude=True)


class Figure(_Model):
    name: Label = ""
    value: Cell = None
    unit: Label = ""
    step: Label = ""


class Table(_Model):
    name: Label = ""
    columns: Annotated[list[Label], BeforeValidator(_as_list)] = []
    rows: Annotated[list[Annotated[list[Cell], BeforeValidator(_as_list)]], BeforeValidator(_as_list)] = []
    step: Label = ""

    @property
    def width(self) -> int:
        return max([len(self.columns), *map(len, self.rows)])

    def grid(self, max_rows: int, max_columns: int) -> tuple[list[str], list[list[Value]]]:
        """The first columns and rows, made equal in length whatever the job recorded."""
        width = min(self.width, max_columns)
        columns = self.columns[:width] + [f"column {n + 1}" for n in range(len(self.columns), width)]
        return columns, [[*row[:width], *[None] * (width - len(row))] for row in self.rows[:max_rows]]


class File(_Model):
    """`unchecked` is a file that came down, for which the result has no hash."""

    name: str
    state: Literal["whole", "on_its_way", "damaged", "unchecked"]
    bytes: int
    path: Path | None = None


class Event(_Model):
    time: datetime
    label: str


class Condition(_Model):
    name: str
    held: bool
    detail: str = ""


class Report(_Model):
    format: int = 1
    verdict: Verdict
    steps: list[Step] = []
    engine: Literal["cuda", "cpu"] | None = None
    samples: list[Sample] = []
    devices: list[Device] = []
    nvcc_release: str | None = None
    bandwidth_gb_s: dict[str, float] | None = None
    causes: list[Cause] = []
    figures: list[Figure] = []
    tables: list[Table] = []
    files: list[File] = []
    notes: list[str] = []
    # Those of `notes` that the result itself holds, such as an output that did not come down.
    alerts: list[str] = Field(default=[], exclude=True)

    run_id: str | None = None
    satellite_id: str | None = None
    job: str | None = None
    release: str | None = None
    rehearsal: bool = False
    seconds: float | None = None
    window_seconds: float | None = None
    parameters: dict[str, Cell] = {}
    input: dict[str, Cell] | None = None
    timeline: list[Event] = []
    conditions: list[Condition] = []

    log: Path | None = None
    # The log's head, its tail and the lines around each cause, for the page.
    excerpt: list[Line] = Field(default=[], exclude=True, repr=False)
