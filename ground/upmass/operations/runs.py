"""A run is one execution of a release on one satellite. Each of its windows is a slot.

The ledger stores these records, so their field names are a stored format and must not change.
Times are Unix seconds on the service's clock.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict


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

    @property
    def end(self) -> int:
        return self.start + self.duration


class Run(Record):
    run_id: str
    satellite_id: str
    job: str
    release: str
    job_hash: str | None = None
    """The same for releases that differ only in upmass's own files. See `builder/identity.py`."""
    window: Slot
    capture: Slot | None = None
    parameters: dict[str, str] = {}
    target: str | None = None
    aperture: str | None = None
    input_from: str | None = None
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

    @property
    def slots(self) -> list[Slot]:
        return [self.capture, self.window] if self.capture else [self.window]

    @property
    def start(self) -> int:
        return self.slots[0].start

    @property
    def uploads(self) -> list[str]:
        return [*self.awaits, *(slot.program for slot in self.slots)]
