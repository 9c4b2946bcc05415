"""Deploys that start from an earlier run instead of a job's folder: `rollback` and `move`."""

import dataclasses
import os

from upmass.builder import identify
from upmass.core.errors import InputError
from upmass.core.ids import job_of
from upmass.core.times import Time, utc
from upmass.operations.booking.deployer import Deployer, DeployInput, check_request, run_deployment
from upmass.operations.booking.deployment import Deployment
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger
from upmass.operations.request import DeployRequest
from upmass.operations.run_lookup import look_up, successor_of
from upmass.operations.runs import Run, RunRequest, choices_in_order
from upmass.operations.satellites import find_satellite
from upmass.operations.session import Session
from upmass.operations.turns import in_turn
from upmass.operations.uplink import hash_of
from upmass.tasking import CONTACT_SECONDS

# Bundled jobs that come between the deploys of a user's own, which is the one to roll back.
_ERRANDS = ("fetch", "probe")


def roll_back(session: Session, satellite: str, to: str | None, request: DeployRequest) -> Deployment:
    satellite_id = find_satellite(session.client, satellite).id
    # The release is chosen before waiting for a turn, so that two rollbacks at once go back one step.
    with session.unread_ledger() as ledger:
        ledger.read_store()
        source = _choose_rollback(session, ledger, satellite_id, to, request)
    return run_deployment(session, satellite_id, source, request)


def _choose_rollback(
    session: Session, ledger: Ledger, satellite_id: str, to: str | None, request: DeployRequest
) -> DeployInput:
    origin = f"rollback {to or ''}"
    # A teammate may have deployed since this machine last looked.
    known = KnownWindows(session.client, ledger, satellite_id)
    known.remember(known.now)
    attempt = ledger.plan(request.resume_key([satellite_id.upper()], origin))
    runs = [known.update(run) for run in ledger.runs(satellite_id)]
    unfinished = [run for run in runs if attempt and run.run_id in attempt.run_ids]
    runs = [run for run in runs if run not in unfinished]
    if any(run.start > known.now for run in unfinished):
        # The history is read as it was then, or the same command would go to another release.
        began = max(choice.moment for run in unfinished for choice in run.history)
        runs = [run for run in runs if all(choice.moment <= began for choice in run.history[:1])]
    # An unfinished attempt may have replaced some of them already.
    replaced = {run.replaces for run in unfinished}
    in_time = [r for r in runs if r.state == "booked" and r.start > known.now + CONTACT_SECONDS]
    slots = in_time + [run for run in runs if run.run_id in replaced] if request.replace else []
    earlier = ledger.find_run(to) if to else _run_to_return_to(ledger, satellite_id, runs, slots)
    source = _input_from_run(ledger, earlier, origin)
    # The earlier run's series and capture are past. --replace keeps the pointing of each booked window.
    inherited = source.inherited.model_copy(update={"every": 0, "input_from": None})
    inherited = RunRequest(parameters=earlier.parameters) if request.replace else inherited
    return dataclasses.replace(source, inherited=inherited, rolls_back=True)


def move_run(session: Session, run_id: str, start: Time | None) -> Deployment:
    def attempt(ledger: Ledger) -> Deployment:
        run, known = look_up(session.client, ledger, run_id)
        request = DeployRequest.parse({"start": start, "input_from": run.input_from, "again": True})
        request = dataclasses.replace(request, over=run.target, aperture=run.aperture, moves=run.run_id)
        source = _input_from_run(ledger, run, "move")
        if not ledger.plan(request.resume_key([run.satellite_id.upper()], source.origin)):
            if later := successor_of(known, run.run_id):
                raise InputError(
                    f"{run.run_id} has become {later.run_id}, at {utc(later.start)}.",
                    "Move that run instead.",
                )
            if run.state == "cancelled":
                raise InputError(
                    f"{run.run_id} was cancelled.", "`upmass status` lists the runs that are booked."
                )
        check_request(session, source, request)
        return Deployer(session, ledger, run.satellite_id, source, request).run()

    return in_turn(session, attempt)


