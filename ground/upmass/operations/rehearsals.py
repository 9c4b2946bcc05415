"""What the passed rehearsals of a release have shown, on this machine or a teammate's."""

from upmass.builder import JobIdentity, Release
from upmass.operations.session import Session
from upmass.results import Report


def record_rehearsal(session: Session, release_id: str, report: Report) -> None:
    """Record which steps a rehearsal has run, if it passed."""
    if report.verdict == "pass":
        with session.unread_ledger() as ledger:
            ledger.save_rehearsal(release_id, [step.name for step in report.steps if step.status == "pass"])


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
