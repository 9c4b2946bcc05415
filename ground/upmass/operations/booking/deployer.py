"""A deploy from end to end: plan for each satellite, ask the user, record the plans, and carry them out."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import filelock

from upmass.builder import JobIdentity, Release
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, UpmassError
from upmass.core.times import utc
from upmass.operations.booking.booker import Booker
from upmass.operations.booking.deployment import (
    CaptureWindow,
    DeployedRun,
    DeployError,
    Deployment,
    SatelliteFailure,
    Uplink,
)
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.booking.planner import plan_satellite
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger
from upmass.operations.request import DeployRequest, check_parameters
from upmass.operations.runs import Run, RunRequest
from upmass.operations.satellites import find_satellites, satellite_names
from upmass.operations.session import Session
from upmass.operations.slot_warnings import doubt_warning, empty_slot_warning, hidden_window_warning
from upmass.operations.uplink import Packer, hash_of, list_uploads, note_arrivals
from upmass.operations.window_removal import remove_run
from upmass.tasking import CONTACT_SECONDS, Satellite

T = TypeVar("T")

_THREADS = 32


@dataclass(frozen=True)
class DeployInput:
    """A release to deploy, and what it brings from its job file or from an earlier run."""

    release: Release
    identity: JobIdentity
    duration: int
    origin: str
    """The job file's path, or the command that chose the release. It is part of the resume key."""
    loader_hash: str | None = None
    inherited: RunRequest = field(default_factory=lambda: RunRequest(every=0))
    """What the earlier run was asked to meet. It is not part of the resume key."""
    rolls_back: bool = False
    notes: list[str] = field(default_factory=list)


def run_deployment(
    session: Session, satellites: str | Sequence[str], source: DeployInput, request: DeployRequest
) -> Deployment:
    request.check_target(source.inherited)
    if request.elevation_is_idle(source.inherited):
        session.progress.note("--min-elevation has no effect here: it chooses among the passes of --over.")
    check_parameters(request.parameters, source.release.plan.parameters, source.inherited.parameters)
    with Ledger(session.settings) as ledger, _one_at_a_time(session):
        return _Deployer(session, ledger, satellites, source, request).run()


@contextlib.contextmanager
def _one_at_a_time(session: Session) -> Iterator[None]:
    """Make deploys on this machine take turns. The system frees the lock of a process that dies."""
    lock = filelock.FileLock(session.settings.home / "deploy.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        session.progress.note("Waiting for another deploy on this machine to finish.")
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to {session.settings.home}: {error.strerror}.",
            "A deploy must record what it books. Set UPMASS_HOME to a folder that you can write to.",
        ) from None
    try:
        yield
    finally:
        lock.release()


