"""A deploy from end to end: plan for each satellite, ask the user, record the plans, and carry them out."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from upmass.builder import JobIdentity, Release
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, ServiceError, UpmassError
from upmass.core.times import utc
from upmass.operations.booking.booker import Booker
from upmass.operations.booking.deployment import DeployError, Deployment
from upmass.operations.booking.describing import describe, total_note
from upmass.operations.booking.duplicates import settle_late
from upmass.operations.booking.latest_results import LatestResults
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.booking.planner import plan_satellite
from upmass.operations.failed_rehearsal import check_rehearsal
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger
from upmass.operations.parameter_hints import unused_parameter_notes
from upmass.operations.request import DeployRequest, check_parameters
from upmass.operations.runs import Run, RunRequest
from upmass.operations.satellites import find_satellites, satellite_names
from upmass.operations.secret_checks import refuse_secret_parameters, refuse_stored_secrets
from upmass.operations.session import Session
from upmass.operations.slot_warnings import doubt_warning, empty_slot_warning, hidden_window_warning
from upmass.operations.turns import in_turn
from upmass.operations.uplink import Packer, hash_of, list_uploads, note_arrivals
from upmass.operations.window_removal import remove_run
from upmass.tasking import Satellite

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
    is_part: bool = False
    """One of several deploys that one command makes, which gives the total of their windows itself."""
    allow_secrets: list[str] = field(default_factory=list)
    """The release's files that may look like secrets."""


def run_deployment(
    session: Session, satellites: str | Sequence[str], source: DeployInput, request: DeployRequest
) -> Deployment:
    check_request(session, source, request)
    return in_turn(session, lambda ledger: Deployer(session, ledger, satellites, source, request).run())


def check_request(session: Session, source: DeployInput, request: DeployRequest) -> None:
    refuse_secret_parameters(request.parameters, session.own_secrets, source.allow_secrets)
    request.check_target(source.inherited)
    check_parameters(request.parameters, source.release.plan.parameters, source.inherited.parameters)
    for note in unused_parameter_notes(source.release, request.parameters):
        session.progress.note(note)


class Deployer:
    """One attempt at a deploy, which `in_turn` may have to repeat."""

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
        self.command = self._resume_key(satellite_names(satellites), source)
        ledger.fetch_files(run.release for each in self.satellites for run in ledger.runs(each.id))
        uploads = list_uploads(session.client, self.notes.append)
        self.now = session.client.now()
        if not session.dry_run:
            note_arrivals(ledger, uploads, self.now)
        # A move books no more windows than it cancels.
        self.rehearsal = None if request.moves else ledger.latest_verdict(source.identity.job_hash)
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
            is_part=source.is_part,
            allow_secrets=source.allow_secrets,
        )

    def _resume_key(self, satellites: list[str], source: DeployInput) -> str:
        """In a team it has no path in it, since each machine has the job and the orbit's file elsewhere."""
        request = self.request
        key = request.resume_key(satellites, source.origin)
        if not (self.session.settings.store and Path(source.origin).is_absolute()) or self.ledger.plan(key):
            return key
        portable = replace(request, tle=request.tle and Path(request.tle.name))
        return portable.resume_key(satellites, f"job {source.release.job}")

    def run(self) -> Deployment:
        session, ledger, resumed = self.session, self.ledger, self.resumed
        results = LatestResults(session, ledger)

        def plan_one(satellite: Satellite) -> SatellitePlan:
            self.notes.extend(results.read(satellite.id, self.now))
            return plan_satellite(
                self.context, satellite, [run for run in resumed if run.satellite_id == satellite.id]
            )

        plans = self._for_each_satellite(plan_one, {satellite.id: satellite for satellite in self.satellites})
        if not plans and len(self.errors) == 1:
            # The cause may be a window that a teammate has only just booked.
            ledger.require_current()
            raise next(iter(self.errors.values()))
        self._check_plans(plans)
        work = sum(len(plan.upload_plan.new) + len(plan.runs) for plan in plans)
        # `confirm` is given the total with the plan.
        is_told = self.context.is_part or (session.confirm and not session.dry_run)
        if not is_told and (total := total_note(plans)):
            session.progress.note(total)
        if not session.dry_run:
            if work and session.confirm and not session.confirm(self._describe(plans, planned=True)):
                raise InputError("Nothing was sent or booked.")
            ledger.take_turn()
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
            for plan in plans:
                for late in plan.late_windows:
                    settle_late(session, plan, late)

        deployment = self._describe(plans, planned=session.dry_run)
        if session.announce:
            session.announce(deployment)
        # The plan is closed only after the user has been told. Until then the same command resumes it.
        if self.errors:
            if dropped := [run for plan in plans for run in plan.runs if run.state == "dropped"]:
                self._record_last(lambda: ledger.save_runs(*dropped))
            raise DeployError(deployment)
        if not session.dry_run:
            # A release that was booked already is chosen only now, or a resumed rollback would go further.
            chosen = [run for plan in plans for run in _chosen_again(plan)]
            self._record_last(lambda: ledger.close_plan(self.command, *chosen))
        return deployment

    def _check_plans(self, plans: list[SatellitePlan]) -> None:
        """Refuse plans that would leak a secret, or pay for a release that is known to fail."""
        new_runs = [run for plan in plans for run in plan.runs if run.state == "planned"]
        sent = {key for plan in plans for upload in plan.upload_plan.new for key in upload.provides}
        if new_runs or sent:
            own, allowed = self.session.own_secrets, self.context.allow_secrets
            refuse_stored_secrets(self.release, new_runs, sent, own, allowed)
        spends = bool(new_runs) or self.request.resend
        if note := check_rehearsal(self.rehearsal, spends=spends, despite=self.request.despite_rehearsal):
            self.notes.append(note)

    def _record_last(self, write: Callable[[], None]) -> None:
        """The outcome has been announced, and a store that fails now must not contradict it."""
        try:
            write()
        except ServiceError as error:
            self.session.progress.note(f"{error.message} The outcome above stands.")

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
            # Giving them up may cancel a window, which a refused deploy must not do.
            check_rehearsal(self.rehearsal, spends=True, despite=self.request.despite_rehearsal)
            self.ledger.take_turn()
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
        return describe(self.release, plans, self.errors, self.notes, self.now, planned)


def _chosen_again(plan: SatellitePlan) -> list[Run]:
    """A command that booked nothing still makes its release the one in use."""
    if plan.runs or not plan.existing or not plan.choice:
        return []
    run = plan.existing[0]
    run.choices = [*run.history, plan.choice]
    return [run]
