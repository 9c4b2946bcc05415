"""What the rehearsals of a release have shown, on this machine or a teammate's."""

import time

from upmass.builder import JobIdentity, Release
from upmass.operations.session import Session
from upmass.operations.store import RehearsalVerdict
from upmass.results import Report


def record_rehearsal(session: Session, identity: JobIdentity, run_id: str, report: Report) -> None:
    """Record whether a rehearsal passed, and if it did, which steps it has run."""
    # One that this machine could not judge shows neither a fault nor that an earlier one is mended.
    if report.verdict != "unknown":
        record_verdict(session, identity.job_hash, run_id, report.verdict == "pass")
    if report.verdict == "pass":
        with session.unread_ledger() as ledger:
            steps = [step.name for step in report.steps if step.status == "pass"]
            ledger.save_rehearsal(identity.release_id, steps)


def record_verdict(session: Session, job_hash: str, run_id: str, passed: bool) -> None:
    """It is kept by the job's hash, so that neither an upgrade nor another compiler forgets a failure."""
    with session.unread_ledger() as ledger:
        ledger.save_verdict(RehearsalVerdict(job_hash=job_hash, run_id=run_id, passed=passed, at=time.time()))


def rehearsal_note(session: Session, release: Release, identity: JobIdentity, command: str) -> str | None:
    """What no rehearsal has shown of a release, if anything. `command` is the one that would rehearse it."""
    with session.unread_ledger() as ledger:
        passed = ledger.rehearsals(release.id)
    if not passed:
        where = "on any machine of the team" if session.settings.store else "here"
        never = f"This release has never passed a rehearsal {where}. Try `{command}` first."
        return None if identity.is_bundled else never
    # A rehearsal that was recorded without its steps says nothing about them either way.
    known = [steps for steps in passed if steps is not None]
    unrun = [step.name for step in release.plan.steps if not any(step.name in steps for steps in known)]
    if not (known and unrun):
        return None
    steps = "the step" if len(unrun) == 1 else "the steps"
    return f"No rehearsal of this release has run {steps} {', '.join(unrun)}. `{command}` says why."
