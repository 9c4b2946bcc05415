"""Cancels windows, and says whether the cancellation is confirmed.

Spire does not document the request, so a window counts as cancelled only once the service both accepts the
request and stops listing the window. Until then its cancellation is pending.
"""

from dataclasses import dataclass, field

from upmass.core.errors import ServiceError
from upmass.core.times import utc
from upmass.operations.known_windows import UNLISTED, KnownWindows
from upmass.operations.ledger import WindowEntry
from upmass.tasking import CONTACT_SECONDS, Refused, Window


class NotCancelledError(ServiceError):
    """The service refused to cancel a window, and nothing shows that it is gone."""


@dataclass
class Removal:
    windows: list[Window] = field(default_factory=list)
    """The windows that the service was asked to remove."""
    pending: bool = False
    warnings: list[str] = field(default_factory=list)


def remove_windows(known: KnownWindows, windows: list[Window], name: str) -> Removal:
    """Cancel these windows, and check that they are gone. Warnings refer to them as `name`."""
    if not windows:
        return Removal()
    asked = [_send_cancellation(known, window) for window in windows]
    known.refresh()
    unsure: list[Window] = []
    left: list[str] = []
    for window, (entry, refusal) in zip(windows, asked, strict=True):
        vacated = known.is_vacated(window, entry.run_id) if window.state == UNLISTED else True
        gone = vacated and window.id not in known.listed
        if refusal:
            # The service may refuse to cancel a window that a teammate has already cancelled, and still list
            # it for a while.
            if not (gone or window.id in {w.id for w in known.cancelling} or known.is_free(window)):
                left.append(f"{window.id} ({window.state}). {refusal.message}")
                continue
            entry.cancellation = "accepted"
            known.ledger.save_window(entry)
        unsure += [window] * (not gone)
    if left:
        raise NotCancelledError(
            f"upmass cannot tell that {known.satellite_id} has dropped window {' And '.join(left)}",
            "It may run. Look again with `upmass windows`, and ask Spire to remove it:"
            " the form of this request is not documented.",
        )
    if any(refusal for _, refusal in asked):
        known.refresh()
    warnings = [pending_warning(name, unsure)] if unsure else []
    return Removal(
        windows, bool(unsure), warnings + _synced_warning(name, [e.window for e, _ in asked], known)
    )


def _send_cancellation(known: KnownWindows, window: Window) -> tuple[WindowEntry, Refused | None]:
    """Record the cancellation, then send it. Return any refusal, unless an earlier try may have caused it."""
    entry = known.entries.get(window.id) or WindowEntry(window=window, run_id=known.owner(window))
    # If an earlier try may have worked, a refusal only means that the window is already gone.
    earlier = entry.cancellation == "asked" or (window in known.cancelling and entry.cancellation)
    if not earlier:
        entry.window, entry.cancellation = entry.window.model_copy(update={"state": window.state}), "asked"
        known.ledger.save_window(entry)
    refusal = None
    try:
        known.client.cancel(window.id)
    except Refused as error:
        refusal = None if earlier or error.after_doubt else error
    entry.cancellation, entry.cancelled_at = None if refusal else "accepted", known.now
    known.ledger.save_window(entry)
    return entry, refusal


def remove_run(known: KnownWindows, run_id: str) -> Removal:
    """Remove all of a run's windows. `known` must be fresh."""
    windows = [w for w in [*known.windows_of(run_id), *known.cancelling_of(run_id)] if w.end > known.now]
    # Cancel the GPU window first. If the command stopped with only that one left, it would run with no
    # capture and fail.
    removal = remove_windows(known, sorted(windows, key=lambda window: -window.start), run_id)
    # Also warn about windows that an earlier attempt cancelled, since it may have been killed before it
    # warned the user.
    removal.warnings += _synced_warning(run_id, cancelled_windows(known, run_id), known)
    run = known.ledger.run(run_id)
    if run and known.may_be_unlisted(known.reconcile(run)):
        removal.pending = True
        removal.warnings.append(
            f"Cancellation pending: upmass cannot tell whether {run_id} has a window at {utc(run.start)}, and"
            " has no id to cancel it by. It may still run: cancel again once `upmass windows` lists it."
        )
    elif run and not run.release:
        removal.warnings.append(
            f"upmass cannot tell whether {run_id} has a GPU window that is not listed. That may still run."
        )
    removal.warnings = list(dict.fromkeys(removal.warnings))
    return removal


def cancelled_windows(known: KnownWindows, run_id: str) -> list[Window]:
    """A run's future windows that this machine has cancelled, each in the state that it had before."""
    entries = (entry for entry in known.entries.values() if entry.run_id == run_id and entry.cancellation)
    return [entry.window for entry in entries if entry.window.end > known.now]


def pending_warning(name: str, windows: list[Window]) -> str:
    ids = ", ".join(window.id for window in windows)
    return (
        f"Cancellation pending: the service does not yet show that window {ids} is gone, so {name} may still"
        " run. If that lasts beyond the next contact, 6 hours at most, ask Spire to remove it."
    )


def _synced_warning(name: str, windows: list[Window], known: KnownWindows) -> list[str]:
    # Even a window that is listed as PENDING_SYNC may be on the satellite, since the list can lag. That
    # matters if it starts before the next contact is certain.
    if any(w.state != "PENDING_SYNC" or w.start < known.now + CONTACT_SECONDS for w in windows):
        return [f"The satellite may have {name} already: it may still run, unless a contact comes first."]
    return []
