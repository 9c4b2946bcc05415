"""Records rehearsals, and refuses to book a release whose latest rehearsal failed."""

from upmass.builder import JobIdentity, Release
from upmass.core.errors import InputError
from upmass.core.times import utc
from upmass.operations.session import Session
from upmass.operations.store import RehearsalVerdict
from upmass.results import Report


def record_rehearsal(session: Session, identity: JobIdentity, run_id: str, report: Report) -> None:
    """Record whether a rehearsal passed, and if it did, which steps it has run."""
    # An `unknown` verdict proves neither a failure nor a fix, so it leaves the last verdict in force.
    if report.verdict != "unknown":
        record_verdict(session, identity.job_hash, run_id, report.verdict == "pass")
    if report.verdict == "pass":
        with session.unsynced_ledger() as ledger:
            steps = [step.name for step in report.steps if step.status == "pass"]
            ledger.save_rehearsal(identity.release_id, steps)


def record_verdict(session: Session, job_hash: str, run_id: str, passed: bool) -> None:
    """Record it under the job's hash, so that a failure still counts after an upgrade of upmass or nvcc."""
    with session.unsynced_ledger() as ledger:
        ledger.save_verdict(
            RehearsalVerdict(job_hash=job_hash, run_id=run_id, passed=passed, at=session.clock.time())
        )


def rehearsal_note(session: Session, release: Release, identity: JobIdentity, command: str) -> str | None:
    """A warning if the release, or one of its steps, never passed. `command` would rehearse it."""
    with session.unsynced_ledger() as ledger:
        passed = ledger.rehearsals(release.id)
    if not passed:
        where = "on any machine of the team" if session.settings.store else "here"
        never = f"This release of the job has never passed a rehearsal {where}. Try `{command}` first."
        return None if identity.is_bundled else never
    # Ignore rehearsals that were recorded without their steps, since they do not show which steps ran.
    known = [steps for steps in passed if steps is not None]
    unrun = [step.name for step in release.plan.steps if not any(step.name in steps for steps in known)]
    if not (known and unrun):
        return None
    steps = "the step" if len(unrun) == 1 else "the steps"
    return f"No rehearsal of this release has run {steps} {', '.join(unrun)}. `{command}` says why."


def check_rehearsal(latest: RehearsalVerdict | None, *, spends: bool, despite: bool) -> str | None:
    """Raise if the deploy must not go on. If it may although the rehearsal failed, return a note.

    Args:
        latest: The job's latest rehearsal that passed or failed.
        spends: Whether the deploy would book a window, or send everything again.
        despite: Whether the user passed --despite-rehearsal.
    """
    if latest is None or latest.passed:
        return None
    failed = f"The latest rehearsal of this release failed: {latest.run_id}, at {utc(latest.at)}."
    if spends and not despite:
        raise InputError(
            f"{failed} Nothing was sent or booked.",
            "Fix the job, or rehearse it until it passes. To book it all the same, add --despite-rehearsal.",
        )
    return failed
