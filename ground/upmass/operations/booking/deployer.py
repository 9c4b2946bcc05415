"""Any command that books, from end to end: look, compare, ask the user, record the plan, and carry it out."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from upmass.builder import Release
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, ServiceError, UpmassError
from upmass.operations.booking.budget import refuse_overspending
from upmass.operations.booking.capture_facts import check_captures
from upmass.operations.booking.comparison import compare
from upmass.operations.booking.deployment import DeployError, Deployment
from upmass.operations.booking.describing import describe, total_note
from upmass.operations.booking.duplicates import settle_late
from upmass.operations.booking.executor import Executor
from upmass.operations.booking.latest_results import LatestResults
from upmass.operations.booking.plan import Command, DeployInput, SatellitePlan, Wanted
from upmass.operations.booking.plan_warnings import add_warnings
from upmass.operations.booking.unfinished import giving_up_notes
from upmass.operations.booking.view import DeployContext, SatelliteView
from upmass.operations.failed_rehearsal import check_rehearsal
from upmass.operations.ledger import Ledger
from upmass.operations.release_history import next_choice
from upmass.operations.runs import Run
from upmass.operations.satellites import find_satellites
from upmass.operations.secret_checks import refuse_stored_secrets
from upmass.operations.session import Session
from upmass.operations.uplink import Packer, list_uploads, note_arrivals, refuse_long_uplink
from upmass.tasking import Satellite

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 32


class Deployer:
    """One attempt at a command, which `in_turn` may have to repeat. Making one changes nothing."""

    def __init__(
        self,
        session: Session,
        ledger: Ledger,
        satellites: str | Sequence[str],
        source: DeployInput,
        command: Command,
    ) -> None:
        self.session, self.ledger, self.source, self.command = session, ledger, source, command
        self.errors: dict[str, UpmassError] = {}
        """By satellite. One's failure does not stop the others."""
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
        results = LatestResults(session, ledger)

        def look_at(satellite: Satellite) -> SatelliteView:
            self.notes.extend(results.read(satellite.id, self.now))
            return SatelliteView(context, satellite)

        self.views = self._for_each_satellite(look_at, found)
        """By satellite, for those that could be looked at."""

    def require_every_satellite(self) -> None:
        if self.errors:
            # The cause may be a window that a teammate has only just booked.
            self.ledger.require_current()
            raise next(iter(self.errors.values()))

    def run(self, wanted_on: Callable[[SatelliteView], Wanted]) -> Deployment:
        session = self.session
        plans = list(self._for_each_satellite(lambda view: _plan(view, wanted_on), self.views).values())
        if self.command.kind == "apply" or (not plans and len(self.errors) == 1):
            self.require_every_satellite()
        self._check_plans(plans)
        # `confirm` is given the total with the plan, and a campaign's outcome has its own.
        is_told = (session.confirm and not session.dry_run) or self.command.kind == "apply"
        if not is_told and (total := total_note(plans)):
            session.progress.note(total)
        if session.dry_run:
            return self._announce(plans)
        steps = sum(len(p.view.uploads.plan.new) + len(p.runs("book", "replace", "cancel")) for p in plans)
        if steps and session.confirm and not session.confirm(self._describe(plans, planned=True)):
            raise InputError("Nothing was sent or booked.")
        self.ledger.take_turn()
        return self._carry_out(plans, steps)

    def _carry_out(self, plans: list[SatellitePlan], steps: int) -> Deployment:
        session, ledger, done = self.session, self.ledger, itertools.count(1)
        executors = {
            plan.view.satellite_id: Executor(
                plan, lambda: session.progress.advance("Deploying", next(done), steps)
            )
            for plan in plans
        }
        for release in {plan.view.release.id: plan.view.release for plan in plans}.values():
            ledger.save_release(release, session.client.is_twin)
        given_up = [run for executor in executors.values() for run in executor.give_up_last_attempt()]
        # One write, because a later attempt would book any run that a kill left unsaved.
        # Runs that were found on the service are recorded too.
        ledger.save_runs(*given_up, *(run for plan in plans for run in plan.runs("keep")))
        # A move leaves the release in use as it is.
        kind = self.command.kind
        choices = [] if kind == "move" else [next_choice(ledger.runs(), self.now, kind == "rollback")]
        new_runs = [run for plan in plans for run in plan.new_runs]
        for run in new_runs:
            run.choices = choices if run.choices is None else run.choices
        ledger.open_plan(self.key, self.source.release.id, [*self._waiting(), *new_runs])
        self._for_each_satellite(Executor.upload_and_free_time, executors)
        # A campaign's satellites share a budget and a revisit time, and its plan counts on what is freed.
        stuck = [name for name in self.errors if name in executors and executors[name].frees_time]
        if kind == "apply" and stuck:
            self.notes.append(f"No new window was booked, as some on {stuck[0]} must be given up first.")
        else:
            self._for_each_satellite(
                Executor.book, {k: e for k, e in executors.items() if k not in self.errors}
            )
        for plan in plans:
            for late in plan.late_windows:
                settle_late(session, plan, late)
        # The plan is closed only after the user has been told. Until then the same command resumes it.
        try:
            deployment = self._announce(plans)
        except DeployError:
            if dropped := [run for run in new_runs if run.state == "dropped"]:
                self._record_last(lambda: ledger.save_runs(*dropped))
            raise
        # A command that booked nothing still makes its release the one in use. That is recorded last, or a
        # rollback that is typed again would go back twice.
        idle = [plan for plan in plans if choices and not plan.new_runs]
        chosen = list(filter(None, map(_run_with_release, idle)))
        for run in chosen:
            run.choices = [*run.history, *choices]
        self._record_last(lambda: ledger.close_plan(self.key, *chosen))
        return deployment

    def _waiting(self) -> list[Run]:
        """The last attempt's runs on the satellites that could not be planned for, which keep their part."""
        is_current = any(run.start > self.now for run in self.last_attempt)
        runs = [run for run in self.last_attempt if run.satellite_id in self.errors]
        return [run for run in runs if is_current or run.state == "planned"]

    def _check_plans(self, plans: list[SatellitePlan]) -> None:
        """Refuse plans that would leak a secret, break a budget, or pay for a release known to fail."""
        command = self.command
        if command.campaign and command.kind != "apply":
            refuse_overspending(self.ledger, command.campaign, [r for plan in plans for r in plan.new_runs])
        for release_id in dict.fromkeys(plan.view.release.id for plan in plans):
            alike = [plan for plan in plans if plan.view.release.id == release_id]
            source, new_runs = alike[0].view.source, [run for plan in alike for run in plan.unbooked]
            sent = {key for plan in alike for upload in plan.view.uploads.plan.new for key in upload.provides}
            if new_runs or sent:
                own = self.session.own_secrets
                refuse_stored_secrets(source.release, new_runs, sent, own, source.allow_secrets)
            # A move books no more windows than it cancels.
            latest = None if command.kind == "move" else self.ledger.latest_verdict(source.identity.job_hash)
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
        booked = {plan.view.release.id: plan.view.release for plan in plans}
        (release,) = booked.values() if len(booked) == 1 else [self.source.release]
        return describe(release, plans, self.errors, self.notes, planned)

    def _record_last(self, write: Callable[[], None]) -> None:
        """The outcome has been announced, and a store that fails now must not contradict it."""
        try:
            write()
        except ServiceError as error:
            self.session.progress.note(f"{error.message} The outcome above stands.")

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
            with ThreadPoolExecutor(_THREADS) as pool:
                results = list(pool.map(attempt, items))
        return dict(itertools.chain.from_iterable(results))


def _run_with_release(plan: SatellitePlan) -> Run | None:
    """The run on which to record the choice of a release, when the plan books none."""
    view, runs = plan.view, plan.as_wanted
    if view.command.kind == "rollback":
        # A rollback stands even if it came too late for every window ahead.
        recorded = view.ledger.runs(view.satellite_id)
        runs += [run for run in recorded if run.state in ("booked", "cancelled") and view.has_release(run)]
    return next(filter(view.owns, runs), None)


def _plan(view: SatelliteView, wanted_on: Callable[[SatelliteView], Wanted]) -> SatellitePlan:
    try:
        plan = SatellitePlan(view, compare(view, wanted_on(view)))
        check_captures(plan)
    except UpmassError:
        # The error must not hide what the last attempt left behind.
        for run in view.given_up:
            for note in giving_up_notes(run, view.known):
                view.session.progress.note(note)
        raise
    own = [run for run in plan.new_runs if run.release == view.release.id]
    if not own:
        view.notes += view.uploads.limit_to_repairs(plan.runs("keep"))
    if not view.command.accept_long_uplink:
        refuse_long_uplink(view.uploads.plan)
    for run in own:
        view.uploads.name_in(run)
    add_warnings(plan)
    return plan
