"""Cancels a run, those of a job or a campaign, or a single window."""

from collections.abc import Callable

from pydantic import BaseModel

from upmass.core.errors import InputError, ServiceError
from upmass.core.times import utc
from upmass.operations.known_windows import KnownWindows
from upmass.operations.leases import leased_ledger, run_with_lease
from upmass.operations.ledger import Ledger
from upmass.operations.run_lookup import look_up, successor_of
from upmass.operations.runs import Run
from upmass.operations.satellites import find_satellite
from upmass.operations.session import Session
from upmass.operations.tracking.selection import RunFilter
from upmass.operations.window_removal import NotCancelledError, Removal, remove_run, remove_windows


class Cancelled(BaseModel):
    """What was taken off the schedule.

    Attributes:
        run_id: The run, or None for a window that belongs to no run, and for a job or a campaign.
        window_ids: The service's ids for the windows that it was asked to remove.
        warnings: What the user should know, such as that a synced window may still run.
        pending: The service does not yet show that they are gone, so they may still run.
        run_ids: All the runs that were cancelled.
    """

    run_id: str | None
    window_ids: list[str]
    warnings: list[str]
    pending: bool = False
    run_ids: list[str] = []


def _describe(run_id: str | None, removal: Removal) -> Cancelled:
    ids = [window.id for window in removal.windows]
    return Cancelled(
        run_id=run_id,
        window_ids=ids,
        warnings=removal.warnings,
        pending=removal.pending,
        run_ids=[run_id] if run_id else [],
    )


def cancel_run(session: Session, run_id: str) -> Cancelled:
    with leased_ledger(session) as ledger:
        run, known = look_up(session.client, ledger, run_id)
        return _describe(run.run_id, _cancel(run, known))


def cancel_runs(
    session: Session, selection: RunFilter, confirm: Callable[[list[str]], bool] | None
) -> Cancelled:
    """Cancel each selected future run. If the service refuses one, the others are still cancelled."""

    def attempt(ledger: Ledger) -> Cancelled:
        runs, done = _selected(session, ledger, selection)
        if runs and confirm and not confirm([run.run_id for run, _ in runs]):
            raise InputError("Nothing was cancelled.")
        ledger.acquire_lease()
        refusals = []
        for run, known in runs:
            try:
                known.refresh()
                removal = _cancel(known.reconcile(run), known)
            except (NotCancelledError, InputError) as error:
                refusals.append(error)
                continue
            done.run_ids.append(run.run_id)
            done.window_ids += [window.id for window in removal.windows]
            done.warnings += removal.warnings
            done.pending |= removal.pending
        if refusals:
            others = [f"These were cancelled: {', '.join(done.run_ids)}."] * bool(done.run_ids)
            messages = [*(error.message for error in refusals), *others, *done.warnings]
            raise ServiceError(" ".join(messages), refusals[0].hint)
        return done

    return run_with_lease(session, attempt)


def _selected(
    session: Session, ledger: Ledger, selection: RunFilter
) -> tuple[list[tuple[Run, KnownWindows]], Cancelled]:
    """Return the runs to cancel, and a result to fill in.

    Later runs come first, because they may depend on the capture of an earlier one.
    """
    done = Cancelled(run_id=None, window_ids=[], warnings=[])
    windows = {each.id: KnownWindows(session.client, ledger, each.id) for each in session.client.satellites()}
    for name, known in windows.items():
        known.save_changes(known.now)
        if unknown := [w.id for w in known.active if w.start > known.now and known.is_anonymous(w)]:
            done.warnings.append(
                f"upmass cannot tell what window {', '.join(unknown)} on {name} runs, and leaves it."
            )
    records = [run for name in windows for run in ledger.runs(name)]
    try:
        records = selection.to_change(records, ledger, session.progress)
    except InputError as error:
        error.message = " ".join([error.message, *done.warnings])
        raise
    runs = []
    for record in records:
        known = windows[record.satellite_id]
        run = known.reconcile(record)
        is_open = (
            run.state in ("planned", "booked") or known.windows_of(run.run_id) or known.may_be_unlisted(run)
        )
        if is_open and run.window.start > known.now:
            runs.append((run, known))
    return sorted(runs, key=lambda pair: -pair[0].start), done


def _cancel(run: Run, known: KnownWindows) -> Removal:
    ledger = known.ledger
    later = successor_of(known, run.run_id)
    if later and not known.windows_of(run.run_id) and not known.cancelling_of(run.run_id):
        raise InputError(
            f"{run.run_id} has become {later.run_id}, at {utc(later.start)}. Nothing was cancelled.",
            f"`upmass cancel {later.run_id}` removes that run.",
        )
    # Save the window ids that were just found, or the slots would be in doubt again once they are gone.
    ledger.save_runs(run)
    removal = remove_run(known, run.run_id)
    if not removal.windows and run.state == "booked" and run.window.start <= known.now:
        raise InputError(
            f"The window of {run.run_id} began at {utc(run.window.start)}, too late to cancel.",
            f"`upmass status {run.run_id}` says what became of it.",
        )
    if run.state == "cancelled" and not removal.warnings and run.may_run_though_cancelled:
        removal.warnings.append(f"{run.run_id} was cancelled so late that it may still run.")
    if not known.may_be_unlisted(run):
        for slot in run.slots:
            slot.in_doubt = False
    run.mark_cancelled(known.now)
    ledger.save_runs(run)
    if later:
        removal.warnings.append(f"{later.run_id} has taken its place, and stays booked.")
    removal.warnings += [
        f"{other.run_id} at {utc(other.start)} works on the capture of {run.run_id}, and will fail"
        f" without it. `upmass cancel {other.run_id}` removes it."
        for other in known.runs()
        if other.input_from == run.run_id and other.start > known.now
    ]
    removal.warnings += known.dependent_warnings([run.run_id])
    return removal


def cancel_window(session: Session, satellite: str, window_id: str) -> Cancelled:
    satellite_id = find_satellite(session.client, satellite).id
    with leased_ledger(session) as ledger:
        known = KnownWindows(session.client, ledger, satellite_id)
        found = [window for window in known.active + known.cancelling if window.id == window_id.strip()]
        if not found:
            raise InputError(
                f"{satellite_id} lists no such window ahead, and this machine knows of none.",
                f"`upmass windows {satellite_id}` lists them.",
            )
        if not (run_id := known.owner(found[0])):
            return _describe(None, remove_windows(known, found, f"window {found[0].id}"))
    return cancel_run(session, run_id)
