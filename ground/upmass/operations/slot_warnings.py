"""The warnings about a run's slot that both a deploy and `status` give."""

from upmass.core.board import GPU_WINDOW
from upmass.core.times import iso, utc
from upmass.operations.known_windows import KnownWindows
from upmass.operations.runs import Run


def missing_gpu_window_warning(run: Run) -> str:
    return (
        f"The capture window of {run.run_id} at {utc(run.start)} has no GPU window listed after it, and"
        f" may still run. Unless its deploy is finished, `upmass cancel {run.run_id}` removes it."
    )


def how_to_rebook(run: Run) -> str:
    """A campaign's runs need `apply`, because `deploy --replace` leaves them alone."""
    return "`upmass apply` rebooks it, if there is time." if run.campaign else "Rebook it with --replace."


def slot_of(run: Run, known: KnownWindows) -> str:
    """Name a replacement's slot by the old run's start, which is the time that the user knows."""
    old = known.ledger.run(run.replaces) if run.replaces else None
    return f"slot at {utc((old or run).start)}"


def assumed_booked_warning(run: Run, known: KnownWindows, replacing: bool) -> str | None:
    """A warning if the run is only assumed to be booked: its reply was lost, and its time has passed."""
    if run.state != "booked" or run.window.window_id:
        return None
    empty = f", or left the {slot_of(run, known)} EMPTY" * replacing
    return f"An earlier try may have booked {run.run_id} at {utc(run.start)}{empty}: see `upmass status`."


def unlisted_window_warning(run: Run, known: KnownWindows) -> str:
    empty = f", or the {slot_of(run, known)} is EMPTY" if run.replaces and run.pinned else ""
    return (
        f"upmass cannot tell whether {run.run_id} is booked at {utc(run.start)}{empty}: the reply was lost,"
        " and the slot is taken by something that the service does not list."
    )


def is_filled(run: Run, known: KnownWindows) -> bool:
    """Whether some run, this or another, has the slot of its GPU window."""
    return any(
        w.type == GPU_WINDOW and w.start < run.window.end and run.window.start < w.end
        for w in known.active
        if known.owner(w) != run.replaces
    )


def empty_slot_warning(run: Run, known: KnownWindows) -> str | None:
    """A warning if a command cancelled a window and did not book this run in its place."""
    old = known.windows_of(run.replaces, GPU_WINDOW)
    if not run.replaces or is_filled(run, known) or (old and not known.uncertainty(old[0])):
        return None
    slot = f"An unfinished {'replacement' if run.campaign else '--replace'} of {run.replaces}"
    if old or run.window.start <= known.now:
        return f"{slot} may have left the {slot_of(run, known)} EMPTY."
    how = "the run's --over and its other options" if run.target else f"--start {iso(run.start)}"
    way_out = how_to_rebook(run) if run.campaign else f"To book anew, deploy with {how}."
    return f"{slot} left the {slot_of(run, known)} EMPTY. {way_out}"
