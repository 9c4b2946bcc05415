"""Decides which runs of an interrupted attempt can be resumed, and what to tell the user of the others."""

from upmass.core.board import GPU_WINDOW
from upmass.core.times import utc
from upmass.operations.booking.uploads import Uploads
from upmass.operations.known_windows import KnownWindows
from upmass.operations.runs import Run
from upmass.operations.scheduling import clash
from upmass.operations.slot_warnings import (
    assumed_booked_warning,
    empty_slot_warning,
    is_filled,
    unlisted_window_warning,
)


def cancels_first(run: Run, known: KnownWindows) -> bool:
    """Whether the run that this one replaces is in its way."""
    old = known.ledger.run(run.replaces) if run.replaces else None
    return old is not None and clash(old, run)


def is_movable(run: Run) -> bool:
    """Whether its start may still change: the user did not choose it, and no window may exist."""
    return run.has_no_window and not run.pinned


def split_resumable(
    runs: list[Run], known: KnownWindows, uploads: Uploads
) -> tuple[list[Run], list[Run], list[str]]:
    """The runs that can be resumed, those for which it is too late, and notes."""
    resumed: list[Run] = []
    late: list[Run] = []
    notes = ["This carries on the same command's unfinished plan."] if runs else []
    for run in map(known.reconcile, runs):
        notes += filter(None, [assumed_booked_warning(run, known, cancels_first(run, known))])
        if run.state == "cancelled":
            notes.append(f"{run.run_id}, which an earlier try booked, has been cancelled since.")
        elif run.state == "planned" and (
            _is_too_late(run, known, uploads) or _lacks_source(run, known, late)
        ):
            late.append(run)
        else:
            resumed.append(run)
    return resumed, late, notes


def _is_too_late(run: Run, known: KnownWindows, uploads: Uploads) -> bool:
    if cancels_first(run, known):
        old = known.windows_of(run.replaces, GPU_WINDOW)
        is_still_booked = old and not known.is_being_cancelled(old[0])
        if run.start < uploads.safe_start if is_still_booked else is_filled(run, known):
            return True
    if run.pinned and run.has_no_window and run.window.start < uploads.end:
        return True
    return run.start <= known.now and not is_movable(run)


def _lacks_source(run: Run, known: KnownWindows, given_up: list[Run]) -> bool:
    """Whether it was to work on the capture of a replacement that will not be booked."""
    source = run.input_from and cancels_first(run, known) and known.ledger.run(run.input_from)
    lost = {other.run_id for other in given_up}
    return bool(source and (source.state in ("dropped", "cancelled") or source.run_id in lost))


def giving_up_notes(run: Run, known: KnownWindows, is_needless: bool = False) -> list[str]:
    """Return warnings about a run that is not resumed. `is_needless` says that another run does its work."""
    swaps = cancels_first(run, known)
    if run.state == "booked":
        booked = f"An earlier try of this command booked {run.run_id}: see `upmass status`."
        return [assumed_booked_warning(run, known, swaps) or booked]
    if known.may_be_unlisted(run):
        return [unlisted_window_warning(run, known)]
    if run.state != "planned":
        return []
    if swaps:
        return list(filter(None, [empty_slot_warning(run, known)]))
    return (
        []
        if is_needless
        else [f"The window that an earlier try planned at {utc(run.start)} was never booked."]
    )
