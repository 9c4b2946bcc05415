"""Compares the windows that a command wants with those that are known, and says what to do about each.

This is the only place that decides whether a run is already booked.
"""

from collections.abc import Iterator
from typing import Literal

from upmass.builder import recording_fault
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.times import iso, utc
from upmass.operations.booking.capture_sources import rebook_dependent, source_of, takes_capture
from upmass.operations.booking.plan import Action, WantedRuns
from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.booking.unfinished import cancels_first
from upmass.operations.names import is_same_name
from upmass.operations.request import check_parameters
from upmass.operations.runs import TAGS, Run, RunRequest
from upmass.operations.scheduling import attitude, clash
from upmass.operations.window_arguments import tags_of

# A window that is no further than this from where it would now be placed is on its pass.
DRIFT_SECONDS = 30


def differences(snapshot: SatelliteSnapshot, run: Run, wanted: Run) -> list[str]:
    """The names of the properties in which a run differs from the wanted one, apart from its time."""
    found = [] if snapshot.has_release(run) else ["release"]
    for name in RunRequest.model_fields:
        has, asked, tag = getattr(run, name), getattr(wanted, name), TAGS[name]
        is_compared = tag.compared == "always" or (tag.compared == "if asked" and asked)
        if is_compared and not (is_same_name(has, asked) if tag.is_users_name else has == asked):
            found.append(name.replace("_", " "))
    # Compare from the last window, because the record of another machine's run lacks its capture window once
    # the service stops listing that.
    pairs = zip(reversed(run.slots), reversed(wanted.slots), strict=False)
    if any(has.duration != asked.duration for has, asked in pairs):
        found.append("length")
    pointed = run.model_copy(update={"aperture": wanted.aperture})
    pointing = attitude(pointed, pointed.slots[0], snapshot.release)
    if pointing and pointing != attitude(run, run.slots[0], snapshot.release):
        found.append("pointing")
    return found


def _is_on_time(run: Run, wanted: Run) -> bool:
    if wanted.target:
        return abs(run.slots[0].middle - wanted.slots[0].middle) <= DRIFT_SECONDS
    return run.start == wanted.start


def compare(snapshot: SatelliteSnapshot, wanted: WantedRuns) -> list[Action]:
    """The actions, in the order in which to carry them out. It raises if a new run is sure to be wasted."""
    changeable = {run.run_id for run in wanted.changeable}
    unfinished, ahead = ({run.run_id: run for run in runs} for runs in (snapshot.unfinished, snapshot.ahead))
    actions: list[Action] = []
    for run in _with_resumed_runs(snapshot, wanted):
        if run.run_id in unfinished:
            kind: Literal["book", "replace"] = "replace" if run.replaces else "book"
            actions.append(Action(kind, run, cancels_first=cancels_first(run, snapshot.known)))
            del unfinished[run.run_id]
            continue
        old = ahead.get(run.replaces) or snapshot.ledger.run(run.replaces) if run.replaces else None
        actions += filter(None, [_decide(snapshot, run, old, run.replaces in changeable, actions)])
    snapshot.notes += _left_as_booked(snapshot, [a for a in actions if a.run.run_id not in changeable])
    actions += (Action("keep", run, [] if snapshot.has_release(run) else ["release"]) for run in wanted.kept)
    actions = _with_dependents(snapshot, actions, changeable)
    cancels = [
        Action("cancel", run) for run in [*snapshot.given_up, *unfinished.values()] if run.state == "planned"
    ]
    cancels += (Action("cancel", run) for run in wanted.cancelled)
    return [*cancels, *_in_order(snapshot, actions)]


def _with_resumed_runs(snapshot: SatelliteSnapshot, wanted: WantedRuns) -> list[Run]:
    """The wanted runs, reusing any equal run of an unfinished attempt, which may be partly booked."""
    stated = {run.run_id for run in wanted.runs}
    resumable = [
        run
        for run in snapshot.unfinished
        if run.run_id not in stated
        if not any(
            clash(run, other) for other in snapshot.ahead if other.run_id not in (run.run_id, run.replaces)
        )
    ]

    def resumed_as(run: Run) -> Run:
        alike = (
            each for each in resumable if _is_on_time(each, run) and not differences(snapshot, each, run)
        )
        return run if run.replaces else next(alike, run)

    return list(map(resumed_as, wanted.runs))


