"""The rule that a release whose latest rehearsal failed gets no window and no uplink."""

from upmass.core.errors import InputError
from upmass.core.times import utc
from upmass.operations.store import RehearsalVerdict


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
