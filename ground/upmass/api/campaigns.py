"""The calls that plan and apply a campaign."""

from collections.abc import Callable
from pathlib import Path

from upmass.api.building import record_deployed_models
from upmass.api.deploy_input import check_capture_command, prepare_to_deploy
from upmass.builder import BuiltJob, masking_secrets
from upmass.campaigns import Applier, Campaign, CampaignPlan, load_campaign, write_plan_page
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.operations import DeployInput, Session, refuse_secret_parameters
from upmass.results import check_report_file


@disk_errors()
def plan(
    campaign: Path | str = "campaign.toml",
    *,
    html: Path | str | None = None,
    accept_long_uplink: bool = False,
    despite_rehearsal: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> CampaignPlan:
    """Show what `apply` would book, keep, replace and cancel. Nothing is sent or booked.

    Args:
        campaign: A campaign's file, or a folder with a `campaign.toml`.
        html: Also write a page with a map and a calendar to this file.
        accept_long_uplink, despite_rehearsal, settings, progress: As for `deploy`.

    Returns:
        The actions, their cost, and the places that are not served.

    Raises:
        JobError: The campaign, its places or its job have problems.
        InputError: A setting is wrong, or the job's latest rehearsal failed.
        ServiceError: The service, the orbits' server or the team's store refused, or was out of reach.
    """
    if html is not None:
        check_report_file(Path(html), "html")
    session = Session(settings, progress, dry_run=True)
    loaded, _, source = _prepare(session, campaign)
    applier = Applier(session, loaded, source)
    found = applier.run(
        resend=False, accept_long_uplink=accept_long_uplink, despite_rehearsal=despite_rehearsal
    )
    if html is not None:
        planned = applier.planned
        write_plan_page(planned.campaign, planned.solution, planned.orbits, planned.now, html, progress)
    return found


@disk_errors()
def apply(
    campaign: Path | str = "campaign.toml",
    *,
    resend: bool = False,
    accept_long_uplink: bool = False,
    despite_rehearsal: bool = False,
    confirm: Callable[[CampaignPlan], bool] | None = None,
    announce: Callable[[CampaignPlan], None] | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> CampaignPlan:
    """Make the booked windows match a campaign's file. The same call again finishes one that was cut short.

    Args:
        campaign: A campaign's file, or a folder with a `campaign.toml`.
        confirm: Called with the plan before anything is changed. If it returns False, nothing is.
        announce: Called with the outcome, also if part of it failed.
        resend, accept_long_uplink, despite_rehearsal, settings, progress: As for `deploy`.

    Returns:
        The actions, their cost, and the places that are not served.

    Raises:
        DeployError: Part of the plan failed. Its `deployment` has what was booked.
        UpmassError: As for `plan`; or `confirm` refused.
    """
    session = Session(settings, progress)
    loaded, built, source = _prepare(session, campaign)
    try:
        return Applier(session, loaded, source, confirm, announce).run(
            resend=resend, accept_long_uplink=accept_long_uplink, despite_rehearsal=despite_rehearsal
        )
    finally:
        record_deployed_models(session, built)


def _prepare(session: Session, file: Path | str) -> tuple[Campaign, BuiltJob, DeployInput]:
    with masking_secrets(session.own_secrets):
        campaign = load_campaign(file)
    built, source = prepare_to_deploy(session, campaign.job)
    for site in campaign.sites:
        try:
            refuse_secret_parameters(site.parameters, session.own_secrets, source.allow_secrets, "The column")
            check_capture_command(built, site.parameters)
        except InputError as error:
            error.message = f"{site.name}: {error.message}" if site.parameters else error.message
            raise
    return campaign, built, source
