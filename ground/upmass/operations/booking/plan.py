"""What the planner hands to the booker."""

from dataclasses import dataclass, field

from upmass.builder import JobIdentity, Release
from upmass.operations.ledger import Ledger
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Run
from upmass.operations.scheduling import Placer
from upmass.operations.session import Session
from upmass.operations.uplink import Packer, UploadPlan
from upmass.tasking import CONTACT_SECONDS, Upload, Window


@dataclass(frozen=True)
class DeployContext:
    """What all the satellites of one command share."""

    session: Session
    ledger: Ledger
    request: DeployRequest
    packer: Packer
    identity: JobIdentity
    duration: int
    uploads: list[Upload]
    """The service's list of uploads, for every satellite."""
    now: float
    loader_hash: str | None
    """An older loader to use if it is on board, so that a rollback sends nothing."""
    first_attempt_times: frozenset[float]
    """When the deploy that is being resumed was planned. A relative --start counts from then."""

    @property
    def release(self) -> Release:
        return self.packer.release


@dataclass
class SatellitePlan:
    """The uploads and bookings planned for one satellite."""

    satellite_id: str
    windows: list[Window]
    """The satellite's windows, as listed before anything was changed."""
    placer: Placer
    upload_plan: UploadPlan
    queued_bytes: int
    uplinked_at: float
    """When every upload that the runs need should be on board."""
    sent_bytes: int = 0
    runs: list[Run] = field(default_factory=list)
    """The runs that this command books, or has booked in an earlier attempt."""
    existing: list[Run] = field(default_factory=list)
    """Runs that were already booked, and are identical to what was asked for."""
    kept: list[Run] = field(default_factory=list)
    """Runs that --replace leaves on their old release."""
    abandoned: list[Run] = field(default_factory=list)
    """Runs of an earlier attempt that it is too late to book, or that are no longer needed."""
    notes: list[str] = field(default_factory=list)

    @property
    def safe_start(self) -> float:
        """The earliest start that leaves time for the uplink and for one contact."""
        return self.uplinked_at + CONTACT_SECONDS
