"""A run is one execution of a release on one satellite. Each of its windows is a slot.

The ledger stores these records, so their field names are a stored format and must not change.
Times are Unix seconds on the service's clock.
"""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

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


class RunRequest(Record):
    """What a run must meet, apart from its release and its time.

    It is stored with the run and travels in the window's arguments. `move`, --replace and `rollback` copy it
    whole, so they keep a field that is added here.
    """

    parameters: dict[str, str] = {}
    target: str | None = None
    """Its place's position, as `LAT,LON`."""
    place_name: str = ""
    """Its place's name, which plain --over does not give. Compare names with `is_same_name`."""
    campaign: str | None = None
    """The name of the campaign that booked it."""
    aperture: str | None = None
    daylight: bool = False
    min_elevation: float | None = None
    """None with no target, and in a version-1 record without the conditions of its pass."""
    tle: str | None = None
    """The file that gave the orbit. No window carries it."""
    every: int | None = None
    """The spacing of its series, or 0. None in a version-1 record without it."""
    input_from: str | None = None


class Choice(Record):
    """A command that made a run's release the one in use. `rollback` reads these as a history."""

    at: float
    number: int
    rollback: bool | None
    """None if the command is not known."""

    @property
    def moment(self) -> tuple[int, int]:
        """The service tells the time in whole seconds, so the number orders the choices within one."""
        return int(self.at), self.number


class SourceCapture(Record):
    """When and where the capture was taken that an `--input-from` run works on."""

    start: int
    end: int
    target: str | None = None


class Run(RunRequest):
    run_id: str
    satellite_id: str
    job: str
    release: str
    job_hash: str | None = None
    """The same for releases that differ only in upmass's own files. See `builder/identity.py`."""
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
    """The user chose its start, so it is never moved."""
    replaces: str | None = None
    awaits: list[str] = []
    """The packs that it needs and that no result had confirmed when it was booked."""
    deployed_at: float | None = None
    seen: dict[str, float] = {}
    """When each stage was first seen."""
    cancelled_at: float | None = None
    choices: list[Choice] | None = None
    """None for another machine's run, and in a version-1 record without them."""

    @property
    def request(self) -> RunRequest:
        return RunRequest(**self.model_dump(include=set(RunRequest.model_fields)))

    @property
    def history(self) -> list[Choice]:
        """Its choices. One that was not recorded came no later than the ledger first knew of the run."""
        at = self.deployed_at or min([self.start, *self.seen.values()])
        return [Choice(at=at, number=0, rollback=None)] if self.choices is None else self.choices

    @property
    def is_untouched(self) -> bool:
        """Whether it surely has no window."""
        return not any(slot.window_id or slot.in_doubt for slot in self.slots)

    @property
    def may_run_though_cancelled(self) -> bool:
        """Whether no contact was sure to come between its cancellation and its start."""
        late = self.cancelled_at is not None and self.start < self.cancelled_at + CONTACT_SECONDS
        return late and not self.is_untouched

    def mark_cancelled(self, now: float) -> None:
        self.state, self.cancelled_at = "cancelled", self.cancelled_at or now

    @property
    def slots(self) -> list[Slot]:
        return [self.capture, self.window] if self.capture else [self.window]

    @property
    def start(self) -> int:
        return self.slots[0].start

    @property
    def uploads(self) -> list[str]:
        return [*self.awaits, *(slot.program for slot in self.slots)]


def choices_in_order(runs: Iterable[Run]) -> list[tuple[Choice, Run]]:
    """The history of releases that these runs record, oldest first."""
    return sorted(((choice, run) for run in runs for choice in run.history), key=lambda pair: pair[0].moment)
