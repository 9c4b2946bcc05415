"""`plan` and `apply`: reads the fleet's state, runs the planner, and hands its runs to the deployer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from upmass.campaigns.decisions import Solution
from upmass.campaigns.file import Campaign
from upmass.campaigns.outcome import CampaignPlan, describe
from upmass.campaigns.planner import choose
from upmass.campaigns.satellite import CampaignSatellite, Places, past_run
from upmass.campaigns.search import find_campaign_passes
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, JobError
from upmass.core.times import utc
from upmass.operations import (
    APPLY,
    BookingCommand,
    Deployer,
    DeployInput,
    Deployment,
    KnownWindows,
    Ledger,
    Session,
    Tle,
    find_satellites,
    is_same_name,
    run_with_lease,
    short_name,
)
from upmass.tasking import Satellite


@dataclass(frozen=True)
class Planned:
    """The planner's solution and its inputs, from which the plan's page is drawn."""

    campaign: Campaign
    solution: Solution
    orbits: dict[str, Tle]
    now: float


class Applier:
    """Plans a campaign and books the plan. If the session is a dry run, it only plans."""

    def __init__(
        self,
        session: Session,
        campaign: Campaign,
        source: DeployInput,
        confirm: Callable[[CampaignPlan], bool] | None = None,
        announce: Callable[[CampaignPlan], None] | None = None,
    ) -> None:
        self._session, self._campaign, self._source = session, campaign, source
        self.planned: Planned
        session.confirm = confirm and (lambda deployment: confirm(self._describe(deployment, planned=True)))
        session.announce = announce and (lambda done: announce(self._describe(done, session.dry_run)))

    def run(self, *, resend: bool, accept_long_uplink: bool, despite_rehearsal: bool) -> CampaignPlan:
        command = BookingCommand(
            [f"apply {short_name(self._campaign.name)}"],
            APPLY,
            self._campaign.name,
            resend=resend,
            accept_long_uplink=accept_long_uplink,
            despite_rehearsal=despite_rehearsal,
        )
        deployment = run_with_lease(self._session, lambda ledger: self._attempt(ledger, command))
        return self._describe(deployment, self._session.dry_run)

    def _describe(self, deployment: Deployment, planned: bool) -> CampaignPlan:
        return describe(self._campaign.name, self.planned.solution, deployment, planned)

    def _attempt(self, ledger: Ledger, command: BookingCommand) -> Deployment:
        campaign, session, named = self._campaign, self._session, self._named_satellites()
        windows = self._windows_of_fleet(ledger)
        in_use = [each.satellite_id for each in windows if self._has_runs_ahead(each)]
        listed = {each.satellite_id: list(each.listed.values()) for each in windows}
        deployer = Deployer(session, ledger, [*named, *in_use], self._source, command, listed)
        # Stop if any satellite could not be read, because the budget and the revisit time depend on the runs
        # of all of them.
        deployer.require_every_satellite()
        places, now = Places(campaign.sites), deployer.now
        fleet = {
            name: CampaignSatellite(campaign, places, snapshot)
            for name, snapshot in deployer.snapshots.items()
        }
        *capture, gpu = fleet[named[0]].shapes()
        rules = replace(campaign.rules, gpu=gpu, capture=next(iter(capture), None))

        elsewhere = [
            run
            for run in ledger.runs()
            if run.satellite_id not in fleet and is_same_name(run.campaign, campaign.name)
            if run.start <= now and (run.state == "booked" or run.window.in_doubt)
        ]
        past = [*elsewhere, *(run for satellite in fleet.values() for run in satellite.past)]
        known = [past_run(run, places, rules) for run in past]
        known += (run for satellite in fleet.values() for run in satellite.known_runs(rules))
        orbits = {
            name: fleet[name].snapshot.orbit(str(campaign.tle) if campaign.tle else None) for name in named
        }
        passes = find_campaign_passes(campaign.sites, rules, orbits, now)
        times = {name: fleet[name].time(rules) for name in named}
        solution = choose(campaign.sites, rules, passes, times, known, now)
        self.planned = Planned(replace(campaign, rules=rules), solution, orbits, now)
        if any(decision.action == "book" for decision in solution.decisions):
            self._check_anonymous_windows(deployer, gpu.duration)
        return deployer.run(
            lambda snapshot: fleet[snapshot.satellite_id].wanted(
                each for each in solution.decisions if each.satellite_id == snapshot.satellite_id
            )
        )

    def _named_satellites(self) -> list[str]:
        campaign, client = self._campaign, self._session.client
        capture = self._source.release.plan.capture
        types = [GPU_WINDOW, *([capture.window_type] if capture else [])]
        try:
            return [satellite.id for satellite in find_satellites(client, campaign.satellites, types)]
        except InputError as error:
            raise JobError([campaign.locator.problem(("satellites",), error.message, error.hint)]) from None

    def _windows_of_fleet(self, ledger: Ledger) -> list[KnownWindows]:
        """Read every satellite's windows, as the campaign may have runs on one that it no longer names."""
        client = self._session.client

        def windows_of(satellite: Satellite) -> KnownWindows:
            known = KnownWindows(client, ledger, satellite.id)
            known.save_changes(known.now)
            return known

        with ThreadPoolExecutor(self._session.dependencies.threads) as pool:
            return list(pool.map(windows_of, client.satellites()))

    def _has_runs_ahead(self, known: KnownWindows) -> bool:
        runs = known.ledger.runs(known.satellite_id)
        own = (run for run in runs if is_same_name(run.campaign, self._campaign.name))
        return any(known.windows_of(run.run_id) or known.may_be_unlisted(run) for run in own)

    def _check_anonymous_windows(self, deployer: Deployer, duration: int) -> None:
        """Without a store, a window listed with no parameters may be the campaign's. Warn, or refuse."""
        session = self._session
        for snapshot in [] if session.settings.store else deployer.snapshots.values():
            if windows := [w for w in snapshot.anonymous_windows() if w.duration == duration]:
                warning = (
                    f"{snapshot.satellite_id} has a window of this job's length at {utc(windows[0].start)}"
                    " that this machine did not book. The list has no parameters, so upmass cannot tell"
                    " whether it is the campaign's."
                )
                if not (session.confirm or session.dry_run):
                    raise InputError(
                        f"{warning} Nothing was sent or booked.",
                        "Apply from one machine only, or set UPMASS_STORE. On a terminal, apply asks.",
                    )
                deployer.notes.append(warning)