class _Deployer:
    def __init__(
        self,
        session: Session,
        ledger: Ledger,
        satellites: str | Sequence[str],
        source: DeployInput,
        request: DeployRequest,
    ) -> None:
        self.session, self.ledger, self.request = session, ledger, request
        self.errors: dict[str, UpmassError] = {}
        self.notes = list(source.notes)
        capture = None if request.input_from else source.release.plan.capture
        types = [GPU_WINDOW, *([capture.window_type] if capture else [])]
        self.satellites = find_satellites(session.client, satellites, types)
        self.command = request.resume_key(satellite_names(satellites), source.origin)
        uploads = list_uploads(session.client, self.notes.append)
        self.now = session.client.now()
        if not session.dry_run:
            note_arrivals(ledger, uploads, self.now)
        self.given_up: list[Run] = []
        self.resumed = self._unfinished_runs(source.identity)
        self.release, loader_hash = source.release, source.loader_hash
        if self.resumed and self.resumed[0].release != self.release.id:
            # upmass was upgraded since the first attempt, whose uploads and windows must still be used.
            self.release = ledger.release(self.resumed[0].release) or self.release
            loader_hash = hash_of(self.resumed[0].window.program)
        self.context = DeployContext(
            session=session,
            ledger=ledger,
            request=request,
            asked=request.for_runs(source.inherited),
            packer=Packer(self.release, ledger.file),
            identity=source.identity,
            duration=request.duration or source.duration,
            uploads=uploads,
            now=self.now,
            loader_hash=loader_hash,
            first_attempt_times=frozenset(run.deployed_at for run in self.resumed if run.deployed_at),
            rolls_back=source.rolls_back,
            given_up=self.given_up,
        )

    def run(self) -> Deployment:
        session, ledger, resumed = self.session, self.ledger, self.resumed

        def plan_one(satellite: Satellite) -> SatellitePlan:
            return plan_satellite(
                self.context, satellite, [run for run in resumed if run.satellite_id == satellite.id]
            )

        plans = self._for_each_satellite(plan_one, {satellite.id: satellite for satellite in self.satellites})
        if not plans and len(self.errors) == 1:
            raise next(iter(self.errors.values()))
        work = sum(len(plan.upload_plan.new) + len(plan.runs) for plan in plans)
        if not session.dry_run:
            if work and session.confirm and not session.confirm(self._describe(plans, planned=True)):
                raise InputError("Nothing was sent or booked.")
            ledger.save_release(self.release)
            for plan in plans:
                for run in plan.abandoned:
                    self._abandon(run, superseded=bool(plan.existing) and run.start > self.now)
            # One write, because a later attempt would book any abandoned run that a kill left unsaved.
            # Runs that were found on the service are recorded too.
            ledger.save_runs(*(run for plan in plans for run in plan.abandoned + plan.existing + plan.kept))
            # A satellite that is out of reach keeps its part of the plan.
            waiting = [run for run in resumed if run.satellite_id in self.errors]
            ledger.open_plan(
                self.command, self.release.id, [*waiting, *(run for plan in plans for run in plan.runs)]
            )
            done = itertools.count(1)

            def carry_out(plan: SatellitePlan) -> None:
                Booker(
                    self.context, plan, lambda: session.progress.advance("Deploying", next(done), work)
                ).carry_out()

            self._for_each_satellite(carry_out, {plan.satellite_id: plan for plan in plans})

        deployment = self._describe(plans, planned=session.dry_run)
        if session.announce:
            session.announce(deployment)
        # The plan is closed only after the user has been told. Until then the same command resumes it.
        if self.errors:
            if dropped := [run for plan in plans for run in plan.runs if run.state == "dropped"]:
                ledger.save_runs(*dropped)
            raise DeployError(deployment)
        if not session.dry_run:
            # A release that was booked already is chosen only now, or a resumed rollback would go further.
            ledger.close_plan(self.command, *(run for plan in plans for run in _chosen_again(plan)))
        return deployment

    def _for_each_satellite(self, work: Callable[[T], object], items: dict[str, T]) -> list[SatellitePlan]:
        """Do the work in parallel. One satellite's failure is noted, and does not stop the others."""

        def attempt(satellite_id: str) -> object:
            try:
                return work(items[satellite_id])
            except UpmassError as error:
                self.errors[satellite_id] = error
                return None

        results: Iterable[object] = map(attempt, items)
        if len(items) > 1:
            with ThreadPoolExecutor(_THREADS) as pool:
                results = list(pool.map(attempt, items))
        return [result for result in results if isinstance(result, SatellitePlan)]

    def _unfinished_runs(self, identity: JobIdentity) -> list[Run]:
        """The runs of this command's last attempt, if that was cut short and still applies."""
        attempt = self.ledger.plan(self.command)
        runs = [run for run_id in (attempt.run_ids if attempt else []) if (run := self.ledger.run(run_id))]
        runs = [run for run in runs if run.state in ("planned", "booked")]
        current = self.request.moves or any(run.start > self.now for run in runs)
        # Later runs may be of other jobs, which follow a capture to its new run id.
        if runs and current and identity.matches(runs[0].release, runs[0].job_hash):
            return runs
        self.given_up += runs
        if runs and not self.session.dry_run:
            for run in runs:
                self._abandon(run)
            self.ledger.save_runs(*runs)
        return []

    def _abandon(self, run: Run, superseded: bool = False) -> None:
        known, swaps = (
            KnownWindows(self.session.client, self.ledger, run.satellite_id),
            self.request.swaps(run),
        )
        if known.update(run).state == "booked":
            doubt = doubt_warning(run, swaps)
            self._tell(doubt or f"An earlier try of this command booked {run.run_id}: see `upmass status`.")
        elif known.may_hide(run):
            self._tell(hidden_window_warning(run))
        elif run.state == "planned":
            removal = remove_run(known, run.run_id)
            if removal.windows:
                self._tell(f"The capture window of the unfinished run {run.run_id} was given up.")
            for warning in filter(None, [*removal.warnings, swaps and empty_slot_warning(run, known)]):
                self._tell(str(warning))
            if not (swaps or superseded):
                self._tell(f"The window that an earlier try planned at {utc(run.start)} was never booked.")
            run.state = "dropped"

    def _tell(self, text: str) -> None:
        """Add a note, and also show it now: the ledger is about to forget it, and this command may fail."""
        self.session.progress.note(text)
        self.notes.append(text)

    def _describe(self, plans: list[SatellitePlan], planned: bool) -> Deployment:
        deployment = Deployment(job=self.release.job, release=self.release.id)
        for plan in plans:
            sent = plan.upload_plan.size if planned else plan.sent_bytes
            deployment.uplinks.append(
                Uplink(
                    satellite_id=plan.satellite_id,
                    files=plan.upload_plan.files,
                    bytes=sent,
                    queued_bytes=plan.queued_bytes,
                    seconds=round(plan.uplinked_at - self.now),
                )
            )
            runs = [_describe_run(run, run.state) for run in plan.runs if planned or run.state == "booked"]
            runs += [_describe_run(run, "already booked") for run in plan.existing]
            runs += [_describe_run(run, "kept") for run in plan.kept]
            runs.sort(key=lambda run: run.start)
            if runs:
                runs[0].uplink_bytes = sent
            deployment.runs += runs
        deployment.notes = list(
            dict.fromkeys([*self.notes, *(note for plan in plans for note in plan.notes)])
        )
        deployment.failures = [
            SatelliteFailure(
                satellite_id=name, message=error.message, hint=error.hint, exit_status=error.exit_status
            )
            for name, error in sorted(self.errors.items())
        ]
        return deployment


def _chosen_again(plan: SatellitePlan) -> list[Run]:
    """A command that booked nothing still makes its release the one in use."""
    if plan.runs or not plan.existing or not plan.choice:
        return []
    run = plan.existing[0]
    run.choices = [*run.history, plan.choice]
    return [run]


def _describe_run(run: Run, state: str) -> DeployedRun:
    return DeployedRun.model_validate(
        {
            **run.model_dump(include={"run_id", "satellite_id", "release", "replaces"}),
            **run.window.model_dump(include={"window_id", "start", "duration"}),
            "uplink_bytes": 0,
            "state": state,
            "result_by": run.window.end + CONTACT_SECONDS,
            "capture": run.capture and CaptureWindow.model_validate(run.capture, from_attributes=True),
        }
    )
