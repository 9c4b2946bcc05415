"""`plan` and `apply`: looks at the fleet, lets the planner choose, and hands its runs to the deployer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from upmass.campaigns.choosing import choose
from upmass.campaigns.decisions import Choice
from upmass.campaigns.file import Campaign
from upmass.campaigns.outcome import CampaignPlan, describe
from upmass.campaigns.satellite import CampaignSatellite, Places, past_run
from upmass.campaigns.search import find_campaign_passes
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, JobError
from upmass.core.times import utc
from upmass.operations import (
    Command,
    Deployer,
    DeployInput,
    Deployment,
    KnownWindows,
    Ledger,
    Session,
    Tle,
    find_satellites,
    in_turn,
    is_same_name,
    short_name,
)

_THREADS = 16


@dataclass(frozen=True)
class Chosen:
    """What the planner chose, with what it went by."""

    campaign: Campaign
    choice: Choice
    orbits: dict[str, Tle]
    now: float


class Applier:
    """With a session that is a dry run, it only plans."""

    def __init__(
        self,
        session: Session,
        campaign: Campaign,
        source: DeployInput,
        confirm: Callable[[CampaignPlan], bool] | None = None,
        announce: Callable[[CampaignPlan], None] | None = None,
    ) -> None:
        self._session, self._campaign, self._source = session, campaign, source
        self.chosen: Chosen
        session.confirm = confirm and (lambda deployment: confirm(self._describe(deployment, planned=True)))
        session.announce = announce and (lambda done: announce(self._describe(done, session.dry_run)))

    def run(self, *, resend: bool, accept_long_uplink: bool, despite_rehearsal: bool) -> CampaignPlan:
        command = Command(
            [f"apply {short_name(self._campaign.name)}"],
            "apply",
            self._campaign.name,
            resend=resend,
            accept_long_uplink=accept_long_uplink,
            despite_rehearsal=despite_rehearsal,
        )
        deployment = in_turn(self._session, lambda ledger: self._attempt(ledger, command))
        return self._describe(deployment, self._session.dry_run)

    def _describe(self, deployment: Deployment, planned: bool) -> CampaignPlan:
        return describe(self._campaign.name, self.chosen.choice, deployment, planned)

    def _attempt(self, ledger: Ledger, command: Command) -> Deployment:
        campaign, session, named = self._campaign, self._session, self._named_satellites()
        deployer = Deployer(session, ledger, [*named, *self._with_runs_ahead(ledger)], self._source, command)
        # Without one satellite's runs, neither the budget nor the revisit time can be kept.
        deployer.require_every_satellite()
        places, now = Places(campaign.sites), deployer.now
        fleet = {name: CampaignSatellite(campaign, places, view) for name, view in deployer.views.items()}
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
        orbits = {name: fleet[name].view.orbit(str(campaign.tle) if campaign.tle else None) for name in named}
        passes = find_campaign_passes(campaign.sites, rules, orbits, now)
        times = {name: fleet[name].time(rules) for name in named}
        choice = choose(campaign.sites, rules, passes, times, known, now)
        self.chosen = Chosen(replace(campaign, rules=rules), choice, orbits, now)
        if any(decision.action == "book" for decision in choice.decisions):
            self._heed_anonymous_windows(deployer, gpu.duration)
        return deployer.run(
            lambda view: fleet[view.satellite_id].wanted(
                each for each in choice.decisions if each.satellite_id == view.satellite_id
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

    def _with_runs_ahead(self, ledger: Ledger) -> list[str]:
        """The satellites on which the campaign has something booked. The file may no longer name them."""
        client, name = self._session.client, self._campaign.name

        def has_runs(satellite_id: str) -> bool:
            known = KnownWindows(client, ledger, satellite_id)
            known.remember(known.now)
            own = (run for run in ledger.runs(satellite_id) if is_same_name(run.campaign, name))
            return any(known.of(run.run_id) or known.may_hide(run) for run in own)

        ids = [satellite.id for satellite in client.satellites()]
        with ThreadPoolExecutor(_THREADS) as pool:
            return [each for each, found in zip(ids, pool.map(has_runs, ids), strict=True) if found]

    def _heed_anonymous_windows(self, deployer: Deployer, duration: int) -> None:
        """A store knows all of a campaign's runs. Without one, a window with no parameters may be one."""
        session = self._session
        for view in [] if session.settings.store else deployer.views.values():
            if windows := [w for w in view.anonymous_windows() if w.duration == duration]:
                doubt = (
                    f"{view.satellite_id} has a window of this job's length at {utc(windows[0].start)}"
                    " that this machine did not book. The list has no parameters, so upmass cannot tell"
                    " whether it is the campaign's."
                )
                if not (session.confirm or session.dry_run):
                    raise InputError(
                        f"{doubt} Nothing was sent or booked.",
                        "Apply it from one machine, or share a store. On a terminal, apply asks instead.",
                    )
                deployer.notes.append(doubt)
