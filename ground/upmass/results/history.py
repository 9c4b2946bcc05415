"""A mission's runs side by side. `History.model_dump(mode="json")` is the document that `--json` prints."""

from collections import Counter

from pydantic import BaseModel, Field, computed_field

from upmass.results.cells import Value
from upmass.results.emulated_rates import EMULATED
from upmass.results.gaps import Gap
from upmass.results.report import Figure, Report


class HistoryRun(BaseModel):
    """One run of a history. Times are Unix seconds.

    Attributes:
        run_id: The run's id.
        satellite_id: The satellite.
        job: The job's name.
        start: The GPU window's start.
        duration: Its length, in seconds.
        release: The id of the release.
        parameters: The values that it ran with; before its result is down, those that were set for it.
        target: The latitude and longitude that it was booked over, in degrees.
        capture_start: When its capture's window opens.
        capture_end: When that window closes.
        stage: How far it has come, as in `RunStatus`.
        verdict: Its report's verdict, or None until the result is down.
        gaps: Its skipped steps, and its outputs that are not down.
        seconds: How long it ran.
        figures: Its report's figures.
        bytes_up: What its deploy sent. A series counts it all on its first run. None if that is not known.
        bytes_down: The size of all its files in the bucket. None if no bucket is set.
    """

    run_id: str
    satellite_id: str
    job: str
    start: int
    duration: int
    release: str
    parameters: dict[str, Value] = {}
    target: tuple[float, float] | None = None
    capture_start: int | None = None
    capture_end: int | None = None
    stage: str
    verdict: str | None = None
    gaps: list[Gap] = []
    seconds: float | None = None
    figures: list[Figure] = []
    bytes_up: int | None = None
    bytes_down: int | None = None

    @property
    def is_booked(self) -> bool:
        """Whether it has, or had, a window."""
        return self.stage not in ("cancelled", "not booked")

    @property
    def outcome(self) -> str:
        """Its verdict, or else its stage."""
        return self.verdict or self.stage

    @property
    def values(self) -> dict[str, Value]:
        """Its figures by name and unit. A name that it recorded again gets a number: `speed (m/s) #2`.

        A rate or a time from a run on the emulator is left out, since it measures nothing.
        """
        seen = Counter[str]()
        values = {}
        for figure in (each for each in self.figures if not each.unit.endswith(EMULATED)):
            label = f"{figure.name} ({figure.unit})" if figure.unit else figure.name
            seen[label] += 1
            values[label if seen[label] == 1 else f"{label} #{seen[label]}"] = figure.value
        return values


class HistoryTotals(BaseModel):
    """The sums over a history's runs.

    Attributes:
        runs: How many there are.
        outcomes: How many have each verdict or, with no result, each stage.
        window_seconds: The length of their GPU windows, apart from those that were cancelled or never booked.
        bytes_up: What their deploys are known to have sent.
        bytes_down: The size of their files in the bucket.
    """

    runs: int
    outcomes: dict[str, int]
    window_seconds: int
    bytes_up: int
    bytes_down: int


class History(BaseModel):
    """Runs side by side. `write_html` and `write_csv` save it.

    Attributes:
        format: The version of the JSON document.
        runs: The runs, earliest first.
        reports: By run id, the reports that were asked for. They are not in the JSON.
    """

    format: int = 1
    runs: list[HistoryRun]
    reports: dict[str, Report] = Field(default={}, exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def totals(self) -> HistoryTotals:
        """The sums over `runs`."""
        return HistoryTotals(
            runs=len(self.runs),
            outcomes=Counter(run.outcome for run in self.runs),
            window_seconds=sum(run.duration for run in self.runs if run.is_booked),
            bytes_up=sum(run.bytes_up or 0 for run in self.runs),
            bytes_down=sum(run.bytes_down or 0 for run in self.runs),
        )

    @property
    def figure_labels(self) -> list[str]:
        """The keys of all its runs' `values`, in order of first use."""
        return list(dict.fromkeys(label for run in self.runs for label in run.values))