def _run_to_return_to(ledger: Ledger, satellite_id: str, runs: list[Run], slots: list[Run]) -> Run:
    """Replay the job's history as a stack of versions: a deploy pushes, and a rollback pops.

    `slots` are the runs that --replace would reach.
    """
    runs = [run for run in runs if job_of(run.run_id) not in _ERRANDS] or runs
    history = choices_in_order(run for run in runs if run.state in ("booked", "cancelled"))
    stack: list[tuple[str, Run]] = []
    for choice, run in history:
        if job_of(run.run_id) == job_of(history[-1][1].run_id):
            version = _version(ledger, run)
            earlier = [index for index, (other, _) in enumerate(stack) if other == version]
            # Where the command is not known, a return to an earlier version is taken for a rollback.
            if earlier and (choice.rollback is not False or earlier[-1] == len(stack) - 1):
                del stack[earlier[-1] :]
            elif choice.rollback:
                del stack[-1:]
            stack.append((version, run))
    slots = [run for run in slots if job_of(run.run_id) == job_of(stack[-1][1].run_id)] if stack else []
    if slots and history[-1][0].rollback and any(_version(ledger, run) != stack[-1][0] for run in slots):
        # --replace finishes the last rollback, which left these windows on another release.
        return stack[-1][1]
    if len(stack) < 2:
        what = f"no earlier release of {stack[-1][1].job}" if stack else "no run"
        raise InputError(
            f"The ledger has {what} on {satellite_id}.", "Name a run with --to; `upmass status` lists them."
        )
    # A release whose runs were all simply cancelled is taken only as a last resort.
    replaced = {run.replaces for run in ledger.runs(satellite_id)}
    confirmed = {run.run_id for run in runs if run.state == "booked" and run.window.window_id}
    kept = [run for run in runs if run.run_id in replaced | confirmed or ledger.outcome(run.run_id)]
    used = {_version(ledger, run) for run in {run.release: run for run in kept}.values()} - {stack[-1][0]}
    candidates = [run for version, run in reversed(stack) if version in used]
    candidates += [run for _, run in reversed(stack[:-1]) if run.window.window_id]
    if not candidates:
        doubtful = stack[-2][1].run_id
        raise InputError(
            f"upmass cannot tell whether {doubtful}, which has an earlier release, was ever booked.",
            f"To go to its release all the same, add --to {doubtful}.",
        )
    return candidates[0]


def _version(ledger: Ledger, run: Run) -> str:
    """The same for runs whose releases differ only in upmass's own files."""
    release = ledger.release(run.release)
    return identify(release).job_hash if release else run.release


def _input_from_run(ledger: Ledger, run: Run, origin: str) -> DeployInput:
    release = ledger.release(run.release)
    if release is None:
        raise InputError(
            f"The release of {run.run_id} was built elsewhere, and this machine has no copy of it.",
            "Deploy that version of the job's folder: what is on board is not sent again."
            " With UPMASS_STORE set on both machines, they share their releases.",
        )
    identity = identify(release)
    identity = dataclasses.replace(identity, job_hash=run.job_hash or identity.job_hash)
    loader_hash = hash_of(run.window.program) if run.window.program else None
    inherited, notes = run.request, []
    if run.target and run.min_elevation is None:
        notes.append(f"The conditions that {run.run_id} was booked with are unknown. Any pass counts.")
    if run.tle and not os.path.exists(run.tle):
        inherited.tle = None
        notes.append(f"{run.run_id} was placed by the TLE in {run.tle}, which is gone. Spire's is used.")
    return DeployInput(
        release,
        identity,
        run.window.duration,
        origin,
        loader_hash,
        inherited,
        notes=notes,
        allow_secrets=run.allow_secrets,
    )
