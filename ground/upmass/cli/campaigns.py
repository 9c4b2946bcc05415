"""The commands that plan and apply a campaign."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

import upmass
from upmass.cli import options
from upmass.cli.flying import asks_first
from upmass.cli.options import keywords, takes
from upmass.cli.output import TERMINAL, note, print_json, say, table

if TYPE_CHECKING:
    from upmass import CampaignPlan

CampaignFile = Annotated[
    Path, Argument(metavar="[CAMPAIGN]", help="A campaign's file, or a folder with a campaign.toml.")
]
_COMMON = [options.LONG_UPLINK, options.DESPITE_REHEARSAL, options.API_URL, options.DOWNLINK, options.HOME]
_DONE = {"book": "booked", "replace": "replaced", "cancel": "cancelled", "keep": "kept"}


@takes(options.flag("--html", Path, "FILE", "Also write a page with a map and a calendar."), *_COMMON)
def plan(campaign: CampaignFile = Path("campaign.toml"), **flags: Any) -> None:
    """Show what `apply` would change, and change nothing."""
    found = upmass.plan(campaign, progress=TERMINAL, **keywords(flags) | {"html": flags["html"]})
    _report(found, flags["json"])


@takes(options.switch("--yes -y", "Do not ask first."), options.RESEND, *_COMMON)
def apply(campaign: CampaignFile = Path("campaign.toml"), **flags: Any) -> None:
    """Book, replace and cancel windows until they match a campaign's file."""
    has_asked = False

    def confirm(planned: "CampaignPlan") -> bool:
        nonlocal has_asked
        has_asked = True
        _report(planned, as_json=False, stderr=True)
        note(f"\nThe new windows take {planned.window_seconds:,} s in all.", "bold")
        return typer.confirm("Windows are paid for. Go ahead?", err=True)

    def announce(done: "CampaignPlan") -> None:
        _report(done, flags["json"], in_full=not has_asked or bool(done.failures))
        sys.stdout.flush()

    asks = confirm if asks_first(flags) else None
    upmass.apply(campaign, confirm=asks, announce=announce, progress=TERMINAL, **keywords(flags))


def _report(found: "CampaignPlan", as_json: bool, stderr: bool = False, in_full: bool = True) -> None:
    TERMINAL.stop()
    for text in found.notes:
        TERMINAL.note(text)
    if as_json:
        print_json(found)
        return
    (note if stderr else say)(_summary(found), "bold")
    if in_full:
        _show_actions(found, stderr)
        _show_unserved(found, stderr)


def _show_actions(found: "CampaignPlan", stderr: bool) -> None:
    from upmass.core.times import utc

    shown = [each for each in found.actions if each.action != "keep" or each.reason]
    positions = Counter(place for place, _ in {(each.place, each.target) for each in found.actions})
    has_reasons = any(each.reason for each in shown)
    rows = [
        (
            _DONE[each.action] if found.applied else each.action,
            each.place + f" ({each.target})" * (positions[each.place] > 1),
            each.satellite_id,
            utc(each.start).removesuffix(" UTC"),
            "" if each.elevation is None else f"{each.elevation:.0f} deg",
            each.seconds,
            *[each.reason] * has_reasons,
        )
        for each in shown
    ]
    if rows:
        columns = ["action", "place", "satellite", "window (UTC)", ">elevation", ">seconds"]
        (note if stderr else say)("", "")
        table([*columns, *["why"] * has_reasons], rows, stderr=stderr)


def _show_unserved(found: "CampaignPlan", stderr: bool) -> None:
    if found.unserved:
        rows = [(f"{each.place} ({each.target})", each.reason, each.remedy) for each in found.unserved]
        (note if stderr else say)("", "")
        table(["not served", "why", "what would serve it"], rows, stderr=stderr)


def _summary(found: "CampaignPlan") -> str:
    counts = Counter(each.action for each in found.actions)
    parts = [
        f"{counts[action]} {_DONE[action] if found.applied or action == 'keep' else f'to {action}'}"
        for action in ("book", "replace", "cancel", "keep")
        if counts[action]
    ]
    if not (found.changes or found.failures):
        parts.insert(0, "no changes")
    if unserved := len(found.unserved):
        parts.append("1 place not served" if unserved == 1 else f"{unserved} places not served")
    lines = [f"{found.campaign}: {', '.join(parts) or 'nothing was changed'}."]
    if found.changes or found.uplink_bytes:
        ahead = sum(each.seconds for each in found.actions if each.action != "cancel")
        lines.append(
            f"{found.window_seconds:,} s of new windows, and {found.uplink_bytes:,} bytes of uplink."
            f" That makes {ahead:,} s booked ahead."
        )
    return "\n".join(lines)
