"""Turns one satellite's bookings into the planner's inputs, and its decisions into wanted runs."""

import math
from collections.abc import Iterable, Iterator, Mapping

from upmass.campaigns.decisions import Decision
from upmass.campaigns.facts import CampaignSite, KnownRun, Rules, SatelliteTime, TimedWindow
from upmass.campaigns.file import Campaign
from upmass.core.board import GPU_WINDOW
from upmass.operations import (
    Run,
    RunRequest,
    SatelliteSnapshot,
    WantedRuns,
    WindowShape,
    clash,
    differences,
    is_same_name,
    short_name,
)


class Places:
    """Finds the place of the list that a run is for."""

    def __init__(self, sites: Iterable[CampaignSite]) -> None:
        self._by_position: dict[str | None, dict[str, CampaignSite]] = {}
        for site in sites:
            self._by_position.setdefault(site.target.position, {})[short_name(site.name)] = site

    def of(self, run: Run) -> CampaignSite | None:
        """Return the run's place. It is matched by position first, so that a renamed place keeps its runs."""
        there = self._by_position.get(run.target, {})
        return next(iter(there.values())) if len(there) == 1 else there.get(short_name(run.place_name))

    def key_of(self, run: Run) -> str:
        return site.key if (site := self.of(run)) else f"{run.place_name} ({run.target})"


def past_run(run: Run, places: Places, rules: Rules) -> KnownRun:
    """A run that has begun, which counts toward the revisit time and the budget."""
    windows = [TimedWindow(WindowShape(slot.type, slot.duration), slot.start) for slot in run.slots]
    return KnownRun(run.run_id, places.key_of(run), run.satellite_id, _with_capture(run, windows, rules))


