"""Compares the windows that a command wants with those that are known, and says what to do about each.

This is the only place that decides whether a run is already booked.
"""

from collections.abc import Iterator
from typing import Literal

from upmass.builder import recording_fault
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.times import iso, utc
from upmass.operations.booking.capture_sources import follower_of, source_of, takes_capture
from upmass.operations.booking.plan import Action, Wanted
from upmass.operations.booking.unfinished import cancels_first
from upmass.operations.booking.view import SatelliteView
from upmass.operations.names import is_same_name
from upmass.operations.request import check_parameters
from upmass.operations.runs import TAGS, Run, RunRequest
from upmass.operations.scheduling import attitude, clash
from upmass.operations.window_arguments import tags_of

# A window that is no further than this from where it would now be placed is on its pass.
DRIFT_SECONDS = 30


def differences(view: SatelliteView, run: Run, wanted: Run) -> list[str]:
    """What a run has that the wanted one has not, apart from its time."""
    found = [] if view.has_release(run) else ["release"]
    for name in RunRequest.model_fields:
        has, asked, tag = getattr(run, name), getattr(wanted, name), TAGS[name]
        is_compared = tag.compared == "always" or (tag.compared == "if asked" and asked)
        if is_compared and not (is_same_name(has, asked) if tag.is_users_name else has == asked):
            found.append(name.replace("_", " "))
    # The record of another machine's run lacks a capture window that has left the list.
    pairs = zip(reversed(run.slots), reversed(wanted.slots), strict=False)
    if any(has.duration != asked.duration for has, asked in pairs):
        found.append("length")
    pointed = run.model_copy(update={"aperture": wanted.aperture})
    pointing = attitude(pointed, pointed.slots[0], view.release)
    if pointing and pointing != attitude(run, run.slots[0], view.release):
        found.append("pointing")
    return found


def _is_on_time(run: Run, wanted: Run) -> bool:
    if wanted.target:
        return abs(run.slots[0].middle - wanted.slots[0].middle) <= DRIFT_SECONDS
    return run.start == wanted.start


def compare(view: SatelliteView, wanted: Wanted) -> list[Action]:
    """The actions, in the order in which to carry them out. It raises if a new run is sure to be wasted."""
    changeable = {run.run_id for run in wanted.changeable}
    unfinished, ahead = ({run.run_id: run for run in runs} for runs in (view.unfinished, view.ahead))
    actions: list[Action] = []
    for run in _as_begun(view, wanted):
        if run.run_id in unfinished:
            kind: Literal["book", "replace"] = "replace" if run.replaces else "book"
            actions.append(Action(kind, run, cancels_first=cancels_first(run, view.known)))
            del unfinished[run.run_id]
            continue
        old = ahead.get(run.replaces) or view.ledger.run(run.replaces) if run.replaces else None
        actions += filter(None, [_decide(view, run, old, run.replaces in changeable, actions)])
    view.notes += _left_as_booked(view, [a for a in actions if a.run.run_id not in changeable])
    actions += (Action("keep", run, [] if view.has_release(run) else ["release"]) for run in wanted.kept)
    actions = _with_followers(view, actions, changeable)
    cancels = [
        Action("cancel", run) for run in [*view.given_up, *unfinished.values()] if run.state == "planned"
    ]
    cancels += (Action("cancel", run) for run in wanted.cancelled)
    return [*cancels, *_in_order(view, actions)]


def _as_begun(view: SatelliteView, wanted: Wanted) -> list[Run]:
    """The wanted runs. One that an earlier attempt began keeps its run id, as some of it may be booked."""
    stated = {run.run_id for run in wanted.runs}
    resumable = [
        run
        for run in view.unfinished
        if run.run_id not in stated
        if not any(
            clash(run, other) for other in view.ahead if other.run_id not in (run.run_id, run.replaces)
        )
    ]

    def begun_as(run: Run) -> Run:
        alike = (each for each in resumable if _is_on_time(each, run) and not differences(view, each, run))
        return run if run.replaces else next(alike, run)

    return list(map(begun_as, wanted.runs))


