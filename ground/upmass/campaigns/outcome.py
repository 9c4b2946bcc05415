"""What `plan` would do, or `apply` did. These models are their `--json` document."""

from typing import Literal

from pydantic import BaseModel, computed_field

from upmass.campaigns.decisions import Cause, Decision, Solution
from upmass.operations import DeployedRun, Deployment, SatelliteFailure, Uplink


class CampaignAction(BaseModel):
    """What happens to one run of a campaign.

    Attributes:
        action: `book`, `keep`, `replace` or `cancel`.
        place: The name of its place.
        target: The position of its place, as `LAT,LON`.
        satellite_id: The satellite that it runs on.
        start: The start of the window that is on the pass, in Unix seconds. That is the sensor's, if any.
        seconds: The length of its windows together.
        elevation: The pass's highest, in degrees. None for a run that is no longer on a wanted pass.
        run_id: The run's id, or None until it is booked.
        replaces: The run that it takes the place of.
        reason: Why it is replaced or cancelled, or why it is kept although it no longer meets the file.
    """

    action: Literal["book", "keep", "replace", "cancel"]
    place: str
    target: str
    satellite_id: str
    start: int
    seconds: int
    elevation: float | None
    run_id: str | None
    replaces: str | None
    reason: str


class UnservedPlace(BaseModel):
    """A place with no run from today on.

    Attributes:
        place: Its name.
        target: Its position, as `LAT,LON`.
        priority: Its priority.
        cause: `orbit`, `elevation`, `daylight`, `upload`, `free_time`, `revisit`, `budget` or `taken`.
        reason: The cause, as a sentence.
        remedy: What would serve it.
    """

    place: str
    target: str
    priority: float
    cause: Cause
    reason: str
    remedy: str


class CampaignPlan(BaseModel):
    """The difference between a campaign's file and what is booked.

    Attributes:
        campaign: The campaign's name.
        job: Its job's name.
        release: The id of the job's release.
        applied: Whether the actions were carried out. After `failures`, the others are left out.
        actions: One for each run ahead, in order of time.
        unserved: The places that get no run.
        gap: At most this share of the new runs could be added by a better plan. 0 if none could.
        uplinks: What is sent to each satellite.
        failures: The satellites for which it failed.
        notes: Warnings that the user should read.
    """

    campaign: str
    job: str
    release: str
    applied: bool
    actions: list[CampaignAction]
    unserved: list[UnservedPlace]
    gap: float
    uplinks: list[Uplink]
    failures: list[SatelliteFailure]
    notes: list[str]

    @property
    def changes(self) -> list[CampaignAction]:
        """The actions other than `keep`."""
        return [each for each in self.actions if each.action != "keep"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def uplink_bytes(self) -> int:
        """The bytes uploaded to all satellites together."""
        return sum(uplink.bytes for uplink in self.uplinks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def window_seconds(self) -> int:
        """The total length of the windows that are newly booked, replacements and the sensor's included."""
        return sum(each.seconds for each in self.actions if each.action in ("book", "replace"))


def describe(campaign: str, solution: Solution, deployment: Deployment, planned: bool) -> CampaignPlan:
    """Describe what the deployment does, adding each run's pass and reason from the planner's decisions."""
    by_run = {each.known.run_id: each for each in solution.decisions if each.known}
    by_start = {(d.satellite_id, d.start): d for d in solution.decisions if d.action in ("book", "replace")}
    actions = []
    for run in deployment.runs + deployment.cancelled:
        start = run.capture.start if run.capture else run.start
        own, new = by_run.get(run.run_id), by_start.get((run.satellite_id, start))
        decision = new or own if run.state in ("planned", "booked") else own
        actions.append(_action(run, start, decision, planned))
    return CampaignPlan(
        campaign=campaign,
        job=deployment.job,
        release=deployment.release,
        applied=not planned,
        actions=sorted(actions, key=lambda each: (each.start, each.satellite_id)),
        unserved=[
            UnservedPlace(
                place=each.site.name,
                target=each.site.target.position,
                priority=each.site.priority,
                cause=each.cause,
                reason=each.reason,
                remedy=each.remedy,
            )
            for each in solution.unserved
        ],
        gap=solution.gap,
        uplinks=deployment.uplinks,
        failures=deployment.failures,
        notes=deployment.notes,
    )


def _action(run: DeployedRun, start: int, decision: Decision | None, planned: bool) -> CampaignAction:
    action: Literal["book", "keep", "replace", "cancel"] = "keep"
    if run.state == "cancelled":
        action = "cancel"
    elif run.state == ("planned" if planned else "booked"):
        action = "replace" if run.replaces else "book"
    elevation = decision.elevation if decision else None
    return CampaignAction(
        action=action,
        place=decision.site.name if decision and decision.site else run.place_name,
        target=run.target or "",
        satellite_id=run.satellite_id,
        start=start,
        seconds=run.duration + (run.capture.duration if run.capture else 0),
        elevation=None if elevation is None else round(elevation, 1),
        run_id=None if run.state == "planned" else run.run_id,
        replaces=run.replaces if action == "replace" else None,
        reason=decision.reason if decision else "",
    )
