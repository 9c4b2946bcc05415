"""Turns the options of `deploy` into a command and the windows that it wants. Other commands use it too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from upmass.core.errors import InputError
from upmass.operations.booking.command import DEPLOY, MOVE, STANDING_ORDER, BookingCommand, DeployInput
from upmass.operations.booking.commands.series import Series
from upmass.operations.booking.commands.standing_order import want_until
from upmass.operations.booking.commands.wanted_runs import WantedRunsBuilder
from upmass.operations.booking.deployer import Deployer
from upmass.operations.booking.plan import WantedRuns
from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.booking.unfinished import is_movable
from upmass.operations.deployment import Deployment
from upmass.operations.leases import run_with_lease
from upmass.operations.ledger import Ledger
from upmass.operations.parameter_hints import unused_parameter_notes
from upmass.operations.request import DeployRequest
from upmass.operations.satellites import satellite_names
from upmass.operations.secret_checks import refuse_secret_parameters
from upmass.operations.session import Session


def run_deployment(
    session: Session,
    satellites: str | Sequence[str],
    source: DeployInput,
    request: DeployRequest,
    parts: Sequence[DeployRequest] = (),
) -> Deployment:
    """Deploy a request. `parts` splits it into several series; by default there is one for each place."""
    names = satellite_names(satellites)
    # upmass 0.2 stored an unfinished fetch under the keys of its parts, so search those keys too.
    keys = [each.resume_key(names, source.origin) for each in [*parts, request]]
    if session.settings.store and Path(source.origin).is_absolute():
        # With a team's store, the key must contain no path, because each machine keeps the job and the TLE
        # file in a different folder.
        file = {"tle": request.typed["tle"].name} if "tle" in request.typed else {}
        keys.append(
            replace(request, typed=request.typed | file).resume_key(names, f"job {source.release.job}")
        )
    command = command_for(request, keys)
    parts = checked_parts(session, source, parts or request.by_place())
    return run_with_lease(
        session, lambda ledger: deploy_parts(session, ledger, satellites, source, command, parts)
    )


def command_for(request: DeployRequest, keys: list[str]) -> BookingCommand:
    return BookingCommand(
        keys,
        MOVE if request.moves else STANDING_ORDER if request.until else DEPLOY,
        takes_capture=not request.input_from,
        resend=request.resend,
        accept_long_uplink=request.accept_long_uplink,
        despite_rehearsal=request.despite_rehearsal,
    )


def checked_parts(
    session: Session, source: DeployInput, parts: Sequence[DeployRequest]
) -> Sequence[DeployRequest]:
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
    command: BookingCommand,
    parts: Sequence[DeployRequest],
) -> Deployment:
    return Deployer(session, ledger, satellites, source, command).run(
        lambda snapshot: _wanted(snapshot, list(parts))
    )


def _wanted(snapshot: SatelliteSnapshot, parts: list[DeployRequest]) -> WantedRuns:
    builder, request = WantedRunsBuilder(snapshot), parts[0]
    if request.until:
        want_until(builder, parts)
    elif request.replace:
        _want_replaced(builder, parts)
    else:
        _want_series(builder, parts)
    if request.replace and (windows := snapshot.anonymous_windows()):
        snapshot.notes.append(_unknown_windows_warning([window.id for window in windows]))
    if not request.moves:
        _note_other_runs(builder, request)
    return builder.wanted


def _want_series(builder: WantedRunsBuilder, parts: list[DeployRequest]) -> None:
    snapshot = builder.snapshot
    # Leave out the unfinished replacements that were made to follow a moved capture or a drifted pass,
    # because they are not new runs of this series.
    own = [run for run in snapshot.unfinished if run.replaces in (None, parts[0].moves)]
    for run in own:
        if run.start >= snapshot.uploads.safe_start or not is_movable(run):
            builder.placer.hold(run)
    for part in parts:
        asked = part.asked
        unfinished = [run for run in own if (run.target, run.parameters) == (asked.target, asked.parameters)]
        Series(builder, part).want(unfinished)
    for run in snapshot.unfinished:
        if run not in own:
            builder.add(run)
    if moved := parts[0].moves:
        builder.wanted.changeable += filter(None, [snapshot.ledger.run(moved)])


def _want_replaced(builder: WantedRunsBuilder, parts: list[DeployRequest]) -> None:
    snapshot = builder.snapshot
    for run in snapshot.unfinished:
        builder.add(run)
    for part in parts:
        builder.replace_named(part)
        if not any(
            run.target in part.over or not part.over for run in builder.wanted.runs + snapshot.given_up
        ):
            place = "".join(f" over {each}" for each in part.over)
            campaigns = sorted({run.campaign for run in snapshot.runs if run.campaign})
            unknown = _unknown_windows_warning([window.id for window in snapshot.anonymous_windows()])
            lacks = (
                f"{snapshot.release.job} has no window ahead{place} on {snapshot.satellite_id} to replace."
            )
            raise InputError(
                f"{lacks} {unknown}".strip(),
                f"Those of the campaign {campaigns[0]} change only by `upmass apply`, or with --campaign."
                if campaigns and not snapshot.command.campaign
                else "Deploy without --replace to book one.",
            )


def _unknown_windows_warning(ids: list[str]) -> str:
    listed = ", ".join(ids)
    return listed and (
        f"upmass cannot tell what window {listed} runs, as the list has no parameters, and leaves it alone."
    )


def _note_other_runs(builder: WantedRunsBuilder, request: DeployRequest) -> None:
    """Name the job's runs that the command leaves as they are."""
    snapshot, wanted = builder.snapshot, builder.wanted
    others = [run for run in snapshot.runs if snapshot.owns(run) and not builder.includes(run)]
    if older := [run for run in others if not snapshot.has_release(run)]:
        how = "upmass rollback" if snapshot.command.kind.is_rollback else "deploy"
        snapshot.notes.append(
            f"{len(older)} more of this job's runs ahead on {snapshot.satellite_id} have another release."
            f" `{how} {snapshot.satellite_id} --replace` moves them to this one."
        )
    adds = any(run.state == "planned" and not run.replaces for run in wanted.runs)
    if adds and not request.again and (names := [run.run_id for run in others if run not in older]):
        snapshot.notes.append(f"Booked with other options, and left as they are: {', '.join(names)}.")
