"""Turns the options of `deploy` into a command and the windows that it wants. Other commands use it too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from upmass.core.errors import InputError
from upmass.operations.booking.commands.series import Series
from upmass.operations.booking.commands.standing import want_until
from upmass.operations.booking.commands.wanting import Wanting
from upmass.operations.booking.deployer import Deployer
from upmass.operations.booking.deployment import Deployment
from upmass.operations.booking.plan import Command, DeployInput, Wanted
from upmass.operations.booking.unfinished import is_movable
from upmass.operations.booking.view import SatelliteView
from upmass.operations.ledger import Ledger
from upmass.operations.parameter_hints import unused_parameter_notes
from upmass.operations.request import DeployRequest
from upmass.operations.satellites import satellite_names
from upmass.operations.secret_checks import refuse_secret_parameters
from upmass.operations.session import Session
from upmass.operations.turns import in_turn


def run_deployment(
    session: Session,
    satellites: str | Sequence[str],
    source: DeployInput,
    request: DeployRequest,
    parts: Sequence[DeployRequest] = (),
) -> Deployment:
    """`parts` are the series that the request consists of. By default there is one for each place."""
    names = satellite_names(satellites)
    # upmass 0.2 recorded each part of a fetch as a command of its own.
    keys = [each.resume_key(names, source.origin) for each in [*parts, request]]
    if session.settings.store and Path(source.origin).is_absolute():
        # In a team the key has no path in it, since each machine has the job and the orbit's file elsewhere.
        file = {"tle": request.typed["tle"].name} if "tle" in request.typed else {}
        keys.append(
            replace(request, typed=request.typed | file).resume_key(names, f"job {source.release.job}")
        )
    command = command_for(request, keys)
    parts = checked(session, source, parts or request.by_place())
    return in_turn(session, lambda ledger: deploy_parts(session, ledger, satellites, source, command, parts))


def command_for(request: DeployRequest, keys: list[str]) -> Command:
    return Command(
        keys,
        "move" if request.moves else "standing order" if request.until else "deploy",
        takes_capture=not request.input_from,
        resend=request.resend,
        accept_long_uplink=request.accept_long_uplink,
        despite_rehearsal=request.despite_rehearsal,
    )


def checked(session: Session, source: DeployInput, parts: Sequence[DeployRequest]) -> Sequence[DeployRequest]:
    for part in parts:
        refuse_secret_parameters(part.parameters, session.own_secrets, source.allow_secrets)
        part.check_target()
        part.check_parameters(source.release.plan.parameters)
    for note in unused_parameter_notes(source.release, parts[0].parameters):
        session.progress.note(note)
    return parts


def deploy_parts(
    session: Session,
    ledger: Ledger,
    satellites: str | Sequence[str],
    source: DeployInput,
    command: Command,
    parts: Sequence[DeployRequest],
) -> Deployment:
    return Deployer(session, ledger, satellites, source, command).run(lambda view: _wanted(view, list(parts)))


def _wanted(view: SatelliteView, parts: list[DeployRequest]) -> Wanted:
    wanting, request = Wanting(view), parts[0]
    if request.until:
        want_until(wanting, parts)
    elif request.replace:
        _want_replaced(wanting, parts)
    else:
        _want_series(wanting, parts)
    if request.replace and (windows := view.anonymous_windows()):
        view.notes.append(_unknown_windows_warning([window.id for window in windows]))
    if not request.moves:
        _note_other_runs(wanting, request)
    return wanting.wanted


def _want_series(wanting: Wanting, parts: list[DeployRequest]) -> None:
    view = wanting.view
    # A run that takes over a slot follows its capture or its pass, and belongs to no series.
    own = [run for run in view.unfinished if run.replaces in (None, parts[0].moves)]
    for run in own:
        if run.start >= view.uploads.safe_start or not is_movable(run):
            wanting.placer.hold(run)
    for part in parts:
        asked = part.asked
        unfinished = [run for run in own if (run.target, run.parameters) == (asked.target, asked.parameters)]
        Series(wanting, part).want(unfinished)
    for run in view.unfinished:
        if run not in own:
            wanting.add(run)
    if moved := parts[0].moves:
        wanting.wanted.changeable += filter(None, [view.ledger.run(moved)])


def _want_replaced(wanting: Wanting, parts: list[DeployRequest]) -> None:
    view = wanting.view
    for run in view.unfinished:
        wanting.add(run)
    for part in parts:
        wanting.replace_named(part)
        if not any(run.target in part.over or not part.over for run in wanting.wanted.runs + view.given_up):
            place = "".join(f" over {each}" for each in part.over)
            campaigns = sorted({run.campaign for run in view.runs if run.campaign})
            unknown = _unknown_windows_warning([window.id for window in view.anonymous_windows()])
            lacks = f"{view.release.job} has no window ahead{place} on {view.satellite_id} to replace."
            raise InputError(
                f"{lacks} {unknown}".strip(),
                f"Those of the campaign {campaigns[0]} change only by `upmass apply`, or with --campaign."
                if campaigns and not view.command.campaign
                else "Deploy without --replace to book one.",
            )


def _unknown_windows_warning(ids: list[str]) -> str:
    listed = ", ".join(ids)
    return listed and (
        f"upmass cannot tell what window {listed} runs, as the list has no parameters, and leaves it alone."
    )


def _note_other_runs(wanting: Wanting, request: DeployRequest) -> None:
    """Name the job's runs that the command leaves as they are."""
    view, wanted = wanting.view, wanting.wanted
    others = [run for run in view.runs if view.owns(run) and not wanting.is_stated(run)]
    if older := [run for run in others if not view.has_release(run)]:
        how = "upmass rollback" if view.command.kind == "rollback" else "deploy"
        view.notes.append(
            f"{len(older)} more of this job's runs ahead on {view.satellite_id} have another release."
            f" `{how} {view.satellite_id} --replace` moves them to this one."
        )
    adds = any(run.state == "planned" and not run.replaces for run in wanted.runs)
    if adds and not request.again and (names := [run.run_id for run in others if run not in older]):
        view.notes.append(f"Booked with other options, and left as they are: {', '.join(names)}.")