def _decide(
    snapshot: SatelliteSnapshot, run: Run, old: Run | None, may_change: bool, earlier_actions: list[Action]
) -> Action | None:
    """Choose the action for one wanted run.

    `earlier_actions` may have replaced the run that takes its capture, giving that capture a new run id.
    """
    new_runs = [action.run for action in earlier_actions if action.kind != "keep"]
    source = source_of(snapshot, run.input_from, new_runs) if run.input_from else None
    run.input_from = source.run_id if source else run.input_from
    if old is None:
        _require_useful(snapshot, run)
        return Action("book", run)
    is_booked = any(old is each for each in snapshot.ahead)
    found = differences(snapshot, old, run) + ["time"] * (not _is_on_time(old, run))
    if not may_change:
        return Action("keep", old, found)
    if source and source not in new_runs and not takes_capture(snapshot, source):
        found.append("capture")
        why: str | None = (
            f"is not replaced: it will fail without the capture of {source.run_id}, which is not booked."
            f" `upmass cancel {old.run_id}` removes it."
        )
    # In a campaign, carry out every replacement that the planner asks for, since its other new runs rely on
    # them.
    elif is_booked and not (
        found or snapshot.uploads.needs_new_window(old) or snapshot.command.kind.is_planned_ahead
    ):
        return Action("keep", old)
    elif not clash(old, run):
        _require_useful(snapshot, run)
        return Action("replace", run)
    elif not (why := _why_not_replaceable(snapshot, old, run)):
        if not is_booked:
            snapshot.notes.append(f"This command fills the slot at {utc(old.start)} again.")
        return Action("replace", run, cancels_first=True)
    else:
        why = f"keeps its old {_listed(found or ['files'])}: {why}"
    if not is_booked:
        return None
    snapshot.notes.append(f"{old.run_id} at {utc(old.start)} {why}")
    return Action("keep", old, found or ["files"])


def _left_as_booked(snapshot: SatelliteSnapshot, actions: list[Action]) -> Iterator[str]:
    differing = [action for action in actions if action.differences]
    if own := [action for action in differing if snapshot.owns(action.run)]:
        kept = _listed(list(dict.fromkeys(each for action in own for each in action.differences)))
        names = ", ".join(action.run.run_id for action in own)
        yield f"These keep the {kept} that they were booked with: {names}. --replace changes them."
    if others := [action.run.run_id for action in differing if not snapshot.owns(action.run)]:
        yield (
            f"These runs have the same time, and stay as they are: {', '.join(others)}. They may be another"
            " job's, or a campaign's, whose next `upmass apply` may cancel them."
        )


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _why_not_replaceable(snapshot: SatelliteSnapshot, old: Run, run: Run) -> str | None:
    """Why the old run must stay, if so. Replacing cancels it first, so the new one must be sure to work."""
    if min(old.start, run.start) < snapshot.uploads.safe_start:
        return f"the new one may not be on board before {utc(snapshot.uploads.safe_start)}."
    windows = snapshot.known.windows_of(old.run_id, GPU_WINDOW)
    if windows and not snapshot.known.is_being_cancelled(windows[0]) and snapshot.known.is_free(windows[0]):
        return "its time is offered as free, so upmass cannot tell whether it was cancelled elsewhere."
    if run.input_from and not snapshot.release.plan.capture:
        return "it works on a capture, and the job has no [capture]; cancel it and deploy again."
    try:
        _require_useful(snapshot, run)
    except InputError as error:
        return f"{error.message} {error.hint}"
    return None


def _require_useful(snapshot: SatelliteSnapshot, run: Run) -> None:
    """Refuse a run that is known to be wasted."""
    settings, uploads, tags = snapshot.release.plan, snapshot.uploads, tags_of(run)
    if run.window.start < uploads.end:
        raise InputError(
            f"The window at {utc(run.window.start)} would come before its files, which should be on"
            f" {snapshot.satellite_id} by {utc(uploads.end)}.",
            f"Give --start {iso(uploads.safe_start + 60)} or later, which also leaves time for a contact.",
        )
    check_parameters(
        {}, settings.parameters, run.parameters, len(tags.get("place", "") + tags.get("for", ""))
    )
    sensor = run.capture and settings.capture
    if sensor and (fault := recording_fault(sensor, settings.parameters | run.parameters)):
        raise InputError(*fault)


def _with_dependents(
    snapshot: SatelliteSnapshot, actions: list[Action], changeable: set[str]
) -> list[Action]:
    """Rebook each run whose capture this command moves to a new run id. Each keeps its own release."""
    new_runs = [action.run for action in actions if action.kind != "keep"]
    handled = {name for run in new_runs for name in (run.run_id, run.replaces)}
    sources = {run.run_id for run in new_runs} | {a.run.run_id for a in actions if a.run.run_id in changeable}
    for old in snapshot.ahead:
        source = (
            old.input_from and old.run_id not in handled and source_of(snapshot, old.input_from, new_runs)
        )
        if source and source.run_id != old.input_from and source.run_id in sources:
            actions = [action for action in actions if action.run is not old]
            actions.append(Action("replace", rebook_dependent(snapshot, old, source), cancels_first=True))
    snapshot.notes += snapshot.known.dependent_warnings({run.replaces for run in new_runs})
    return actions


def _in_order(snapshot: SatelliteSnapshot, actions: list[Action]) -> Iterator[Action]:
    """Order the actions so that each comes after those that it depends on.

    Otherwise new windows go first, so that a replacement that must wait for a contact does not delay them.
    """
    waiting = sorted(actions, key=lambda action: action.cancels_first)
    ahead = {run.run_id: run for run in snapshot.ahead}

    def waits_for(action: Action, other: Action) -> bool:
        if "keep" in (action.kind, other.kind):
            return False
        old = ahead.get(other.run.replaces or "") if other.kind == "replace" else None
        return action.run.input_from == other.run.run_id or (old is not None and clash(old, action.run))

    while waiting:
        ready = (a for a in waiting if not any(waits_for(a, other) for other in waiting if other is not a))
        action = next(ready, waiting[0])
        waiting = [other for other in waiting if other is not action]
        yield action
