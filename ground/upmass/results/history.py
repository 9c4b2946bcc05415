"""A mission's runs side by side. `History.model_dump(mode="json")` is the document that `--json` prints."""

from collections import Counter, defaultdict

from pydantic import BaseModel, Field, computed_field, field_validator

from upmass.results.cells import Value
from upmass.results.emulated_rates import EMULATED
from upmass.results.gaps import Gap
from upmass.results.places import PlaceKey, place_labels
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
        gaps: Its report's gaps, such as skipped steps and outputs that are not down.
        seconds: How long it ran.
        figures: Its report's figures.
        bytes_up: What its deploy sent. A series counts it all on its first run. None if that is not known.
        bytes_down: The size of all its files in the bucket. None if no bucket is set.
        place: The name of the place at `target`. None if it has none, as with plain --over.
        campaign: The campaign that booked it.
        capture_seconds: The length of the sensor's window that it paid for. 0 on another run's capture.
        cause: The first reason why it did not pass.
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
    place: str | None = None
    campaign: str | None = None
    capture_seconds: int = 0
    cause: str | None = None

    @field_validator("target")
    @classmethod
    def _on_earth(cls, target: tuple[float, float] | None) -> tuple[float, float] | None:
        # It comes from a window's arguments or from a result, so it may be out of range.
        return target if target and abs(target[0]) <= 90 and abs(target[1]) <= 180 else None

    @property
    def is_failure(self) -> bool:
        """Whether it is overdue, or has a final verdict other than `pass`."""
        return self.stage == "overdue" or (self.stage == "result down" and self.verdict != "pass")

    @property
    def is_ahead(self) -> bool:
        """Whether it is booked, and its window has yet to close."""
        return self.stage in ("booked", "queued", "uplinking", "on board", "synced")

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


class HistoryPlace(BaseModel):
    """A place of a history, which is a name and a position together.

    Attributes:
        name: Its name, or None for a place from plain --over.
        target: Its latitude and longitude, in degrees.
        label: Its name on one short line, with its position if another place has the same name.
        runs: Its runs, earliest first. The JSON has their `run_ids`.
    """

    name: str | None
    target: tuple[float, float]
    label: str
    runs: list[HistoryRun] = Field(exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def run_ids(self) -> list[str]:
        """The ids of `runs`."""
        return [run.run_id for run in self.runs]


class HistoryTotals(BaseModel):
    """The sums over a history's runs.

    Attributes:
        runs: How many there are.
        outcomes: How many have each verdict or, with no result, each stage.
        window_seconds: The length of their GPU windows, apart from those that were cancelled or never booked.
        bytes_up: What their deploys are known to have sent.
        bytes_down: The size of their files in the bucket.
        capture_seconds: The length of their windows on sensors.
        paid_seconds: The length of all their windows, past and ahead: the GPU's and the sensors'.
    """

    runs: int
    outcomes: dict[str, int]
    window_seconds: int
    bytes_up: int
    bytes_down: int
    capture_seconds: int
    paid_seconds: int


class History(BaseModel):
    """Runs side by side. `write_html`, `write_csv` and `write_geojson` save it.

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
        on_gpu = sum(run.duration for run in self.runs if run.is_booked)
        on_sensors = sum(run.capture_seconds for run in self.runs)
        return HistoryTotals(
            runs=len(self.runs),
            outcomes=Counter(run.outcome for run in self.runs),
            window_seconds=on_gpu,
            bytes_up=sum(run.bytes_up or 0 for run in self.runs),
            bytes_down=sum(run.bytes_down or 0 for run in self.runs),
            capture_seconds=on_sensors,
            paid_seconds=on_gpu + on_sensors,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def places(self) -> list[HistoryPlace]:
        """The places of `runs`, in alphabetical order."""
        runs: dict[PlaceKey, list[HistoryRun]] = defaultdict(list)
        for run in self.runs:
            if run.target:
                runs[run.place, run.target].append(run)
        labels = place_labels(runs)
        return [
            HistoryPlace(name=key[0], target=key[1], label=labels[key], runs=runs[key])
            for key in sorted(runs, key=lambda key: labels[key].casefold())
        ]

    @property
    def failures(self) -> list[HistoryRun]:
        """The runs that did not pass or are overdue, latest first."""
        return [run for run in reversed(self.runs) if run.is_failure]

    @property
    def figure_labels(self) -> list[str]:
        """The keys of all its runs' `values`, in order of first use."""
        return list(dict.fromkeys(label for run in self.runs for label in run.values))
