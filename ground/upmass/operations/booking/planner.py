"""Decides what to upload to one satellite and which windows to book. It changes nothing on the service."""

from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.ids import job_of, new_run_id, slug
from upmass.core.times import utc
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.reconcile import (
    captures_without_gpu_window,
    complete_record,
    doubt_warning,
    is_filled,
    missing_gpu_window_warning,
    reconcile_with_service,
)
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import LEAD_SECONDS, Calendar, PassCriteria, Placer, Target, load_tle
from upmass.operations.uplink import SECONDS_PER_BYTE, Inventory, Packer, hash_of, refuse_long_uplink
from upmass.operations.window_arguments import runs_in, windows_of
from upmass.tasking import Satellite


def plan_satellite(context: DeployContext, satellite: Satellite, resumed: list[Run]) -> SatellitePlan:
    return _Planner(context, satellite).make(resumed)


def _is_movable(run: Run) -> bool:
    """Whether its start may still change: the user did not choose it, and no window may exist."""
    return not (run.pinned or any(slot.window_id or slot.in_doubt for slot in run.slots))


class _Planner:
    def __init__(self, context: DeployContext, satellite: Satellite) -> None:
        self.context = context
        self.request, self.release, self.now = context.request, context.release, context.now
        self.satellite = satellite
        self.windows = context.session.client.windows(satellite.id)
        self.inventory = Inventory(context.ledger, satellite.id, context.uploads, self.release)
        self.capture = None if self.request.input_from else self.release.plan.capture

        # The ledger's record is fuller, but the list says whether a run is still booked.
        listed = [complete_record(context.ledger, run.run_id) or run for run in runs_in(self.windows)]
        for run in listed:
            reconcile_with_service(run, self.windows, self.now)
        self.ahead = [run for run in listed if run.window.start > self.now]

        upload_plan = context.packer.plan(
            self.inventory, capture=bool(self.capture), loader_hash=context.loader_hash
        )
        self.pass_criteria = self._pass_criteria()
        placer = Placer(
            Calendar(context.session.client, satellite.id, self.windows), self.release, self.pass_criteria
        )
        self.plan = SatellitePlan(satellite.id, self.windows, placer, upload_plan, 0, self.now)
        self._estimate_uplink()

    def _pass_criteria(self) -> PassCriteria | None:
        request, norad_id = self.request, self.satellite.norad_id
        if not request.over or request.start:
            return None
        tle = load_tle(request.tle, self.context.session.settings.tle_url, norad_id)
        return PassCriteria(tle, Target.parse(request.over), request.min_elevation, request.daylight)

    def _estimate_uplink(self) -> None:
        plan, upload_plan = self.plan, self.plan.upload_plan
        needed = (
            None if upload_plan.new else [*upload_plan.packs, upload_plan.loader, upload_plan.capture_script]
        )
        plan.queued_bytes, queue_end = self.inventory.queue(self.now, needed)
        plan.uplinked_at = queue_end + upload_plan.size * SECONDS_PER_BYTE

    def make(self, resumed: list[Run]) -> SatellitePlan:
        plan = self.plan
        if resumed:
            self._resume(resumed)
        if self.request.replace:
            self._plan_replacements()
        elif plan.runs:
            self._drop_runs_booked_meanwhile()
        else:
            self._plan_series()
        if not plan.runs:
            self._send_only_repairs()
        if not self.request.accept_long_uplink:
            refuse_long_uplink(plan.upload_plan)
        for run in plan.runs:
            for slot in run.slots:
                if not (slot.window_id or slot.in_doubt):
                    slot.program = (
                        plan.upload_plan.capture_script if slot is run.capture else plan.upload_plan.loader
                    )
                    run.awaits = plan.upload_plan.packs
        self._add_warnings()
        return plan

    def _send_only_repairs(self) -> None:
        """Booked windows already got their uploads, listed or not, so only reported losses are sent."""
        plan, ledger = self.plan, self.context.ledger
        # After an upgrade, a booked run of the same job has a release with upmass's earlier files.
        run = next((run for run in plan.existing if self.inventory.may_lack(run.release)), None)
        if run and run.release != self.release.id and (earlier := ledger.release(run.release)):
            inventory = Inventory(ledger, plan.satellite_id, self.context.uploads, earlier)
            plan.upload_plan = Packer(earlier, ledger.file).plan(
                inventory, capture=False, loader_hash=hash_of(run.window.program)
            )
        elif run and run.release != self.release.id:
            plan.notes.append(f"The board may lack files of {run.run_id}. Rebook it with --replace.")
        elif not self.inventory.may_lack(self.release.id) or (plan.existing and not run):
            upgraded = plan.existing and all(run.release != self.release.id for run in plan.existing)
            plan.upload_plan = plan.upload_plan.without_uploads("not needed" if upgraded else "on board")
        self._estimate_uplink()

    def _is_same_job(self, run: Run) -> bool:
        return self.context.identity.matches(run.release, run.job_hash)

    def _new_run(self) -> Run:
        request = self.request
        capture = self.capture and Slot(
            type=self.capture.window_type, start=0, duration=self.capture.duration
        )
        return Run(
            run_id=new_run_id(self.release.job),
            satellite_id=self.satellite.id,
            job=self.release.job,
            release=self.release.id,
            job_hash=self.context.identity.job_hash,
            window=Slot(type=GPU_WINDOW, start=0, duration=self.context.duration),
            capture=capture,
            parameters=request.parameters,
            target=request.over,
            aperture=request.aperture,
            input_from=request.input_from,
            replaces=request.moves,
            deployed_at=self.now,
        )

    def _resume(self, runs: list[Run]) -> None:
        plan = self.plan
        plan.notes.append("This carries on the same command's unfinished plan.")
        for run in runs:
            reconcile_with_service(run, self.windows, self.now)
            if doubt := doubt_warning(run, self.request.replace):
                plan.notes.append(doubt)
            for slot in run.slots:
                if (
                    slot.window_id
                    and slot.start > self.now
                    and not windows_of(self.windows, run.run_id, slot.type)
                ):
                    if run.state == "planned":
                        slot.window_id = None
                    else:
                        plan.notes.append(f"The service does not list {run.run_id} now. Was it cancelled?")
            (plan.abandoned if run.state == "planned" and self._is_too_late(run) else plan.runs).append(run)
        late = [run for run in plan.runs if _is_movable(run) and run.start < plan.safe_start]
        placed = [run for run in plan.runs if run not in late]
        for run in placed:
            plan.placer.hold(run)
        for run in late:
            # It moves to the end of its series, so that the other runs keep their spacing.
            after = max((other.start + self.request.every for other in placed), default=0)
            plan.placer.place(run, run.slots[0], max(after, self.now + LEAD_SECONDS, plan.safe_start))
            plan.placer.hold(run)
            placed.append(run)

    def _is_too_late(self, run: Run) -> bool:
        """Whether it is too late to book a planned run."""
        if self.request.replace:
            old_stands = windows_of(self.windows, run.replaces or "", GPU_WINDOW)
            if run.start < self.plan.safe_start if old_stands else is_filled(run, self.windows):
                return True
        return run.start <= self.now and not _is_movable(run)

    def _is_identical(self, run: Run) -> bool:
        request = self.request
        asked = (request.parameters, self.context.duration, request.over, request.input_from)
        return (
            self._is_same_job(run)
            and (run.parameters, run.window.duration, run.target, run.input_from) == asked
        )

    def _identical_runs(self) -> list[Run]:
        """The runs ahead that another command booked, and that are identical to what was asked for."""
        own = {run.run_id for run in self.plan.runs}
        wanted = [run for run in self.ahead if self._is_identical(run) and run.run_id not in own]
        return [] if self.request.again else wanted

    def _plan_series(self) -> None:
        """Plan each run of the series that is not booked already. A single run is a series of one."""
        request, plan, identical = self.request, self.plan, self._identical_runs()
        earliest = max(self.now + LEAD_SECONDS, plan.safe_start)
        for index in range(request.count):
            if run := next((run for run in identical if self._fills_position(run, index)), None):
                identical.remove(run)
                plan.existing.append(run)
                earliest = run.start
            else:
                run = self._new_run()
                if request.start:
                    plan.placer.pin(run, request.start.at(self.now) + index * request.every, self.now)
                else:
                    plan.placer.place(run, run.slots[0], earliest)
                plan.placer.hold(run)
                plan.runs.append(run)
            # Steps count from the first run's start, so that one displaced window does not shift the rest.
            earliest = (earliest if index else run.start) + request.every

    def _drop_runs_booked_meanwhile(self) -> None:
        """Since the plan was made, another command or a teammate may have booked what it still lacks."""
        plan, identical = self.plan, self._identical_runs()
        # Booked runs fill the positions first, so that any run left over is one that is only planned.
        candidates = sorted(
            [*plan.runs, *identical], key=lambda run: (run.state == "planned", run in identical)
        )
        for index in range(self.request.count):
            if run := next((run for run in candidates if self._fills_position(run, index)), None):
                candidates.remove(run)
        plan.existing += [run for run in identical if run not in candidates]
        needless = [run for run in candidates if run.state == "planned" and plan.existing]
        plan.abandoned += needless
        plan.runs = [run for run in plan.runs if run not in needless]

    def _fills_position(self, run: Run, index: int) -> bool:
        """Whether a run's start makes it the run at this position of the series."""
        start = self.request.start
        if not start:
            return True
        # `+36h` typed again a minute later means the same window: another would not even fit.
        slack = self.plan.placer.shape(run, run.slots[0]).length if start.relative else 1
        asked = (
            start.at(time) + index * self.request.every
            for time in {self.now, *self.context.first_attempt_times}
        )
        return any(abs(run.start - time) < slack for time in asked)

    def _plan_replacements(self) -> None:
        plan = self.plan
        handled = {name for run in plan.runs for name in (run.run_id, run.replaces)}
        of_job = [run for run in self.ahead if job_of(run.run_id) == slug(self.release.job)]
        if not (of_job or plan.runs or plan.abandoned):
            raise InputError(
                f"{self.release.job} has no window ahead on {self.satellite.id} to replace.",
                "Deploy without --replace to book one.",
            )
        for old in (run for run in of_job if run.run_id not in handled):
            parameters = old.parameters | self.request.parameters
            sound = self.inventory.damaged_or_missing.isdisjoint(slot.program for slot in old.slots)
            sound &= old.release == self.release.id or not self.inventory.may_lack(old.release)
            if self._is_same_job(old) and old.parameters == parameters and sound:
                plan.existing.append(old)
            elif why := self._why_not_replaceable(old):
                plan.kept.append(old)
                plan.notes.append(f"{old.run_id} at {utc(old.start)} keeps its old release: {why}.")
            else:
                run = self._new_run().model_copy(
                    update={name: getattr(old, name) for name in ("target", "aperture", "input_from")}
                )
                run.window = Slot(type=GPU_WINDOW, start=old.window.start, duration=old.window.duration)
                run.capture = old.capture and Slot(
                    type=old.capture.type, start=old.start, duration=old.capture.duration
                )
                run.parameters, run.pinned, run.replaces = parameters, True, old.run_id
                plan.runs.append(run)

    def _why_not_replaceable(self, old: Run) -> str | None:
        if old.start < self.plan.safe_start:
            return f"the new one may not be on board before {utc(self.plan.safe_start)}"
        sensor = self.capture and not old.input_from and self.capture.window_type
        if (sensor or None) != (old.capture and old.capture.type):
            return "its windows do not match the job's [capture]; cancel it and deploy again"
        return None

    def _add_warnings(self) -> None:
        plan = self.plan
        mine = [run for run in plan.runs if run.state == "planned"]
        for run in [*mine, *(plan.existing if plan.upload_plan.new else [])]:
            if run.start < self.plan.safe_start:
                plan.notes.append(
                    f"The window at {utc(run.start)} may come too soon:"
                    f" allow until {utc(self.plan.safe_start)} for the uplink and a contact."
                )
        for run in plan.existing:
            if not self.inventory.damaged_or_missing.isdisjoint(slot.program for slot in run.slots):
                plan.notes.append(
                    f"{run.run_id} starts a program that may be damaged. Rebook it with --replace."
                )
        handled = {name for run in plan.runs + plan.abandoned for name in (run.run_id, run.replaces)}
        plan.notes += [
            missing_gpu_window_warning(r)
            for r in captures_without_gpu_window(self.windows)
            if r.run_id not in handled
        ]
        if mine and self.pass_criteria and (stale := self.pass_criteria.tle.stale_warning(mine[-1].start)):
            plan.notes.append(stale)
        if self.pass_criteria and (other := self.pass_criteria.tle.owner_warning(self.satellite.norad_id)):
            plan.notes.append(other)
        older = [
            r for r in self.ahead if job_of(r.run_id) == slug(self.release.job) and not self._is_same_job(r)
        ]
        if older and not (self.request.replace or self.request.moves):
            plan.notes.append(
                f"{len(older)} more of this job's runs ahead on {plan.satellite_id} have another release."
                " --replace moves them to this one."
            )
