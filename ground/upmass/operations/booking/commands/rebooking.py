"""Commands that start from an earlier run instead of a job's folder: `rollback` and `move`."""

import os
from dataclasses import replace

from upmass.builder import identify
from upmass.core.errors import InputError
from upmass.core.ids import job_of
from upmass.core.times import Time, utc
from upmass.operations.booking.command import ROLLBACK, DeployInput
from upmass.operations.booking.commands.deploy import checked_parts, command_for, deploy_parts
from upmass.operations.booking.snapshot import input_from_run
from upmass.operations.deployment import Deployment
from upmass.operations.known_windows import KnownWindows
from upmass.operations.leases import run_with_lease
from upmass.operations.ledger import Ledger
from upmass.operations.release_history import activations_in_order
from upmass.operations.request import DeployOptions, DeployRequest
from upmass.operations.run_lookup import look_up, successor_of
from upmass.operations.runs import Run
from upmass.operations.satellites import find_satellite, find_satellites
from upmass.operations.session import Session
from upmass.operations.tracking import RunFilter
from upmass.tasking import CONTACT_SECONDS

# A rollback skips these bundled jobs, which users run between the deploys of their own.
_UTILITY_JOBS = ("fetch", "probe")


def roll_back(
    session: Session, satellite: str | None, to: str | None, request: DeployRequest, selection: RunFilter
) -> Deployment:
    if not (satellite or selection):
        raise InputError("Nothing says what to roll back.", "Name a satellite, or give --campaign or --job.")
    if selection.campaign:
        if request.start or request.again or request.until or request.typed.keys() - {"parameters", "tle"}:
            raise InputError(
                "A campaign's file chooses its windows, and a rollback only gives them another release.",
                "Drop the options that place or point a window, or drop --campaign.",
            )
        request = replace(request, replace=True)
    if satellite:
        ids = [find_satellite(session.client, satellite).id]
    else:
        ids = [each.id for each in find_satellites(session.client, "all")]
    origin = f"rollback {to or ''}" + (f" {[selection.job, selection.campaign]}" if selection else "")
    key = request.resume_key([ids[0].upper() if satellite else "ALL"], origin)
    # Choose the release before waiting for the lease, so that two rollbacks at once go back only one step.
    with session.unsynced_ledger() as ledger:
        ledger.read_store()
        runs, now = _recorded_runs(session, ledger, ids)
        runs = _selected(session, ledger, runs, selection, has_named_run=bool(to))
        campaign = runs[0].campaign if runs else None
        earlier, runs, ahead = _choose_rollback(ledger, runs, now, ", ".join(ids), key, to, request.replace)
        if selection and runs and not any(_is_same_job(earlier, run) for run in runs):
            raise InputError(
                f"{earlier.run_id} is a run of {earlier.job}.",
                "Name a run of the job that is to be rolled back.",
            )
        source = _input_from(ledger, earlier, origin)
    if not satellite:
        ids = sorted({run.satellite_id for run in ahead if _is_same_job(run, earlier)})
    if not ids:
        raise InputError(
            "That job or campaign has no run booked ahead.", "Name a satellite to book one there."
        )
    parts = request.by_place()
    if not request.only_replaces:
        parts = [_with_inherited_options(part, earlier, runs, source) for part in parts]
    command = replace(command_for(request, [key]), kind=ROLLBACK, campaign=campaign)
    checked_parts(session, source, parts)
    return run_with_lease(session, lambda ledger: deploy_parts(session, ledger, ids, source, command, parts))


def _recorded_runs(session: Session, ledger: Ledger, ids: list[str]) -> tuple[list[Run], float]:
    """These satellites' runs in their present state, and the service's time."""
    runs: list[Run] = []
    for satellite_id in ids:
        # A teammate may have deployed since this machine last looked.
        known = KnownWindows(session.client, ledger, satellite_id)
        known.save_changes(known.now)
        runs += map(known.reconcile, ledger.runs(satellite_id))
    return runs, session.client.now()


def _selected(
    session: Session, ledger: Ledger, runs: list[Run], selection: RunFilter, has_named_run: bool
) -> list[Run]:
    """The runs whose history a rollback reads: those of the named campaign, or else those in no campaign."""
    runs = selection.to_change(runs, ledger, session.progress)
    if selection and not runs:
        raise InputError(
            "That job or campaign has no run on that satellite.", "`upmass status` lists the runs."
        )
    if selection.campaign:
        return runs
    own = [run for run in runs if not run.campaign]
    if runs and not (own or has_named_run):
        raise InputError(
            "All the runs on that satellite belong to a campaign.",
            f"Add --campaign with its name: {runs[0].campaign}.",
        )
    return own


def _choose_rollback(
    ledger: Ledger, runs: list[Run], now: float, where: str, key: str, to: str | None, replaces: bool
) -> tuple[Run, list[Run], list[Run]]:
    """Return the run whose release to book, the runs that make up the history, and the runs ahead."""
    attempt = ledger.plan(key)
    unfinished = [run for run in runs if attempt and run.run_id in attempt.run_ids]
    ahead = [run for run in runs if run.start > now and (run.state == "booked" or run in unfinished)]
    runs = [run for run in runs if run not in unfinished]
    if any(run.start > now for run in unfinished):
        # Read the history as of the first attempt, or the resumed command would choose another release.
        began = max(activation.moment for run in unfinished for activation in run.activations)
        runs = [run for run in runs if all(activation.moment <= began for activation in run.activations[:1])]
    # Include the runs that an unfinished attempt has already replaced, so that a retry decides the same way.
    replaced = {run.replaces for run in unfinished}
    in_time = [r for r in runs if r.state == "booked" and r.start > now + CONTACT_SECONDS]
    replaceable = in_time + [run for run in runs if run.run_id in replaced] if replaces else []
    earlier = ledger.find_run(to) if to else _run_to_return_to(ledger, where, runs, replaceable)
    return earlier, runs, ahead


