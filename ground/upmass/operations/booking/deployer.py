"""Drives a command that books: read the state, compare, ask the user, record the plan, and carry it out."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from upmass.builder import Release
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, ServiceError, UpmassError
from upmass.operations.booking.budget import refuse_overspending
from upmass.operations.booking.capture_facts import check_captures
from upmass.operations.booking.command import BookingCommand, DeployInput
from upmass.operations.booking.comparison import compare
from upmass.operations.booking.duplicates import resolve_late_window
from upmass.operations.booking.executor import Executor
from upmass.operations.booking.plan import SatellitePlan, WantedRuns
from upmass.operations.booking.plan_warnings import add_warnings
from upmass.operations.booking.result_check import ResultCheck
from upmass.operations.booking.snapshot import DeployContext, SatelliteSnapshot
from upmass.operations.booking.summary import describe, total_note
from upmass.operations.booking.unfinished import giving_up_notes
from upmass.operations.deployment import DeployError, Deployment
from upmass.operations.ledger import Ledger
from upmass.operations.rehearsals import check_rehearsal
from upmass.operations.release_history import next_activation
from upmass.operations.runs import Run
from upmass.operations.satellites import find_satellites
from upmass.operations.secret_checks import refuse_stored_secrets
from upmass.operations.session import Session
from upmass.operations.uplink import Packer, list_uploads, note_arrivals, refuse_long_uplink
from upmass.tasking import Satellite, Window

T = TypeVar("T")
R = TypeVar("R")


class Deployer:
    """One attempt at a command, which `run_with_lease` may repeat. Constructing it changes no booking."""

    def __init__(
        self,
        session: Session,
        ledger: Ledger,
        satellites: str | Sequence[str],
        source: DeployInput,
        command: BookingCommand,
        listed: Mapping[str, list[Window]] | None = None,
    ) -> None:
        """`listed` has, by satellite, any windows that the caller has just asked the service for."""
        self.session, self.ledger, self.source, self.command = session, ledger, source, command
        self.errors: dict[str, UpmassError] = {}
        """Each satellite's error, if it had one. A failure on one satellite does not stop the others."""
        self.notes = list(source.notes)
        capture = source.release.plan.capture if command.takes_capture else None
        types = [GPU_WINDOW, *([capture.window_type] if capture else [])]
        found = {each.id: each for each in find_satellites(session.client, satellites, types)}
        ledger.fetch_files(run.release for name in found for run in ledger.runs(name))
        uploads = list_uploads(session.client, self.notes.append)
        self.now = session.client.now()
        if not session.dry_run:
            note_arrivals(ledger, uploads, self.now)
        self.key = next((key for key in command.keys if ledger.plan(key)), command.keys[-1])
        attempt = ledger.plan(self.key)
        runs = filter(None, map(ledger.run, attempt.run_ids if attempt else []))
        self.last_attempt = [run for run in runs if run.state in ("planned", "booked")]
        packers: dict[str, Packer] = {}

        def packer_of(release: Release) -> Packer:
            return packers.setdefault(release.id, Packer(release, ledger.file))

        context = DeployContext(
            session, ledger, command, source, packer_of, uploads, self.now, self.last_attempt
        )
        results = ResultCheck(session, ledger)

        def snapshot_of(satellite: Satellite) -> SatelliteSnapshot:
            self.notes.extend(results.read(satellite.id, self.now))
            return SatelliteSnapshot(context, satellite, (listed or {}).get(satellite.id))

        self.snapshots = self._for_each_satellite(snapshot_of, found)
        """The snapshot of each satellite whose state could be read."""

    def require_every_satellite(self) -> None:
        if self.errors:
            # A teammate's new booking may have caused the error. If the store has changed, this raises
            # StoreChangedError, so that the command is planned again.
            self.ledger.require_current()
            raise next(iter(self.errors.values()))

    def run(self, wanted_on: Callable[[SatelliteSnapshot], WantedRuns]) -> Deployment:
        session = self.session
        plans = list(
            self._for_each_satellite(lambda snapshot: _plan(snapshot, wanted_on), self.snapshots).values()
        )
        if self.command.kind.spans_fleet or (not plans and len(self.errors) == 1):
            self.require_every_satellite()
        self._check_plans(plans)
        # A note of the total is needed only if neither `confirm` nor the command itself shows it.
        shows_total = (session.confirm and not session.dry_run) or self.command.kind.reports_own_total
        if not shows_total and (total := total_note(plans)):
            session.progress.note(total)
        if session.dry_run:
            return self._announce(plans)
        steps = sum(
            len(p.snapshot.uploads.plan.new) + len(p.runs("book", "replace", "cancel")) for p in plans
        )
        if steps and session.confirm and not session.confirm(self._describe(plans, planned=True)):
            raise InputError("Nothing was sent or booked.")
        self.ledger.acquire_lease()
        return self._carry_out(plans, steps)

    def _carry_out(self, plans: list[SatellitePlan], steps: int) -> Deployment:
        session, ledger, done = self.session, self.ledger, itertools.count(1)
        executors = {
            plan.snapshot.satellite_id: Executor(
                plan, lambda: session.progress.advance("Deploying", next(done), steps)
            )
            for plan in plans
        }
        for release in {plan.snapshot.release.id: plan.snapshot.release for plan in plans}.values():
            ledger.save_release(release, session.client.is_twin)
        given_up = [run for executor in executors.values() for run in executor.give_up_last_attempt()]
        # Save the abandoned runs in one write. If the process were killed with one of them unsaved, the next
        # attempt would book it. The kept runs are saved too, since some were known only to the service.
        ledger.save_runs(*given_up, *(run for plan in plans for run in plan.runs("keep")))
        kind = self.command.kind
        activations = (
            [next_activation(ledger.runs(), self.now, kind.is_rollback)] if kind.activates_release else []
        )
        new_runs = [run for plan in plans for run in plan.new_runs]
        for run in new_runs:
            run.choices = activations if run.choices is None else run.choices
        ledger.open_plan(self.key, self.source.release.id, [*self._deferred_runs(), *new_runs])
        self._for_each_satellite(Executor.upload_and_free_time, executors)
        # A campaign's new runs may rely on budget that is freed on another satellite, so book none if a
        # satellite that had to free some has failed.
        failed = [name for name in self.errors if name in executors and executors[name].frees_time]
        if kind.spans_fleet and failed:
            self.notes.append(f"No new window was booked, as some on {failed[0]} must be cancelled first.")
        else:
            self._for_each_satellite(
                Executor.book, {k: e for k, e in executors.items() if k not in self.errors}
            )
        for plan in plans:
            for late in plan.late_windows:
                resolve_late_window(session, plan, late)
        # Close the plan only after telling the user, so that a command that is killed before that resumes it.
        try:
            deployment = self._announce(plans)
        except DeployError:
            if dropped := [run for run in new_runs if run.state == "dropped"]:
                self._record_last(lambda: ledger.save_runs(*dropped))
            raise
        # A command that booked nothing still activates its release. Record that last, or a retry would roll
        # back twice.
        idle = [plan for plan in plans if activations and not plan.new_runs]
        activated = list(filter(None, map(_run_with_release, idle)))
        for run in activated:
            run.choices = [*run.activations, *activations]
        self._record_last(lambda: ledger.close_plan(self.key, *activated))
        return deployment

    def _deferred_runs(self) -> list[Run]:
        """The last attempt's runs on the satellites that failed this time. They stay in the plan."""
        is_current = any(run.start > self.now for run in self.last_attempt)
        runs = [run for run in self.last_attempt if run.satellite_id in self.errors]
        return [run for run in runs if is_current or run.state == "planned"]

    def _check_plans(self, plans: list[SatellitePlan]) -> None:
        """Refuse plans that would leak a secret, break a budget, or pay for a release known to fail."""
        command = self.command
        if command.campaign and not command.kind.is_planned_ahead:
            refuse_overspending(self.ledger, command.campaign, [r for plan in plans for r in plan.new_runs])
        for release_id in dict.fromkeys(plan.snapshot.release.id for plan in plans):
            alike = [plan for plan in plans if plan.snapshot.release.id == release_id]
            source, new_runs = alike[0].snapshot.source, [run for plan in alike for run in plan.unbooked]
            sent = {
                key for plan in alike for upload in plan.snapshot.uploads.plan.new for key in upload.provides
            }
            if new_runs or sent:
                own = self.session.own_secrets
                refuse_stored_secrets(source.release, new_runs, sent, own, source.allow_secrets)
            latest = (
                self.ledger.latest_verdict(source.identity.job_hash)
                if command.kind.activates_release
                else None
            )
            spends = bool(new_runs) or command.resend
            self.notes += filter(
                None, [check_rehearsal(latest, spends=spends, despite=command.despite_rehearsal)]
            )

    def _announce(self, plans: list[SatellitePlan]) -> Deployment:
        deployment = self._describe(plans, planned=self.session.dry_run)
        if self.session.announce:
            self.session.announce(deployment)
        if self.errors:
            raise DeployError(deployment)
        return deployment

    def _describe(self, plans: list[SatellitePlan], planned: bool) -> Deployment:
        # After a rollback, the release that is booked may not be the job folder's.
        booked = {plan.snapshot.release.id: plan.snapshot.release for plan in plans}
        (release,) = booked.values() if len(booked) == 1 else [self.source.release]
        return describe(release, plans, self.errors, self.notes, planned)

    def _record_last(self, write: Callable[[], None]) -> None:
        """Write to the ledger after the outcome was announced. A failure of the store is then only a note."""
        try:
            write()
        except ServiceError as error:
            self.session.progress.note(f"{error.message} The bookings above are not affected.")

    def _for_each_satellite(self, work: Callable[[T], R], items: dict[str, T]) -> dict[str, R]:
        """Do the work in parallel. One satellite's failure is noted, and does not stop the others."""

        def attempt(satellite_id: str) -> list[tuple[str, R]]:
            try:
                return [(satellite_id, work(items[satellite_id]))]
            except UpmassError as error:
                self.errors[satellite_id] = error
                return []

        results: Iterable[list[tuple[str, R]]] = map(attempt, items)
        if len(items) > 1:
            with ThreadPoolExecutor(self.session.dependencies.threads) as pool:
                results = list(pool.map(attempt, items))
        return dict(itertools.chain.from_iterable(results))


