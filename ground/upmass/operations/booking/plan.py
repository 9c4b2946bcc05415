"""What the planner hands to the booker."""

from dataclasses import dataclass, field

from upmass.builder import JobIdentity, Release
from upmass.core.board import GPU_WINDOW
from upmass.core.ids import job_of, new_run_id, slug
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger, WindowEntry
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Choice, Run, RunRequest, Slot
from upmass.operations.scheduling import Placer
from upmass.operations.session import Session
from upmass.operations.uplink import Inventory, Packer, UploadPlan
from upmass.tasking import CONTACT_SECONDS, Upload, Window


@dataclass(frozen=True)
class DeployContext:
    """What all the satellites of one command share."""

    session: Session
    ledger: Ledger
    request: DeployRequest
    asked: RunRequest
    """What each new run must meet: the request, with what it inherits from an earlier run."""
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
    rolls_back: bool
    given_up: list[Run]
    """The runs of this command's last attempt, if the job has changed since."""
    is_part: bool
    """One of several deploys that one command makes."""
    allow_secrets: list[str]

    @property
    def release(self) -> Release:
        return self.packer.release

    def is_of_job(self, run_id: str) -> bool:
        """Whether a run is of this job, in whichever version."""
        return job_of(run_id) == slug(self.release.job)

    def is_same_job(self, run: Run) -> bool:
        return self.identity.matches(run.release, run.job_hash)

    def new_run(self, plan: "SatellitePlan", asked: RunRequest) -> Run:
        """A run of this release whose windows are not placed yet."""
        sensor = None if asked.input_from else self.release.plan.capture
        return Run(
            **asked.model_dump(),
            run_id=new_run_id(self.release.job),
            satellite_id=plan.satellite_id,
            job=self.release.job,
            release=self.release.id,
            job_hash=self.identity.job_hash,
            allow_secrets=self.allow_secrets,
            window=Slot(type=GPU_WINDOW, start=0, duration=self.duration),
            capture=Slot(type=sensor.window_type, start=0, duration=sensor.duration) if sensor else None,
            replaces=self.request.moves,
            deployed_at=self.now,
            uplink_bytes=0,
            choices=[plan.choice] if plan.choice else [],
        )


@dataclass
class SatellitePlan:
    """The uploads and bookings planned for one satellite."""

    satellite_id: str
    known: KnownWindows
    ahead: list[Run]
    """The runs that were booked, and had not begun, before anything was changed."""
    inventory: Inventory
    placer: Placer
    upload_plan: UploadPlan
    choice: Choice | None
    """This command's entry in the satellite's history of releases. A move makes none."""
    queued_bytes: int = 0
    uplinked_at: float = 0
    """When every upload that the runs need should be on board."""
    sent_bytes: int = 0
    runs: list[Run] = field(default_factory=list)
    """The runs that this command books, or has booked in an earlier attempt."""
    existing: list[Run] = field(default_factory=list)
    """Runs that were already booked, and meet the request."""
    kept: list[Run] = field(default_factory=list)
    """Runs that --replace or --until leaves on their old release or options."""
    abandoned: list[Run] = field(default_factory=list)
    """Runs of an earlier attempt that it is too late to book, or that are no longer needed."""
    late_windows: list[WindowEntry] = field(default_factory=list)
    """Windows that were booked after another machine took the turn, and that the store therefore lacks."""
    notes: list[str] = field(default_factory=list)

    @property
    def safe_start(self) -> float:
        """The earliest start that leaves time for the uplink and for one contact."""
        return self.uplinked_at + CONTACT_SECONDS

    def anonymous_windows(self) -> list[Window]:
        """The GPU windows ahead that may be any job's."""
        known = self.known
        return [
            w
            for w in known.standing
            if w.type == GPU_WINDOW and w.start > known.now and known.is_anonymous(w)
        ]
