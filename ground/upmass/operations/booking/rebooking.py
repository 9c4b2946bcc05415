"""Deploys that start from an earlier run instead of a job's folder: `rollback` and `move`."""

import dataclasses

from upmass.builder import identify
from upmass.core.errors import InputError
from upmass.core.ids import job_of
from upmass.core.times import Time
from upmass.operations.booking.deployer import DeployInput, run_deployment
from upmass.operations.booking.deployment import Deployment
from upmass.operations.ledger import Ledger
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Run
from upmass.operations.satellites import find_satellite
from upmass.operations.session import Session
from upmass.operations.uplink import hash_of


def roll_back(session: Session, satellite: str, to: str | None, request: DeployRequest) -> Deployment:
    satellite_id = find_satellite(session.client, satellite).id
    origin = f"rollback {to or ''}"
    with Ledger(session.settings) as ledger:
        attempt = ledger.plan(request.resume_key([satellite_id.upper()], origin))
        # The runs of an unfinished rollback are left out, or the same command would go back further.
        runs = [r for r in ledger.runs(satellite_id) if r.run_id not in (attempt.run_ids if attempt else ())]
        earlier = ledger.find_run(to) if to else _run_of_previous_release(ledger, satellite_id, runs)
        source = _input_from_run(ledger, earlier, origin)
    return run_deployment(session, satellite_id, source, request)


def move_run(session: Session, run_id: str, start: Time | None) -> Deployment:
    with Ledger(session.settings) as ledger:
        run = ledger.find_run(run_id)
        source = _input_from_run(ledger, run, "move")
        request = DeployRequest.parse({"start": start, "input_from": run.input_from, "again": True})
        request = dataclasses.replace(request, over=run.target, aperture=run.aperture, moves=run.run_id)
        unfinished = ledger.plan(request.resume_key([run.satellite_id.upper()], source.origin))
    if run.state == "cancelled" and not unfinished:
        raise InputError(
            f"{run.run_id} was cancelled or moved.", "`upmass status` lists the runs that are booked."
        )
    return run_deployment(session, run.satellite_id, source, request)


def _run_of_previous_release(ledger: Ledger, satellite_id: str, runs: list[Run]) -> Run:
    # The service tells the time in whole seconds. Runs of the same second keep the ledger's order.
    runs = sorted(
        (r for r in runs if r.state in ("booked", "cancelled")), key=lambda r: int(r.deployed_at or r.start)
    )
    of_job = [run for run in runs if job_of(run.run_id) == job_of(runs[-1].run_id)]
    # Versions are ordered by their first deploy, so that a second rollback goes further back.
    hashes = [_version(ledger, run) for run in of_job]
    versions = list(dict.fromkeys(hashes))
    position = versions.index(hashes[-1]) if of_job else 0
    if not position:
        what = f"no earlier release of {of_job[-1].job}" if of_job else "no run"
        raise InputError(
            f"The ledger has {what} on {satellite_id}.", "Name a run with --to; `upmass status` lists them."
        )
    return dict(zip(hashes, of_job, strict=True))[versions[position - 1]]


def _version(ledger: Ledger, run: Run) -> str:
    """The same for runs whose releases differ only in upmass's own files."""
    release = ledger.release(run.release)
    return identify(release).job_hash if release else run.release


def _input_from_run(ledger: Ledger, run: Run, origin: str) -> DeployInput:
    release = ledger.release(run.release)
    if release is None:
        raise InputError(
            f"The release of {run.run_id} was built elsewhere, and this machine has no copy of it.",
            "Deploy that version of the job's folder: what is on board is not sent again.",
        )
    identity = identify(release)
    identity = dataclasses.replace(identity, job_hash=run.job_hash or identity.job_hash)
    loader_hash = hash_of(run.window.program) if run.window.program else None
    return DeployInput(release, identity, run.window.duration, origin, loader_hash, run.parameters)
