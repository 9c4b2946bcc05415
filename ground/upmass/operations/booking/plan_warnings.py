"""Says what may go wrong with a satellite's plan."""

from collections.abc import Iterator

from upmass.core.times import utc
from upmass.core.window_parameters import KNOWN_APERTURES
from upmass.operations.booking.plan import SatellitePlan
from upmass.operations.booking.unfinished import giving_up_notes
from upmass.operations.known_windows import KnownWindows
from upmass.operations.slot_warnings import how_to_rebook, missing_gpu_window_warning
from upmass.operations.window_removal import pending_warning
from upmass.tasking import Window


def add_warnings(plan: SatellitePlan) -> None:
    for warnings in (last_attempt_notes, _of_uploads, _of_windows, _of_pointing):
        plan.snapshot.notes += warnings(plan)


def last_attempt_notes(plan: SatellitePlan) -> Iterator[str]:
    snapshot, known = plan.snapshot, plan.snapshot.known
    for run in snapshot.given_up + [run for run in plan.runs("cancel") if run in snapshot.unfinished]:
        if run.state == "planned" and known.windows_of(run.run_id) and not known.may_be_unlisted(run):
            yield f"The capture window of the unfinished run {run.run_id} is cancelled."
        yield from giving_up_notes(run, known, is_needless=bool(plan.as_wanted) and run.start > snapshot.now)


def _of_uploads(plan: SatellitePlan) -> Iterator[str]:
    uploads = plan.snapshot.uploads
    for run in [*plan.unbooked, *(plan.as_wanted if uploads.plan.new else [])]:
        if run.start < uploads.safe_start:
            yield (
                f"The window at {utc(run.start)} may come too soon:"
                f" allow until {utc(uploads.safe_start)} for the uplink and a contact."
            )
    for run in plan.as_wanted + [run for run in plan.new_runs if run.state == "booked"]:
        if uploads.has_suspect_program(run):
            yield f"{run.run_id} starts a program that may be damaged or missing. {how_to_rebook(run)}"
    if uploads.plan.new and (states := sorted(set(uploads.inventory.suspect.values()))):
        yield f"upmass does not rely on uploads listed as {ascii(states)[1:-1]}, and sends them again."


def _uncertainty(known: KnownWindows, window: Window, now: float) -> str | None:
    if warning := known.uncertainty(window):
        return warning
    if window.start > now and known.is_offered(window):
        return (
            f"The service lists {known.owner(window)}, and also offers its time as free."
            " upmass cannot tell whether it was cancelled elsewhere."
        )
    return None


def _of_windows(plan: SatellitePlan) -> Iterator[str]:
    snapshot, known = plan.snapshot, plan.snapshot.known
    names = [run.run_id for run in plan.runs("keep", "book", "replace")] + [r.replaces for r in plan.new_runs]
    windows = [window for name in names for window in known.windows_of(name)]
    if warnings := [
        (known.owner(w) or w.id, warning)
        for w in windows
        if (warning := _uncertainty(known, w, snapshot.now))
    ]:
        more = (
            f" Also uncertain: {', '.join(others)}." if (others := [name for name, _ in warnings[1:]]) else ""
        )
        way_out = "" if snapshot.command.campaign else ": --again books another"
        yield f"{warnings[0][1]} It counts as booked{way_out}.{more}"
    handled = {name for run in plan.runs("book", "replace", "cancel") for name in (run.run_id, run.replaces)}
    yield from (
        missing_gpu_window_warning(run) for run in known.orphaned_captures() if run.run_id not in handled
    )
    if any(run.state == "planned" for run in plan.runs("book")):
        for run in snapshot.recorded:
            if pending := known.cancelling_of(run.run_id):
                yield pending_warning(run.run_id, pending)


def _of_pointing(plan: SatellitePlan) -> Iterator[str]:
    for aperture in {run.aperture for run in plan.unbooked if run.aperture} - {*KNOWN_APERTURES}:
        yield (
            f"The aperture {aperture!r} is not a documented one. Check it with Spire:"
            f" those are {', '.join(KNOWN_APERTURES)}."
        )
    furthest = min if plan.snapshot.command.kind.is_repeated_daily else max
    satellite, last = plan.snapshot.satellite, furthest((run.start for run in plan.unbooked), default=None)
    for tle in plan.snapshot.orbits_used:
        stale = tle.stale_warning(last) if last else None
        yield from filter(None, [stale, tle.owner_warning(satellite.id, satellite.norad_id)])
