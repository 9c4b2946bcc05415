"""What the passed rehearsals of a release have shown, on this machine or a teammate's."""

from upmass.operations.session import Session
from upmass.results import Report


def record_rehearsal(session: Session, release_id: str, report: Report) -> None:
    """Record which steps a rehearsal has run, if it passed."""
    if report.verdict == "pass":
        with session.ledger() as ledger:
            ledger.save_rehearsed(release_id)