def _decide(
    view: SatelliteView, run: Run, old: Run | None, may_change: bool, made: list[Action]
) -> Action | None:
    """`made` has the actions so far, which may give this run's capture a new run id."""
    new_runs = [action.run for action in made if action.kind != "keep"]
    source = source_of(view, run.input_from, new_runs) if run.input_from else None
    run.input_from = source.run_id if source else run.input_from
    if old is None:
        _require_useful(view, run)
        return Action("book", run)
    stands = any(old is each for each in view.ahead)
    found = differences(view, old, run) + ["time"] * (not _is_on_time(old, run))
    if not may_change:
        return Action("keep", old, found)
    if source and source not in new_runs and not takes_capture(view, source):
        found.append("capture")
        why: str | None = (
            f"is not replaced: it will fail without the capture of {source.run_id}, which is not booked."
            f" `upmass cancel {old.run_id}` removes it."
        )
    # A campaign states only what its planner replaces, and its other new runs count on that.
    elif stands and not (found or view.uploads.needs_new_window(old) or view.command.kind == "apply"):
        return Action("keep", old)
    elif not clash(old, run):
        _require_useful(view, run)
        return Action("replace", run)
    elif not (why := _why_not_replaceable(view, old, run)):
        if not stands:
            view.notes.append(f"This command fills the slot at {utc(old.start)} again.")
        return Action("replace", run, cancels_first=True)
    else:
        why = f"keeps its old {_listed(found or ['files'])}: {why}"
    if not stands:
        return None
    view.notes.append(f"{old.run_id} at {utc(old.start)} {why}")
    return Action("keep", old, found or ["files"])


def _left_as_booked(view: SatelliteView, actions: list[Action]) -> Iterator[str]:
    differing = [action for action in actions if action.differences]
    if own := [action for action in differing if view.owns(action.run)]:
        kept = _listed(list(dict.fromkeys(each for action in own for each in action.differences)))
        names = ", ".join(action.run.run_id for action in own)
        yield f"These keep the {kept} that they were booked with: {names}. --replace changes them."
    if others := [action.run.run_id for action in differing if not view.owns(action.run)]:
        yield f"These are a campaign's, or may be another job's, and stay as they are: {', '.join(others)}."


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _why_not_replaceable(view: SatelliteView, old: Run, run: Run) -> str | None:
    """The old window must go before the new one is asked for, so it stays unless that is sure to serve."""
    if min(old.start, run.start) < view.uploads.safe_start:
        return f"the new one may not be on board before {utc(view.uploads.safe_start)}."
    windows = view.known.of(old.run_id, GPU_WINDOW)
    if windows and not view.known.is_being_cancelled(windows[0]) and view.known.is_free(windows[0]):
        return "its time is offered as free, so upmass cannot tell whether it was cancelled elsewhere."
    if run.input_from and not view.release.plan.capture:
        return "it works on a capture, and the job has no [capture]; cancel it and deploy again."
    try:
        _require_useful(view, run)
    except InputError as error:
        return f"{error.message} {error.hint}"
    return None


def _require_useful(view: SatelliteView, run: Run) -> None:
    """Refuse a run that is known to be wasted."""
    settings, uploads, tags = view.release.plan, view.uploads, tags_of(run)
    if run.window.start < uploads.end:
        raise InputError(
            f"The window at {utc(run.window.start)} would come before its files, which should be on"
            f" {view.satellite_id} by {utc(uploads.end)}.",
            f"Give --start {iso(uploads.safe_start + 60)} or later, which also leaves time for a contact.",
        )
    check_parameters({}, settings.parameters, run.parameters, len(tags["place"] + tags["for"]))
    sensor = run.capture and settings.capture
    if sensor and (fault := recording_fault(sensor, settings.parameters | run.parameters)):
        raise InputError(*fault)


def _with_followers(view: SatelliteView, actions: list[Action], changeable: set[str]) -> list[Action]:
    """Rebook, with its own release, each run on a capture that this command gives another run id."""
    new_runs = [action.run for action in actions if action.kind != "keep"]
    handled = {name for run in new_runs for name in (run.run_id, run.replaces)}
    sources = {run.run_id for run in new_runs} | {a.run.run_id for a in actions if a.run.run_id in changeable}
    for old in view.ahead:
        source = old.input_from and old.run_id not in handled and source_of(view, old.input_from, new_runs)
        if source and source.run_id != old.input_from and source.run_id in sources:
            actions = [action for action in actions if action.run is not old]
            actions.append(Action("replace", follower_of(view, old, source), cancels_first=True))
    view.notes += view.known.unconfirmed_followers({run.replaces for run in new_runs})
    return actions


def _in_order(view: SatelliteView, actions: list[Action]) -> Iterator[Action]:
    """New windows go first, so that a replacement that must wait for a contact does not hold them up."""
    waiting = sorted(actions, key=lambda action: action.cancels_first)
    ahead = {run.run_id: run for run in view.ahead}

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