def _run_with_release(plan: SatellitePlan) -> Run | None:
    """The run on which to record the release's activation, when the plan books no new run."""
    snapshot, runs = plan.snapshot, plan.as_wanted
    if snapshot.command.kind.is_rollback:
        # A rollback takes effect even if it came too late to replace any window.
        recorded = snapshot.ledger.runs(snapshot.satellite_id)
        runs += [
            run for run in recorded if run.state in ("booked", "cancelled") and snapshot.has_release(run)
        ]
    return next(filter(snapshot.owns, runs), None)


def _plan(snapshot: SatelliteSnapshot, wanted_on: Callable[[SatelliteSnapshot], WantedRuns]) -> SatellitePlan:
    try:
        plan = SatellitePlan(snapshot, compare(snapshot, wanted_on(snapshot)))
        check_captures(plan)
    except UpmassError:
        # Before raising, warn of any windows or empty slots that the last attempt left behind.
        for run in snapshot.given_up:
            for note in giving_up_notes(run, snapshot.known):
                snapshot.session.progress.note(note)
        raise
    own = [run for run in plan.new_runs if run.release == snapshot.release.id]
    if not own:
        snapshot.notes += snapshot.uploads.limit_to_repairs(plan.runs("keep"))
    if not snapshot.command.accept_long_uplink:
        refuse_long_uplink(snapshot.uploads.plan)
    for run in own:
        snapshot.uploads.assign_to(run)
    add_warnings(plan)
    return plan
