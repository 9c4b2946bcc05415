"""One satellite's windows: the service's list, merged with what the ledger knows.

The list may lag, be cut short, omit `parameters`, or still show a cancelled window. So a window that the
service has accepted counts as booked even if it is not listed, until there is evidence that it is gone.
"""

import re
from collections.abc import Container

from upmass.core.board import GPU_WINDOW
from upmass.core.ids import job_of
from upmass.core.times import HOUR, utc
from upmass.operations.ledger import Ledger, WindowEntry
from upmass.operations.release_history import next_activation
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import Availability, padding
from upmass.operations.window_arguments import run_id_of, run_in
from upmass.tasking import CONTACT_SECONDS, TaskingClient, Window, WindowRequest

UNLISTED = "UNLISTED"
"""The state that upmass gives to a window that the service acknowledged and does not list."""

_DOCUMENTED = ("PENDING_SYNC", "SYNCED")
_BEING_CANCELLED = re.compile("(?!.*(FAIL|REJECT|REFUS|DENIED|ERROR)).*(CANCEL|DELET|REMOV)", re.IGNORECASE)
# If a window still holds its slot this long after it was cancelled, the cancellation has failed, since the
# satellite has had a contact by then.
_CANCELLING_SECONDS = CONTACT_SECONDS + HOUR
# For this long after a booking, the list and the availability may not show it yet.
_LAG_SECONDS = 45

Timed = Slot | WindowRequest


def lacks_command(window: Window) -> bool:
    return "user_command" not in window.parameters


def _same_slot(one: Timed, other: Timed) -> bool:
    return (one.type, one.start, one.duration) == (other.type, other.start, other.duration)


def _overlap(one: Timed, other: Timed) -> bool:
    return one.type == other.type and one.start < other.end and other.start < one.end