def _with_inherited_options(
    request: DeployRequest, earlier: Run, runs: list[Run], source: DeployInput
) -> DeployRequest:
    """The request for a new window, with the earlier run's options, or those last used over its place."""
    there = [
        r for _, r in activations_in_order(runs) if r.target in request.over and _is_same_job(r, earlier)
    ]
    model = there[-1] if there and earlier.target not in request.over else earlier
    request = _inherit_from(
        model, replace(request, duration=request.duration or earlier.window.duration), source
    )
    # Do not inherit the old series, capture or campaign: the new window belongs to none of them.
    past = {"every": 0, "input_from": None, "campaign": None, "daily_budget": None}
    return replace(request, inherited=request.inherited.model_copy(update=past))


def _inherit_from(run: Run, request: DeployRequest, source: DeployInput) -> DeployRequest:
    """Return the request with this run's duration and options in place of any that the user did not give."""
    inherited = run.request
    if run.target and run.min_elevation is None:
        source.notes.append(f"The conditions that {run.run_id} was booked with are unknown. Any pass counts.")
    if run.tle and not os.path.exists(run.tle):
        inherited.tle = None
        source.notes.append(
            f"{run.run_id} was placed by the TLE in {run.tle}, which is gone. Spire's is used."
        )
    return replace(request, inherited=inherited, duration=request.duration or run.window.duration)


def move_run(session: Session, run_id: str, start: Time | None) -> Deployment:
    def attempt(ledger: Ledger) -> Deployment:
        run, known = look_up(session.client, ledger, run_id)
        options: DeployOptions = {"start": start, "input_from": run.input_from, "aperture": run.aperture}
        over = (run.target,) if run.target else ()
        request = replace(DeployRequest.parse(options), again=True, over=over, moves=run.run_id)
        source = _input_from(ledger, run, "move")
        key = request.resume_key([run.satellite_id.upper()], source.origin)
        if not ledger.plan(key):
            if later := successor_of(known, run.run_id):
                raise InputError(
                    f"{run.run_id} has become {later.run_id}, at {utc(later.start)}.",
                    "Move that run instead.",
                )
            if run.state == "cancelled":
                raise InputError(
                    f"{run.run_id} was cancelled.", "`upmass status` lists the runs that are booked."
                )
        command = replace(command_for(request, [key]), campaign=run.campaign)
        parts = checked_parts(session, source, [_inherit_from(run, request, source)])
        return deploy_parts(session, ledger, run.satellite_id, source, command, parts)

    return run_with_lease(session, attempt)


def _is_same_job(one: Run, other: Run) -> bool:
    return one.may_be_of(other.job) or other.may_be_of(one.job)


def _run_to_return_to(ledger: Ledger, where: str, runs: list[Run], replaceable: list[Run]) -> Run:
    """Replay the job's history as a stack of versions: a deploy pushes, and a rollback pops.

    `replaceable` has the booked runs that --replace would change.
    """
    runs = [run for run in runs if job_of(run.run_id) not in _UTILITY_JOBS] or runs
    history = activations_in_order(runs)
    stack: list[tuple[str, Run]] = []
    for activation, run in history:
        if _is_same_job(run, history[-1][1]):
            version = _version(ledger, run)
            earlier = [index for index, (other, _) in enumerate(stack) if other == version]
            # If it is not known whether the command was a rollback, a return to an earlier version is assumed
            # to be one.
            if earlier and (activation.rollback is not False or earlier[-1] == len(stack) - 1):
                del stack[earlier[-1] :]
            elif activation.rollback:
                del stack[-1:]
            stack.append((version, run))
    replaceable = [run for run in replaceable if _is_same_job(run, stack[-1][1])] if stack else []
    if (
        replaceable
        and history[-1][0].rollback
        and any(_version(ledger, run) != stack[-1][0] for run in replaceable)
    ):
        # --replace finishes the last rollback, which left these windows on another release.
        return stack[-1][1]
    if len(stack) < 2:
        what = f"no earlier release of {stack[-1][1].job}" if stack else "no run"
        raise InputError(
            f"This machine knows of {what} on {where}.", "Name a run with --to; `upmass status` lists them."
        )
    # Prefer a release that has a booked, replaced or finished run to one whose runs were all cancelled.
    replaced = {run.replaces for run in ledger.runs()}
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
    """Identify the version of the user's job, ignoring upmass's own files in the release."""
    release = ledger.release(run.release)
    return identify(release).job_hash if release else run.release


def _input_from(ledger: Ledger, run: Run, origin: str) -> DeployInput:
    if source := input_from_run(ledger, run, origin):
        return source
    raise InputError(
        f"The release of {run.run_id} was built elsewhere, and this machine has no copy of it.",
        "Deploy that version of the job's folder: what is on board is not sent again."
        " With UPMASS_STORE set on both machines, they share their releases.",
    )
