"""A run is one execution of a release on one satellite. Each of its windows is a slot.

The ledger stores these records, so their field names are a stored format and must not change.
Times are Unix seconds on the service's clock.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from upmass.core.ids import job_of, slug
from upmass.operations.names import is_same_name
from upmass.tasking import CONTACT_SECONDS


class Record(BaseModel):
    # A newer upmass may share the ledger, so fields that this version does not know are kept.
    model_config = ConfigDict(extra="allow")


class Slot(Record):
    """One window of a run."""

    type: str
    start: int
    duration: int
    program: str = ""
    """The upload that the window starts: the loader, or the capture script."""
    window_id: str | None = None
    in_doubt: bool = False
    """A request to book it was sent, and it is not known whether that took effect."""
    booked_at: float | None = None
    matched_by_time: bool = False
    """Only its time shows that the window with this id is the one asked for. It may be a teammate's."""

    @property
    def end(self) -> int:
        return self.start + self.duration

    @property
    def middle(self) -> float:
        return self.start + self.duration / 2


@dataclass(frozen=True)
class WindowTag:
    """How a field is written in the GPU window's arguments, and whether "already booked" compares it."""

    name: str | None
    """None if no window carries the field."""
    compared: Literal["always", "if asked", "never"] = "always"
    is_users_name: bool = False
    """It may be any text, so the window carries a short form of it."""


class RunRequest(Record):
    """What a run must meet, apart from its release and its time.

    A field that is added here needs no further code to persist. It is stored with the run, is written in the
    window's arguments under its own name, is kept by `move`, --replace and `rollback`, and must be equal for
    a run to count as already booked. A `WindowTag` gives it another name or rule. Its default must describe
    the runs that were stored before the field existed.
    """

    parameters: Annotated[dict[str, str], WindowTag("set")] = {}
    target: Annotated[str | None, WindowTag("over")] = None
    """Its place's position, as `LAT,LON`."""
    place_name: Annotated[str, WindowTag("place", "if asked", is_users_name=True)] = ""
    """Its place's name, which plain --over does not give. Compare names with `is_same_name`."""
    campaign: Annotated[str | None, WindowTag("for", is_users_name=True)] = None
    """The campaign that booked it. `apply` may cancel the run, so it never satisfies another command."""
    daily_budget: Annotated[int | None, WindowTag(None, "never")] = None
    """That campaign's budget in seconds, as last applied. `rollback` and `move` do not read its file."""
    aperture: Annotated[str | None, WindowTag("aim", "never")] = None
    """The aperture is not compared directly, as the job may name one too. The resulting pointing is."""
    # The next four fields only choose a run's time. They are not compared, because the time itself is.
    min_elevation: Annotated[float | None, WindowTag("elev", "never")] = None
    """None if the run has no target, or if a version-1 record did not store its pass conditions."""
    daylight: Annotated[bool, WindowTag("sun", "never")] = False
    tle: Annotated[str | None, WindowTag(None, "never")] = None
    """The file that gave the orbit."""
    every: Annotated[int | None, WindowTag("every", "never")] = None
    """The spacing of its series, or 0. None in a version-1 record without it."""
    input_from: Annotated[str | None, WindowTag("input")] = None

    @classmethod
    def is_set(cls, name: str, value: object) -> bool:
        """Whether a value is not None, "" or the field's default. 0 and False can count as set."""
        return value not in (None, "", cls.model_fields[name].default)


class ReleaseActivation(Record):
    """Records that a command made a run's release the one in use. `rollback` replays these records."""

    at: float
    number: int
    rollback: bool | None
    """Whether that command was a rollback. None if that is unknown, as for another machine's run."""

    @property
    def moment(self) -> tuple[int, int]:
        """The sort key. The service's clock has whole seconds, so `number` breaks ties."""
        return int(self.at), self.number


class SourceCapture(Record):
    """When and where the capture was taken that an `--input-from` run works on."""

    start: int
    end: int
    target: str | None = None


