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
        plan.view.notes += warnings(plan)


def last_attempt_notes(plan: SatellitePlan) -> Iterator[str]:
    view, known = plan.view, plan.view.known
    for run in view.given_up + [run for run in plan.runs("cancel") if run in view.unfinished]:
        if run.state == "planned" and known.of(run.run_id) and not known.may_hide(run):
            yield f"The capture window of the unfinished run {run.run_id} is given up."
        yield from giving_up_notes(run, known, is_needless=bool(plan.as_wanted) and run.start > view.now)


def _of_uploads(plan: SatellitePlan) -> Iterator[str]:
    uploads = plan.view.uploads
    for run in [*plan.unbooked, *(plan.as_wanted if uploads.plan.new else [])]:
        if run.start < uploads.safe_start:
            yield (
                f"The window at {utc(run.start)} may come too soon:"
                f" allow until {utc(uploads.safe_start)} for the uplink and a contact."
            )
    for run in plan.as_wanted + [run for run in plan.new_runs if run.state == "booked"]:
        if uploads.has_doubtful_program(run):
            yield f"{run.run_id} starts a program that may be damaged or missing. {how_to_rebook(run)}"
    if uploads.plan.new and (states := sorted(set(uploads.inventory.doubted.values()))):
        yield f"upmass does not rely on uploads listed as {ascii(states)[1:-1]}, and sends them again."


def _doubt(known: KnownWindows, window: Window, now: float) -> str | None:
    if doubt := known.doubt(window):
        return doubt
    if window.start > now and known.is_offered(window):
        return (
            f"The service lists {known.owner(window)}, and also offers its time as free."
            " upmass cannot tell whether it was cancelled elsewhere."
        )
    return None


def _of_windows(plan: SatellitePlan) -> Iterator[str]:
    view, known = plan.view, plan.view.known
    names = [run.run_id for run in plan.runs("keep", "book", "replace")] + [r.replaces for r in plan.new_runs]
    windows = [window for name in names for window in known.of(name)]
    if doubts := [(known.owner(w) or w.id, doubt) for w in windows if (doubt := _doubt(known, w, view.now))]:
        more = f" In doubt too: {', '.join(others)}." if (others := [name for name, _ in doubts[1:]]) else ""
        way_out = "" if view.command.campaign else ": --again books another"
        yield f"{doubts[0][1]} It counts as booked{way_out}.{more}"
    handled = {name for run in plan.runs("book", "replace", "cancel") for name in (run.run_id, run.replaces)}
    yield from (missing_gpu_window_warning(run) for run in known.lone_captures() if run.run_id not in handled)
    if any(run.state == "planned" for run in plan.runs("book")):
        for run in view.recorded:
            if pending := known.pending_of(run.run_id):
                yield pending_warning(run.run_id, pending)


def _of_pointing(plan: SatellitePlan) -> Iterator[str]:
    for aperture in {run.aperture for run in plan.unbooked if run.aperture} - {*KNOWN_APERTURES}:
        yield (
            f"The aperture {aperture!r} is not a documented one. Check it with Spire:"
            f" those are {', '.join(KNOWN_APERTURES)}."
        )
    # A campaign is applied daily, so newer orbits will have corrected its later runs.
    furthest = min if plan.view.command.kind == "apply" else max
    satellite, last = plan.view.satellite, furthest((run.start for run in plan.unbooked), default=None)
    for tle in plan.view.orbits_used:
        stale = tle.stale_warning(last) if last else None
        yield from filter(None, [stale, tle.owner_warning(satellite.id, satellite.norad_id)])
