"""Decides what to upload to one satellite and which windows to book. It changes nothing on the service."""

import math
from pathlib import Path

from upmass.core.board import GPU_WINDOW
from upmass.operations.booking.capture_facts import check_captures
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.booking.plan_warnings import add_warnings
from upmass.operations.booking.replacing import plan_followers, plan_replacements
from upmass.operations.booking.series import Series
from upmass.operations.booking.standing import StandingOrder
from upmass.operations.known_windows import KnownWindows
from upmass.operations.runs import Run
from upmass.operations.scheduling import LEAD_SECONDS, Calendar, PassCriteria, Placer, Target, load_tle
from upmass.operations.slot_warnings import doubt_warning, is_filled
from upmass.operations.uplink import (
    SECONDS_PER_BYTE,
    Inventory,
    Packer,
    UploadPlan,
    hash_of,
    refuse_long_uplink,
)
from upmass.tasking import Satellite


def plan_satellite(context: DeployContext, satellite: Satellite, resumed: list[Run]) -> SatellitePlan:
    return _Planner(context, satellite).make(resumed)


def _is_movable(run: Run) -> bool:
    """Whether its start may still change: the user did not choose it, and no window may exist."""
    return run.is_untouched and not run.pinned


class _Planner:
    def __init__(self, context: DeployContext, satellite: Satellite) -> None:
        self.context = context
        self.request, self.release, self.now = context.request, context.release, context.now
        self.satellite = satellite
        self.known = KnownWindows(context.session.client, context.ledger, satellite.id)
        if not context.session.dry_run:
            self.known.remember(self.now)
        # What an earlier attempt of the same command has sent again need not go a third time.
        self.resend_before = (
            min(context.first_attempt_times, default=math.inf) if self.request.resend else None
        )
        self.inventory = Inventory(
            context.ledger, satellite.id, context.uploads, self.release, self.now, self.resend_before
        )
        ahead = [run for run in self.known.runs() if run.window.start > self.now]
        of_job = [run for run in ahead if context.is_of_job(run.run_id)]
        # A lost loader cannot report itself, and a machine with no record cannot tell that runs were silent.
        is_newcomer = not any(run.deployed_at for run in context.ledger.runs(satellite.id))
        calendar = Calendar(self.known.availability, self.known.standing)
        self.plan = SatellitePlan(
            satellite_id=satellite.id,
            known=self.known,
            ahead=ahead,
            inventory=self.inventory,
            placer=Placer(calendar, self.release, self._pass_criteria(), [r for r in of_job if r.target]),
            upload_plan=self._plan_uploads(fresh_loader=is_newcomer),
            choice=None if self.request.moves else self.known.next_choice(self.now, context.rolls_back),
        )
        self._estimate_uplink()

    def _plan_uploads(self, fresh_loader: bool) -> UploadPlan:
        context = self.context
        capture = bool(self.release.plan.capture) and not context.asked.input_from
        return context.packer.plan(
            self.inventory, capture=capture, loader_hash=context.loader_hash, fresh_loader=fresh_loader
        )

    def _pass_criteria(self) -> PassCriteria | None:
        asked = self.context.asked
        if not asked.target or asked.min_elevation is None or self.request.only_replaces:
            return None
        file = Path(asked.tle) if asked.tle else None
        tle = load_tle(
            file, self.context.session.settings.tle_url, self.satellite.norad_id, self.satellite.id
        )
        return PassCriteria(tle, Target.parse(asked.target), asked.min_elevation, asked.daylight)

    def _estimate_uplink(self) -> None:
        plan, upload_plan = self.plan, self.plan.upload_plan
        needed = (
            None if upload_plan.new else [*upload_plan.packs, upload_plan.loader, upload_plan.capture_script]
        )
        plan.queued_bytes, queue_end = self.inventory.queue(needed)
        plan.uplinked_at = queue_end + upload_plan.size * SECONDS_PER_BYTE

    def make(self, resumed: list[Run]) -> SatellitePlan:
        context, plan = self.context, self.plan
        if resumed:
            self._resume(resumed)
        if self.request.replace:
            plan_replacements(context, plan)
        if self.request.until:
            StandingOrder(context, plan).plan_runs()
            # A pass that is booked unseen is taken, and so cannot be booked twice. A step could.
            if not plan.placer.pass_criteria:
                Series(context, plan).require_consent()
        elif not (self.request.replace or (plan.runs and self.request.moves)):
            series = Series(context, plan)
            if plan.runs:
                series.drop_runs_booked_meanwhile()
            else:
                series.plan_runs()
            series.require_consent()
        if self.request.replace or self.request.moves:
            plan_followers(context, plan)
        check_captures(context, plan)
        own = [run for run in plan.runs if run.release == self.release.id]
        if not own:
            self._send_only_repairs()
        if not self.request.accept_long_uplink:
            refuse_long_uplink(plan.upload_plan)
        for run in own:
            for slot in run.slots:
                if not (slot.window_id or slot.in_doubt):
                    slot.program = (
                        plan.upload_plan.capture_script if slot is run.capture else plan.upload_plan.loader
                    )
                    run.awaits = plan.upload_plan.packs
        add_warnings(context, plan, self.satellite)
        return plan

    def _send_only_repairs(self) -> None:
        """Booked windows already got their uploads, listed or not, so only reported losses are sent."""
        plan, ledger = self.plan, self.context.ledger
        # After an upgrade, a booked run of the same job has a release with upmass's earlier files.
        booked = plan.existing + (plan.kept if self.request.until else [])
        run = next((run for run in booked if self.request.resend or self.inventory.needs_repair(run)), None)
        plan.upload_plan = self._plan_uploads(fresh_loader=False)
        if run and run.release != self.release.id and (earlier := ledger.release(run.release)):
            inventory = Inventory(
                ledger, plan.satellite_id, self.context.uploads, earlier, self.now, self.resend_before
            )
            plan.upload_plan = Packer(earlier, ledger.file).plan(
                inventory, capture=False, loader_hash=hash_of(run.window.program)
            )
        elif run and run.release != self.release.id:
            plan.notes.append(f"The board may lack files of {run.run_id}. Rebook it with --replace.")
        elif not run and (booked or not self.inventory.may_lack(self.release.id)):
            upgraded = booked and all(run.release != self.release.id for run in booked)
            plan.upload_plan = plan.upload_plan.without_uploads("not needed" if upgraded else "on board")
        self._estimate_uplink()

    def _resume(self, runs: list[Run]) -> None:
        plan = self.plan
        plan.notes.append("This carries on the same command's unfinished plan.")
        for run in map(self.known.update, runs):
            if doubt := doubt_warning(run, self.request.swaps(run)):
                plan.notes.append(doubt)
            if run.state == "cancelled":
                plan.notes.append(f"{run.run_id}, which an earlier try booked, has been cancelled since.")
            elif run.state == "planned" and (self._is_too_late(run) or self._has_lost_source(run)):
                plan.abandoned.append(run)
            else:
                plan.runs.append(run)
        late = [run for run in plan.runs if _is_movable(run) and run.start < plan.safe_start]
        placed = [run for run in plan.runs if run not in late]
        for run in placed:
            plan.placer.hold(run)
        for run in late:
            # It moves to the end of its series, so that the other runs keep their spacing.
            every = self.request.every
            due = max((other.start + every for other in placed if every), default=0)
            after: float = due - every // 2 if run.target else due
            if due < plan.safe_start:
                after = self.now + LEAD_SECONDS
            plan.placer.place(run, run.slots[0], max(after, plan.safe_start), due)
            plan.placer.hold(run)
            placed.append(run)

    def _is_too_late(self, run: Run) -> bool:
        """Whether it is too late to book a planned run."""
        if self.request.swaps(run):
            old = self.known.of(run.replaces, GPU_WINDOW)
            old_stands = old and not self.known.is_being_cancelled(old[0])
            if run.start < self.plan.safe_start if old_stands else is_filled(run, self.known):
                return True
        elif self.request.until and run.is_untouched:
            placer = self.plan.placer
            fits = placer.calendar.fits(placer.shape(run, run.slots[0]), run.start)
            return run.start < self.plan.safe_start or not fits
        return run.start <= self.now and not _is_movable(run)

    def _has_lost_source(self, run: Run) -> bool:
        """Whether it was to work on the capture of a replacement that will not be booked."""
        source = self.request.swaps(run) and run.input_from and self.context.ledger.run(run.input_from)
        given_up = {other.run_id for other in self.plan.abandoned}
        return bool(source and (source.state in ("dropped", "cancelled") or source.run_id in given_up))