class Run(RunRequest):
    run_id: str
    satellite_id: str
    job: Annotated[str, WindowTag("name", is_users_name=True)]
    release: str
    job_hash: Annotated[str | None, WindowTag("job")] = None
    """The same for releases that differ only in upmass's own files. See `builder/identity.py`."""
    job_duration: Annotated[int | None, WindowTag("needs")] = None
    """The window's length by the job file, which --duration may have overruled. None before upmass 0.3."""
    allow_secrets: list[str] = []
    """The files of its release that its job allowed to look like secrets."""
    window: Slot
    capture: Slot | None = None
    source_capture: SourceCapture | None = None
    uplink_bytes: int | None = None
    """What was uploaded for it. A series counts it all on its first run. None if that is not known."""
    state: Literal["planned", "booked", "cancelled", "dropped"] = "planned"
    """A `dropped` run was planned, and will not be booked."""
    pinned: bool = False
    """Its start was fixed by the user or by a plan, so upmass does not shift it to another time."""
    peak: Annotated[int | None, WindowTag("peak")] = None
    """When its pass is highest, by the orbit that placed it."""
    orbit_epoch: Annotated[int | None, WindowTag("orbit")] = None
    """When that orbit was measured."""
    replaces: Annotated[str | None, WindowTag("was")] = None
    rolled_back: Annotated[list[str], WindowTag("undo")] = []
    """The job hashes that had been rolled back when this run was booked."""
    awaits: list[str] = []
    """The packs that it needs and that no result had confirmed when it was booked."""
    deployed_at: float | None = None
    seen: dict[str, float] = {}
    """When each stage was first seen."""
    cancelled_at: float | None = None
    choices: list[ReleaseActivation] | None = None
    """Read it through `activations`. None for another machine's run, and in a version-1 record."""

    @property
    def request(self) -> RunRequest:
        return RunRequest(**self.model_dump(include=set(RunRequest.model_fields)))

    def may_be_of(self, job: str) -> bool:
        """Whether it is a run of that job, in whichever version, as far as its record can tell."""
        return self.job == slug(job) if self.has_only_slug else is_same_name(self.job, job)

    def is_surely_of(self, job: str) -> bool:
        """As `may_be_of`, but false if other names could have the same slug, as names outside ASCII do."""
        return self.may_be_of(job) and (not self.has_only_slug or (job.isascii() and self.job != "job"))

    @property
    def has_only_slug(self) -> bool:
        """Whether it was rebuilt from a window that does not carry its job's name."""
        return not (self.deployed_at or self.job_duration) and self.job == job_of(self.run_id)

    @property
    def activations(self) -> list[ReleaseActivation]:
        """Its activations. If none was recorded, one is assumed at the time when the run was first known."""
        at = self.deployed_at or min([self.start, *self.seen.values()])
        return [ReleaseActivation(at=at, number=0, rollback=None)] if self.choices is None else self.choices

    @property
    def has_no_window(self) -> bool:
        """Whether no window is booked for it, and no request for one is in doubt."""
        return not any(slot.window_id or slot.in_doubt for slot in self.slots)

    @property
    def may_run_though_cancelled(self) -> bool:
        """Whether it was cancelled so late that the satellite may not hear of that before it starts."""
        late = self.cancelled_at is not None and self.start < self.cancelled_at + CONTACT_SECONDS
        return late and not self.has_no_window

    def mark_cancelled(self, now: float) -> None:
        self.state, self.cancelled_at = "cancelled", self.cancelled_at or now

    @property
    def slots(self) -> list[Slot]:
        return [self.capture, self.window] if self.capture else [self.window]

    @property
    def start(self) -> int:
        return self.slots[0].start

    @property
    def seconds(self) -> int:
        """The time that is paid for."""
        return sum(slot.duration for slot in self.slots)

    @property
    def uploads(self) -> list[str]:
        return [*self.awaits, *(slot.program for slot in self.slots)]


# `window_request` writes these tags itself, so no field may use their names.
_OTHER_TAGS = ("capture", "target", "await")


def _tags() -> dict[str, WindowTag]:
    tags = {name: WindowTag(name) for name in RunRequest.model_fields}
    for name, field in Run.model_fields.items():
        if tag := next((each for each in field.metadata if isinstance(each, WindowTag)), None):
            tags[name] = tag
    names = [*_OTHER_TAGS, *(tag.name for tag in tags.values() if tag.name)]
    assert len(set(names)) == len(names), f"Two fields share a tag's name: {sorted(names)}"
    return tags


TAGS = _tags()
"""The tag of each field of `RunRequest`, and of the other fields of `Run` that its window carries."""
