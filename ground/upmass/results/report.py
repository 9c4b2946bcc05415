"""The report and its parts. `Report.model_dump(mode="json")` is the document that `--json` prints."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, computed_field

from upmass.core.conditions import Condition
from upmass.results.cells import Cell, Label, Value, as_list
from upmass.results.disk import DiskAccount, HeldOutput
from upmass.results.estimates import Estimate
from upmass.results.gaps import Gap
from upmass.results.losses import Loss
from upmass.results.plot_records import OutputPlot

Verdict = Literal["pass", "fail", "incomplete", "unknown"]
StepStatus = Literal["pass", "fail", "timeout", "skipped", "not_run", "interrupted"]


class _Model(BaseModel):
    model_config = ConfigDict(validate_assignment=True, from_attributes=True)


class Step(_Model):
    """How one step of a job ended.

    Attributes:
        name: The step's name in the job.
        status: `pass`, `fail`, `timeout`, `skipped`, `not_run` (the run stopped before it) or `interrupted`
            (the run was cut off during it).
        exit_code: Its exit status, or minus the number of the signal that ended it. None if it has none.
        started: When it began, in seconds into the window.
        seconds: How long it ran.
        reason: Why it was skipped, or failed for more than its exit status.
        lacking: In a rehearsal, the board's commands that it called and this machine lacks.
    """

    name: str
    status: StepStatus
    exit_code: int | None = None
    started: float | None = Field(default=None, allow_inf_nan=False)
    seconds: float | None = Field(default=None, allow_inf_nan=False)
    reason: str | None = None
    lacking: list[Label] = []


class Sample(_Model):
    """One run of an NVIDIA CUDA sample, as found in the log.

    Attributes:
        name: The sample, such as `deviceQuery`.
        verdict: `pass`, `fail`, or `incomplete` if it printed no result.
    """

    name: str
    verdict: Verdict


class Device(_Model):
    """A GPU, as the log or the result describes it. What neither gives is None.

    Attributes:
        name: The name that the driver reports.
        compute_capability: For example `5.3`.
        memory_mib: Its global memory, in MiB.
        multiprocessors: The number of streaming multiprocessors.
        cuda_cores: The total number of CUDA cores.
    """

    name: str | None = None
    compute_capability: str | None = None
    memory_mib: int | None = None
    multiprocessors: int | None = None
    cuda_cores: int | None = None


class Line(_Model):
    """One line of a log.

    Attributes:
        number: Its line number, from 1.
        text: Its text, without control characters, and shortened if it is long.
    """

    number: int
    text: str


class Cause(_Model):
    """One reason why a run did not pass.

    Attributes:
        message: What went wrong, quoting the log where that helps.
        hint: What to do about it.
        kind: The class of failure, such as `segfault`. docs/reference/formats.md lists them.
        step: The step in which it happened, if that is known.
        lines: The lines that show it.
        file: The output file that `lines` come from, or None if they come from the run's log.
        summary: `message` without the quotation, for display above `lines`. It is not in the JSON.
        finding: What the emulator found and where, if one of `lines` quotes that. It is not in the JSON.
    """

    message: str
    hint: str = ""
    kind: str = "runner"
    step: str | None = None
    lines: list[Line] = []
    file: str | None = None
    summary: str | None = Field(default=None, exclude=True)
    finding: str = Field(default="", exclude=True)


class Figure(_Model):
    """One named value that the job recorded or a sample printed.

    Attributes:
        name: What was measured.
        value: The value. One that strict JSON cannot hold as a scalar, such as NaN, is text.
        unit: Its unit, or an empty string.
        step: The step that recorded it, or an empty string.
    """

    name: Label = ""
    value: Cell = None
    unit: Label = ""
    step: Label = ""


class Table(_Model):
    """A table that the job recorded or a sample printed.

    Attributes:
        name: The table's title.
        columns: The column headings.
        rows: The rows as recorded, which may differ in length. `grid` makes them rectangular.
        step: The step that recorded it, or an empty string.
    """

    name: Label = ""
    columns: Annotated[list[Label], BeforeValidator(as_list)] = []
    rows: Annotated[list[Annotated[list[Cell], BeforeValidator(as_list)]], BeforeValidator(as_list)] = []
    step: Label = ""

    @property
    def width(self) -> int:
        """The number of columns, counting those that have no heading."""
        return max([len(self.columns), *map(len, self.rows)])

    def grid(self, max_rows: int, max_columns: int) -> tuple[list[str], list[list[Value]]]:
        """Return the table as a rectangle, padding short rows with None.

        Args:
            max_rows: The most rows to return.
            max_columns: The most columns to return.

        Returns:
            The headings and the rows.
        """
        width = min(self.width, max_columns)
        columns = self.columns[:width] + [f"column {n + 1}" for n in range(len(self.columns), width)]
        return columns, [[*row[:width], *[None] * (width - len(row))] for row in self.rows[:max_rows]]


class File(_Model):
    """One of the files that a run sent down.

    Attributes:
        name: The name that it had in /outbox.
        state: `whole` (it matches the hash in the result), `damaged` (it does not), `on_its_way` (it is
            listed but has not arrived) or `unchecked` (it has arrived, and the result has no hash for it).
        bytes: Its size as the result lists it, or the local copy's size if it is not listed.
        path: The local copy, or None if it has not arrived.
        written_as: The name that the job gave it, if that was taken by another output or was too long.
    """

    name: str
    state: Literal["whole", "on_its_way", "damaged", "unchecked"]
    bytes: int
    path: Path | None = None
    written_as: str | None = None


class Event(_Model):
    """One entry in a run's timeline.

    Attributes:
        time: When it happened.
        label: What happened, such as `Run began`.
    """

    time: datetime
    label: str


class ModelRun(_Model):
    """A network that a step loaded.

    Attributes:
        name: Its name in the job file.
        updates: How many updates its weights have had since their base.
        self_check: `passed`, `passed with plain calls` if cuDNN's fused call did not serve, or `failed`.
        exact: Whether its weights are float32, unchanged.
        snr_db: The ratio of float32's output to the error, as measured on the ground. None if it was not.
        agreement: The share of top classes, the mean IoU of masks or the F1 of boxes there, if it has any.
        samples: How many samples those two were measured on.
        task: By which `agreement` was measured: `classify`, `segment` or `detect`.
        interval: Where `agreement`, or else `snr_db`, lies for all such samples, with 95% confidence.
        boxes: For a detector: the original's boxes, how many of them were kept, and how many were added.
    """

    name: Label = ""
    updates: int = 0
    self_check: Label = ""
    exact: bool = False
    snr_db: float | None = Field(default=None, allow_inf_nan=False)
    agreement: float | None = Field(default=None, allow_inf_nan=False)
    samples: int = 0
    task: Label | None = None
    interval: tuple[FiniteFloat, FiniteFloat] | None = None
    boxes: tuple[int, int, int] | None = None


class Report(_Model):
    """The review of a run, a rehearsal or a log. `model_dump(mode="json")` gives the `--json` document.

    Attributes:
        format: The version of the JSON document.
        verdict: `pass`, `fail`, `incomplete` (cut off, or the result or its log is missing) or `unknown`
            (there is nothing trustworthy to judge).
        steps: How each step of the job ended.
        engine: Where kernels ran: `cuda` for a GPU, `cpu` for the emulator, or None if that is not known.
        samples: The CUDA samples found in the log.
        devices: The GPUs that the log or the result describes.
        nvcc_release: The CUDA release that `nvcc -V` printed, such as `10.0`.
        compiler: For a rehearsal that ran nvcc, the compilers that took the place of the board's.
        bandwidth_gb_s: bandwidthTest's results in GB/s, under the keys `h2d`, `d2h` and `d2d`. None for a run
            on the emulator.
        causes: Why the run did not pass. Every `fail` has at least one.
        models: The networks that the job loaded.
        figures: The values that the job recorded, then those that samples printed.
        tables: The tables that the job recorded, then those that samples printed.
        plots: How the page draws the outputs that the job described with `record.plot`.
        files: The run's files, and whether each has arrived intact.
        notes: Remarks that do not change the verdict.
        alerts: Those of `notes` that may need action, such as a missing output. They are not a separate
            key in the JSON.
        awaits_log: Whether it would be a pass but for a log that is not down, or is damaged. It is not in the
            JSON.
        run_id: The run's id, or None for a plain log.
        satellite_id: The satellite that it ran on, if that is known.
        job: The job's name.
        release: The id of the release that ran.
        rehearsal: Whether it ran on the ground.
        seconds: How long the run took.
        window_seconds: The length of its window.
        parameters: The values of the job's parameters in this run.
        input: What the result says of the run's input, if it had one.
        target: The latitude and longitude that it was booked over, in degrees.
        place: The name of the place there, if a campaign gave it one.
        capture_start: When its capture's window opened.
        capture_end: When that window closed.
        held: Its outputs that were over the downlink cap, and what is known of each since.
        losses: The outputs that will never come down, and why.
        disk: The board's disk, as it left it.
        estimate: For a rehearsal with no GPU, a lower bound on its kernels' time on the board.
        emulator_notes: What such a rehearsal left unchecked, or allowed.
        partly_checked: The kernels with a launch that was too large for the emulator to check whole.
        uplink_bytes: For a rehearsal, what was sent to the twin.
        timeline: What happened to the run, and when.
        conditions: For a rehearsal, which properties of the board it reproduced.
        log: The local path of the log.
        excerpt: The log's head, its tail and the lines around each cause. It is not in the JSON.
    """

    format: int = 1
    verdict: Verdict
    steps: list[Step] = []
    engine: Literal["cuda", "cpu"] | None = None
    samples: list[Sample] = []
    devices: list[Device] = []
    nvcc_release: str | None = None
    compiler: str | None = None
    bandwidth_gb_s: dict[str, float] | None = None
    causes: list[Cause] = []
    models: list[ModelRun] = []
    figures: list[Figure] = []
    tables: list[Table] = []
    plots: list[OutputPlot] = []
    files: list[File] = []
    notes: list[str] = []
    alerts: list[str] = Field(default=[], exclude=True)
    awaits_log: bool = Field(default=False, exclude=True)

    run_id: str | None = None
    satellite_id: str | None = None
    job: str | None = None
    release: str | None = None
    rehearsal: bool = False
    seconds: float | None = None
    window_seconds: float | None = None
    parameters: dict[str, Cell] = {}
    input: dict[str, Cell] | None = None
    target: tuple[float, float] | None = None
    place: str | None = None
    capture_start: datetime | None = None
    capture_end: datetime | None = None
    held: list[HeldOutput] = []
    losses: list[Loss] = []
    disk: DiskAccount | None = None
    estimate: Estimate | None = None
    emulator_notes: list[str] = []
    partly_checked: list[str] = []
    uplink_bytes: int | None = None
    timeline: list[Event] = []
    conditions: list[Condition] = []

    log: Path | None = None
    excerpt: list[Line] = Field(default=[], exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gaps(self) -> list[Gap]:
        """The skipped steps, and the outputs that are not here. `--strict` refuses a pass with any."""
        gaps = [Gap(kind="skipped", name=step.name) for step in self.steps if step.status == "skipped"]
        lacking = (name for step in self.steps if step.status == "pass" for name in step.lacking)
        gaps += (Gap(kind="lacking", name=name) for name in dict.fromkeys(lacking))
        gaps += (Gap(kind="partly_checked", name=name) for name in self.partly_checked)
        gaps += (Gap(kind="missing", name=loss.name) for loss in self.losses if loss.is_gap)
        fetched = {file.name for file in self.files if file.path}
        for output in self.held:
            if output.path.rpartition("/")[2] not in fetched:
                gaps.append(Gap(kind=output.state, name=output.name))
        for file in self.files:
            if file.state in ("on_its_way", "damaged") and file.name.startswith(f"{self.run_id}_"):
                gaps.append(Gap(kind="damaged" if file.state == "damaged" else "not_down", name=file.name))
        return gaps

    def passed(self, strict: bool = False) -> bool:
        """Whether the verdict is `pass`, and if `strict`, with no gaps."""
        return self.verdict == "pass" and not (strict and self.gaps)

    def check_held(self, account: DiskAccount) -> None:
        """Update `held`, and the notes about it, from the disk as a later run left it."""
        before = [str(output) for output in self.held]
        for output in self.held:
            output.check_against(account)
        after = dict(zip(before, map(str, self.held), strict=True))
        self.alerts = [after.get(text, text) for text in self.alerts]
        self.notes = [after.get(text, text) for text in self.notes]