class KnownWindows:
    def __init__(
        self, client: TaskingClient, ledger: Ledger, satellite_id: str, listed: list[Window] | None = None
    ) -> None:
        self.client, self.ledger, self.satellite_id = client, ledger, satellite_id
        self.refresh(listed)

    def refresh(self, listed: list[Window] | None = None) -> None:
        """Read the ledger again, and the service's list too unless the caller has just fetched it."""
        listed = self.client.windows(self.satellite_id) if listed is None else listed
        self.listed = {window.id: window for window in listed}
        self.now = self.client.now()
        self.availability = Availability(self.client, self.satellite_id)
        self._records = {run.run_id: run for run in self.ledger.runs(self.satellite_id)}
        self._find_owners()
        self._removed = {key for key, entry in self.entries.items() if self._is_cancelled(entry)}
        self._removed |= {w.id for w in self.listed.values() if _BEING_CANCELLED.match(w.state)}
        self._removed |= self._replaced()
        self.cancelling = [window for window in self.listed.values() if window.id in self._removed]
        """The windows that were cancelled and are still listed."""
        self.active = [window for window in self.listed.values() if window.id not in self._removed]
        """The windows that are booked, as far as anyone can tell. Some may be UNLISTED."""
        for window, booked_at in self._unlisted():
            settled = booked_at is None or self.now - booked_at > _LAG_SECONDS
            if settled and self.is_vacated(window, self._owners.get(window.id)):
                self._removed.add(window.id)
            else:
                self.active.append(window)
        self.active.sort(key=lambda window: window.start)

    def _find_owners(self) -> None:
        """Match each window to its run: by its arguments, else by its id, else by its slot."""
        entries = self.ledger.windows(self.satellite_id)
        self.entries = {entry.window.id: entry for entry in entries if entry.window.id}
        slots = [(run.run_id, slot) for run in self._records.values() for slot in run.slots]
        self._owners = {slot.window_id: run_id for run_id, slot in slots if slot.window_id}
        self._owners |= {key: entry.run_id for key, entry in self.entries.items() if entry.run_id}
        self._owners |= {w.id: run_id for w in self.listed.values() if (run_id := run_id_of(w))}
        self.unanswered = [entry for entry in entries if not entry.window.id]
        """The requests of `upmass book` whose reply was lost."""
        guesses = {
            window.id: run_id
            for run_id, slot in slots
            if slot.in_doubt and not slot.window_id
            for window in self.listed.values()
            if self.is_anonymous(window) and _same_slot(window, slot)
        }
        self._owners |= guesses
        # Include the windows that an earlier command matched by time alone, because it may have been killed
        # before it warned the user.
        earlier = {slot.window_id for _, slot in slots if slot.matched_by_time}
        self._matched_by_time = {
            *guesses,
            *(w.id for w in self.listed.values() if w.id in earlier and lacks_command(w)),
        }

    def _is_cancelled(self, entry: WindowEntry) -> bool:
        window = self.listed.get(entry.window.id)
        overdue = self.now > (entry.cancelled_at or self.now) + _CANCELLING_SECONDS
        return entry.cancellation == "accepted" and not (window and overdue and not self.is_offered(window))

    def _replaced(self) -> set[str]:
        """The ids of the windows that are still listed, although a run from any machine has replaced them."""
        listed = [w for w in self.listed.values() if w.type == GPU_WINDOW and w.id not in self._removed]
        later = {run.replaces: w for w in listed if (run := self._run_of(w, [])) and run.replaces}
        old = {
            self._owners[w.id]
            for w in listed
            if (new := later.get(self._owners.get(w.id, "")))
            # A move books the new window before it cancels the old one, so the old one counts as gone only if
            # the two overlap or its slot is offered as free.
            and (_overlap(new, w) or (self.is_offered(w) and not self.is_offered(new)))
        }
        return {key for key in self.listed if self._owners.get(key) in old}

    def _unlisted(self) -> list[tuple[Window, float | None]]:
        """Each window ahead that only the ledger shows, and when it was booked."""
        found = {key: (entry.window, entry.booked_at) for key, entry in self.entries.items()}
        for run in self._records.values():
            for slot in run.slots:
                # A command that was killed may have cancelled a run's GPU window and not yet its capture.
                live = run.state in ("planned", "booked") or (run.cancelled_at and slot is run.capture)
                if slot.window_id and slot.start > self.now and live:
                    fields = slot.model_dump(include={"type", "start", "duration"})
                    window = Window(**fields, id=slot.window_id, satellite_id=self.satellite_id, state="")
                    found[window.id] = window, slot.booked_at
        return [
            (window.model_copy(update={"state": UNLISTED}), booked_at)
            for key, (window, booked_at) in found.items()
            if key not in self.listed and key not in self._removed and window.start > self.now
        ]

    def is_offered(self, slot: Timed) -> bool:
        """Whether the service offers this time as free."""
        return self.availability.covers(slot.type, slot.start, slot.end)

    def is_free(self, slot: Timed) -> bool:
        """Whether the availability shows that no window is in this slot."""
        if not self.is_offered(slot):
            return False
        # If all the windows that are surely booked also appear as free, the availability ignores bookings and
        # so proves nothing.
        sure = [w for w in self.active if w.state in _DOCUMENTED and w.start > self.now]
        return not sure or not all(map(self.is_offered, sure))

    def is_vacated(self, slot: Timed, run_id: str | None) -> bool:
        """Whether this run surely has no window in the slot, because it is free or another window has it."""
        earlier = run.replaces if (run := self._records.get(run_id or "")) else None
        return any(
            _overlap(window, slot)
            and window.id in self.listed
            and not (earlier and self._owners.get(window.id) == earlier)
            for window in self.active
        ) or self.is_free(slot)

    def may_be_unlisted(self, run: Run) -> bool:
        """Whether a request with no reply may have booked this run a window that the list does not show."""
        return any(
            slot.in_doubt and slot.start > self.now and not self.is_vacated(slot, run.run_id)
            for slot in run.slots
        )

    def dependent_warnings(self, sources: Container[str | None]) -> list[str]:
        """Warn of each run that may have an unlisted window, and needs the capture of one of `sources`."""
        return [
            f"upmass cannot tell whether {run.run_id} at {utc(run.start)} is booked. If it is, it will fail"
            f" without the capture of {run.input_from}: cancel it once `upmass windows` lists it."
            for run in self._records.values()
            if run.input_from
            and run.input_from in sources
            and not self.windows_of(run.run_id)
            and self.may_be_unlisted(run)
        ]

    def owner(self, window: Window) -> str | None:
        return self._owners.get(window.id)

    def is_anonymous(self, window: Window) -> bool:
        """Whether neither the list nor the ledger says what a window runs."""
        return lacks_command(window) and window.id not in self._owners and window.id not in self.entries

    def is_matched_by_time(self, window: Window) -> bool:
        """Whether only its time shows which run a window belongs to."""
        return window.id in self._matched_by_time

    def windows_of(self, run_id: str | None, window_type: str | None = None) -> list[Window]:
        """A run's active windows."""
        return [
            w for w in self.active if run_id and self.owner(w) == run_id and window_type in (None, w.type)
        ]

    def cancelling_of(self, run_id: str) -> list[Window]:
        return [window for window in self.cancelling if self.owner(window) == run_id]

    def is_being_cancelled(self, window: Window) -> bool:
        """Whether this machine has asked to cancel it, with or without a reply."""
        return window.id in self.entries and self.entries[window.id].cancellation is not None

    def uncertainty(self, window: Window) -> str | None:
        """A warning if an active window may not be booked after all."""
        name = f"window {window.id} of {self.owner(window) or window.type} at {utc(window.start)}"
        if self.is_being_cancelled(window):
            return f"A request to cancel {name} has had no effect so far. upmass cannot tell if it will run."
        if window.state == UNLISTED:
            return (
                f"The service accepted {name}, and does not list it now. upmass cannot tell whether the list"
                " is incomplete or the window was cancelled elsewhere."
            )
        if window.state not in _DOCUMENTED:
            return f"The service lists {name} as {window.state!a}. upmass cannot tell what that means."
        if self.is_matched_by_time(window):
            return (
                f"Only its time shows that {name} is the one asked for: upmass cannot tell it from a"
                " teammate's, as the reply was lost and the list has no parameters."
            )
        return None

    def reconcile(self, run: Run) -> Run:
        """Update a run's record from its windows, which reveal lost replies and teammates' changes."""
        for slot in run.slots:
            if found := self.windows_of(run.run_id, slot.type):
                window = next((window for window in found if window.id == slot.window_id), found[0])
                slot.window_id, slot.start, slot.in_doubt = window.id, window.start, False
                slot.matched_by_time = self.is_matched_by_time(window)
                if slot is run.window:
                    run.state, run.cancelled_at = "booked", None
            elif slot.window_id in self._removed and run.state == "planned":
                slot.window_id = None
            elif slot.window_id in self._removed and run.state == "booked" and slot is run.window:
                run.mark_cancelled(self.now)
        return assume_booked_if_begun(run, self.now)

    def _run_of(self, window: Window, captures: list[Window]) -> Run | None:
        """Return a GPU window's run: the ledger's record if it has one, or else one from the arguments."""
        run_id = self._owners.get(window.id)
        record = run_id and (self._records.get(run_id) or self.ledger.run(run_id))
        return record if record and record.release else run_in(window, captures)

    def runs(self) -> list[Run]:
        """The runs whose GPU window is active, soonest first."""
        found: dict[str, Run] = {}
        for window in self.active:
            if window.type == GPU_WINDOW and (run_id := self.owner(window)) and run_id not in found:
                captures = [other for other in self.windows_of(run_id) if other.type != GPU_WINDOW]
                if run := self._run_of(window, captures):
                    found[run_id] = self.reconcile(run.model_copy(deep=True))
        return list(found.values())

    def successors(self, run_id: str) -> list[Run]:
        """The recorded runs that were made to take this one's place."""
        return [
            self.reconcile(r.model_copy(deep=True)) for r in self._records.values() if r.replaces == run_id
        ]

    def orphaned_captures(self) -> list[Run]:
        """A partial record of each run that has a capture window and no GPU window."""
        return [
            Run(
                run_id=run_id,
                satellite_id=self.satellite_id,
                job=job_of(run_id),
                release="",
                capture=Slot(type=w.type, start=w.start, duration=w.duration, window_id=w.id),
                window=Slot(type=GPU_WINDOW, start=w.end + padding(w.type).after, duration=0),
            )
            for w in self.active
            if (run_id := self.owner(w)) and not self.windows_of(run_id, GPU_WINDOW)
        ]

    def save_changes(self, now: float) -> None:
        """Record other machines' runs and cancellations, since a later list may no longer show them."""
        runs = [*self.runs(), *self.orphaned_captures()]
        runs += filter(None, (run_in(window, []) for window in self.cancelling if window.type == GPU_WINDOW))
        changed: dict[str, Run] = {}
        for run in runs:
            if run.run_id not in changed and not self.ledger.complete_run(run.run_id):
                # Assume that the other machine's deploy activated this release, unless the run only replaces
                # one that had the same release, as after a move.
                earlier = self._records.get(run.replaces or "")
                moved = earlier and earlier.release == run.release
                choices = [] if moved else [next_activation(self._records.values(), now, rollback=None)]
                changed[run.run_id] = self.reconcile(run.model_copy(update={"choices": choices}))
        # Copying every record is slow, so check only the runs whose state can have changed.
        listed = {self._owners.get(window.id) for window in self.active}
        for record in self._records.values():
            slot = record.window
            may_change = record.run_id in listed or slot.in_doubt or slot.window_id in self._removed
            if may_change and record.state in ("booked", "cancelled"):
                run = self.reconcile(record.model_copy(deep=True))
                changed |= {run.run_id: run} if run.state != record.state else {}
        if changed:
            self.ledger.save_runs(*changed.values())
            self._records |= changed


def assume_booked_if_begun(run: Run, now: float) -> Run:
    """Count a run as booked if its booking was in doubt and its window has begun.

    The service no longer lists such a window, and booking it again could mean paying twice.
    """
    may_have_run = run.window.in_doubt and run.window.start <= now and run.state != "dropped"
    if may_have_run or (run.state == "planned" and run.window.window_id):
        run.state = "booked"
    return run
