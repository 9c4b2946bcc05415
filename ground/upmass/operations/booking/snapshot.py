"""What a command knows of one satellite before it says which runs it wants. It changes no booking."""

import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from upmass.builder import Release, identify
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.ids import new_run_id
from upmass.operations.booking.command import BookingCommand, DeployInput
from upmass.operations.booking.unfinished import split_resumable
from upmass.operations.booking.uploads import Uploads
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger
from upmass.operations.names import is_same_name
from upmass.operations.release_history import ReleaseInUse
from upmass.operations.runs import Run, RunRequest, Slot
from upmass.operations.scheduling import (
    LEAD_SECONDS,
    Calendar,
    GroundTarget,
    PassCriteria,
    Placer,
    Tle,
    load_tle,
)
from upmass.operations.session import Session
from upmass.operations.uplink import Packer, hash_of
from upmass.tasking import Satellite, Upload, Window


@dataclass(frozen=True)
class DeployContext:
    """What all the satellites of one command share."""

    session: Session
    ledger: Ledger
    command: BookingCommand
    source: DeployInput
    packer_of: Callable[[Release], Packer]
    listed_uploads: list[Upload]
    now: float
    last_attempt: list[Run]
    """The runs of this command's last attempt, if that was cut short."""


class SatelliteSnapshot:
    def __init__(self, context: DeployContext, satellite: Satellite, listed: list[Window] | None) -> None:
        self.session, self.ledger, self.now = context.session, context.ledger, context.now
        self.command, self.satellite, self.satellite_id = context.command, satellite, satellite.id
        self.notes: list[str] = []
        """What to tell the user. Each later step adds to it."""
        self._orbits: dict[str | None, Tle] = {}
        self.known = KnownWindows(self.session.client, self.ledger, satellite.id, listed)
        if not self.session.dry_run:
            self.known.save_changes(self.now)
        self.ahead = [run for run in self.known.runs() if run.window.start > self.now]
        """The runs of every job that are booked and have not begun, soonest first."""
        job = context.source.release.job
        self.runs = [run for run in self.ahead if run.may_be_of(job)]
        """Those of `ahead` that belong to this job, in any version or campaign."""
        self.recorded = [run for run in self.ledger.runs(satellite.id) if run.may_be_of(job)]
        """All the job's runs that the ledger has, the past and the cancelled ones too."""
        self.source, self._rolled_back = self._apply_rollbacks(context.source)

        earlier = [run for run in context.last_attempt if run.satellite_id == satellite.id]
        is_current = self.command.kind.resumes_past_attempt or any(
            run.start > self.now for run in context.last_attempt
        )
        # Check the release of the first run only. Later ones may belong to other jobs, and have been rebooked
        # because their capture moved.
        resumed = earlier if earlier and is_current and self.has_release(earlier[0]) else []
        if resumed and resumed[0].release != self.release.id:
            # upmass was upgraded since the first attempt, whose uploads and windows must still be used.
            release = self.ledger.release(resumed[0].release) or self.release
            self.source = replace(
                self.source, release=release, loader_hash=hash_of(resumed[0].window.program)
            )
        # Take the time from the runs on every satellite, since the attempt may have booked nothing on this
        # one.
        attempt = filter(self.has_release, context.last_attempt if is_current else [])
        self.attempted_at = {run.deployed_at for run in attempt if run.deployed_at}
        """When the resumed attempt was planned. A relative --start counts from then."""
        self.uploads = Uploads(
            self.ledger,
            satellite.id,
            context.listed_uploads,
            context.packer_of(self.release),
            self.now,
            capture=bool(self.release.plan.capture) and self.command.takes_capture,
            loader_hash=self.source.loader_hash,
            # With --resend, what an interrupted attempt has already resent is not sent once more.
            resend_before=min(self.attempted_at, default=math.inf) if self.command.resend else None,
        )
        self.earliest_start = max(int(self.now) + LEAD_SECONDS, math.ceil(self.uploads.safe_start))
        """The earliest start of a new run whose time upmass chooses."""
        self.unfinished, late, notes = split_resumable(resumed, self.known, self.uploads)
        """`unfinished` has the last attempt's runs that can be resumed, booked or not."""
        self.given_up = late if resumed else list(map(self.known.reconcile, earlier))
        """The last attempt's other runs, abandoned because the job has changed or it is too late."""
        self.notes += notes

    def _apply_rollbacks(self, source: DeployInput) -> tuple[DeployInput, tuple[str, ...]]:
        """Return the release to book, and the job hashes that count as rolled back once it is booked."""
        kind = self.command.kind
        if not kind.activates_release:
            return source, ()
        elsewhere = (
            [r for r in self.ledger.runs() if r.may_be_of(source.release.job)] if kind.spans_fleet else []
        )
        recorded = {run.run_id: run for run in self.runs + self.recorded + elsewhere}
        own = [run for run in recorded.values() if is_same_name(run.campaign, self.command.campaign)]
        in_use = ReleaseInUse.of(own)
        if kind.is_rollback or not (in_use.run and in_use.excludes(source.identity)):
            return source, in_use.rolled_back_after(source.identity.job_hash, kind.is_rollback)
        campaign, job = self.command.campaign, source.release.job
        where = f"in the campaign {campaign}" if campaign else f"on {self.satellite_id}"
        said = f"This release of {job} was rolled back {where}"
        named = min((r.run_id for r in own if source.identity.matches(r.release, r.job_hash)), default="RUN")
        scope = f"--campaign {shlex.quote(campaign)}" if campaign else f"{self.satellite_id} --replace"
        way_out = f"Edit the job, or ask for it by name: `upmass rollback {scope} --to {named}`."
        if kind.follows_rollbacks and (instead := input_from_run(self.ledger, in_use.run, source.origin)):
            self.notes.append(f"{said}, so release {in_use.run.release} is booked instead. {way_out}")
            return instead, in_use.rolled_back
        raise InputError(f"{said}. Nothing was sent or booked there.", way_out)

    @property
    def release(self) -> Release:
        return self.source.release

    def has_release(self, run: Run) -> bool:
        """Whether a run has this version of the job, whichever upmass booked it."""
        return self.source.identity.matches(run.release, run.job_hash)

    def owns(self, run: Run) -> bool:
        """Whether this command may change a run: it has this job, and the same campaign or lack of one."""
        is_of_job = run.is_surely_of(self.release.job) or self.has_release(run)
        return is_of_job and is_same_name(run.campaign, self.command.campaign)

    def new_run(self, request: RunRequest, duration: int | None = None) -> Run:
        """A run of this release. Its windows have their lengths, and are yet to be given their starts."""
        sensor = None if request.input_from else self.release.plan.capture
        return Run(
            **request.model_dump(),
            run_id=new_run_id(self.release.job),
            satellite_id=self.satellite_id,
            job=self.release.job,
            release=self.release.id,
            job_hash=self.source.identity.job_hash,
            job_duration=self.source.duration,
            rolled_back=list(self._rolled_back),
            allow_secrets=self.source.allow_secrets,
            window=Slot(type=GPU_WINDOW, start=0, duration=duration or self.source.duration),
            capture=Slot(type=sensor.window_type, start=0, duration=sensor.duration) if sensor else None,
            deployed_at=self.now,
            uplink_bytes=0,
        )

    def placer(self, without: Iterable[Run] = ()) -> Placer:
        """The satellite's free time, if these runs were cancelled. Each call gives a new placer."""
        known = self.known
        given_up = [run for run in self.given_up if run.state == "planned" and not known.may_be_unlisted(run)]
        leaving = {run.run_id: run for run in [*without, *given_up]}
        calendar = Calendar(known.availability, known.active)
        calendar = calendar.without(slot for run in leaving.values() for slot in run.slots)
        return Placer(
            calendar, self.release, self.criteria, [r for r in self.runs if r.run_id not in leaving]
        )

    def criteria(self, request: RunRequest) -> PassCriteria | None:
        """The passes that a request may have, if it is for a place."""
        if not request.target or request.min_elevation is None:
            return None
        tle = self.orbit(request.tle)
        return PassCriteria(tle, GroundTarget.parse(request.target), request.min_elevation, request.daylight)

    def orbit(self, file: str | None) -> Tle:
        """The satellite's orbit, from this file or else from Spire's server."""
        if file not in self._orbits:
            path, url = Path(file) if file else None, self.session.settings.tle_url
            self._orbits[file] = load_tle(path, url, self.satellite.norad_id, self.satellite_id)
        return self._orbits[file]

    @property
    def orbits_used(self) -> list[Tle]:
        return list(self._orbits.values())

    def anonymous_windows(self) -> list[Window]:
        """The GPU windows ahead whose job neither the list nor the ledger shows."""
        windows = (w for w in self.known.active if w.type == GPU_WINDOW and w.start > self.known.now)
        return list(filter(self.known.is_anonymous, windows))


def input_from_run(ledger: Ledger, run: Run, origin: str) -> DeployInput | None:
    """An earlier run's release, if this machine or the store has a copy of it."""
    if (release := ledger.release(run.release)) is None:
        return None
    identity = identify(release)
    return DeployInput(
        release,
        replace(identity, job_hash=run.job_hash or identity.job_hash),
        run.job_duration or run.window.duration,
        origin,
        hash_of(run.window.program) if run.window.program else None,
        allow_secrets=run.allow_secrets,
    )