def _with_capture(run: Run, windows: list[TimedWindow], rules: Rules) -> list[TimedWindow]:
    """Add a run's capture window, centred on the pass, if its record lacks it.

    That happens to another machine's run once the service has stopped listing the capture window.
    """
    if rules.capture and not run.capture and run.peak and run.peak < run.window.start:
        return [TimedWindow(rules.capture, run.peak - rules.capture.duration // 2), *windows]
    return windows


class CampaignSatellite:
    def __init__(self, campaign: Campaign, places: Places, snapshot: SatelliteSnapshot) -> None:
        self.snapshot, self._campaign, self._places = snapshot, campaign, places
        known = snapshot.known
        recorded = [known.reconcile(run) for run in self._own(snapshot.ledger.runs(snapshot.satellite_id))]
        self._booked = {run.run_id: run for run in self._own(snapshot.ahead)}
        self._partly_booked = {
            run.run_id: run
            for run in [*filter(known.may_be_unlisted, recorded), *snapshot.given_up, *snapshot.unfinished]
            if run.state == "planned" and (not run.has_no_window or self._fills_emptied_slot(run))
        }
        """The runs that an interrupted command left partly booked, or perhaps booked."""
        taken_over = {run.replaces for run in snapshot.unfinished if run.run_id in self._partly_booked}
        accounted = {*self._booked, *self._partly_booked, *taken_over}
        self._partly_cancelled = {
            run.run_id: run
            for run in recorded
            if run.run_id not in accounted and run.start > snapshot.now and known.windows_of(run.run_id)
        }
        self._runs = self._booked | self._partly_booked | self._partly_cancelled
        self.past = [
            run
            for run in recorded
            if run.run_id not in self._runs and run.start <= snapshot.now
            if run.state == "booked" or (run.state != "cancelled" and not run.has_no_window)
        ]

    def _own(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if is_same_name(run.campaign, self._campaign.name)]

    def _fills_emptied_slot(self, run: Run) -> bool:
        return bool(run.replaces) and run.replaces not in self._booked and run in self.snapshot.unfinished

    def _request(self, site: CampaignSite) -> RunRequest:
        campaign = self._campaign
        return RunRequest(
            parameters=dict(site.parameters),
            target=site.target.position,
            place_name=site.name,
            campaign=campaign.name,
            daily_budget=campaign.rules.daily_budget,
            aperture=campaign.aperture,
            min_elevation=campaign.rules.min_elevation,
            daylight=campaign.rules.daylight,
            tle=str(campaign.tle) if campaign.tle else None,
            every=0,
        )

    def shapes(self) -> list[WindowShape]:
        """The shapes of a new run's windows. After a rollback they may differ from the job file's."""
        run, placer = self.snapshot.new_run(self._request(self._campaign.sites[0])), self.snapshot.placer()
        return [placer.shape(run, slot) for slot in run.slots]

    def time(self, rules: Rules) -> SatelliteTime:
        snapshot, known = self.snapshot, self.snapshot.known
        since, end = math.floor(snapshot.now), rules.period(snapshot.now)[1]
        own = self._runs.keys() | {run.replaces for run in self._partly_booked.values() if run.replaces}
        # A replacement's padding may reach past the end of the period.
        seconds = end - since + rules.gpu.length
        return SatelliteTime(
            free={s.type: list(known.availability.spans(s.type, since, seconds)) for s in rules.shapes},
            earliest=snapshot.earliest_start,
            others=[
                TimedWindow(WindowShape.of(window), window.start)
                for window in known.active
                if known.owner(window) not in own
            ],
            earliest_replacement=math.ceil(snapshot.uploads.safe_start),
        )

    def known_runs(self, rules: Rules) -> Iterator[KnownRun]:
        snapshot, placer = self.snapshot, self.snapshot.placer()
        dependents = {run.input_from: run.run_id for run in snapshot.ahead if run.input_from}
        for run in self._runs.values():
            site = None if run.run_id in self._partly_cancelled else self._places.of(run)
            windows = [TimedWindow(placer.shape(run, slot), slot.start) for slot in run.slots]
            yield KnownRun(
                run.run_id,
                site.key if site else f"{run.place_name} ({run.target}, cancelled)",
                run.satellite_id,
                _with_capture(run, windows, rules),
                outdated=self._why_outdated(run, site) if site else "",
                obstacle=self._obstacle(run, dependents),
            )

    def _why_outdated(self, run: Run, site: CampaignSite) -> str:
        snapshot = self.snapshot
        wanted, defaults = snapshot.new_run(self._request(site)), snapshot.release.plan.parameters
        # A parameter that is set to the job's default changes nothing on board, so it is no reason to rebook.
        if defaults | run.parameters == defaults | wanted.parameters:
            wanted.parameters = run.parameters
        if found := differences(snapshot, run, wanted):
            return f"Changed: {', '.join(found)}."
        if snapshot.uploads.needs_new_window(run):
            return "The board may have lost the files that it needs."
        if run.state == "planned" and run not in snapshot.unfinished:
            return "An earlier try did not finish booking it."
        return ""

    def _obstacle(self, run: Run, dependents: Mapping[str, str]) -> str:
        known = self.snapshot.known
        if known.may_be_unlisted(run):
            return "It may be booked, and the service does not list it."
        windows = known.windows_of(run.run_id, GPU_WINDOW)
        if any(known.is_free(window) and not known.is_being_cancelled(window) for window in windows):
            return "Its time is offered as free, so it may have been cancelled elsewhere."
        if run.run_id in dependents:
            return f"{dependents[run.run_id]} works on its capture."
        return ""

    def wanted(self, decisions: Iterable[Decision]) -> WantedRuns:
        wanted = WantedRuns()
        for decision in decisions:
            old = self._runs.get(decision.known.run_id) if decision.known else None
            # The executor cancels what is left of any partly booked run that is not wanted here.
            is_booked = old is not None and old.run_id not in self._partly_booked
            if old:
                old.daily_budget = self._campaign.rules.daily_budget
            if decision.action == "keep":
                if old and old.run_id in self._booked:
                    wanted.kept.append(old)
                elif old and old in self.snapshot.unfinished and decision.site:
                    wanted.runs.append(old)
                continue
            new = None if decision.action == "cancel" else self._new_run(decision)
            if old and is_booked and new and clash(old, new):
                new.replaces = old.run_id
                wanted.changeable.append(old)
            elif old and is_booked:
                wanted.cancelled.append(old.model_copy(update={"state": "booked"}))
            wanted.runs += filter(None, [new])
        return wanted

    def _new_run(self, decision: Decision) -> Run:
        assert decision.site and decision.found
        run = self.snapshot.new_run(self._request(decision.site))
        for slot, window in zip(run.slots, decision.windows, strict=True):
            slot.start = window.start
        run.pinned, run.peak = True, round(decision.found.peak)
        run.orbit_epoch = round(self.snapshot.orbit(run.tle).epoch)
        return run
