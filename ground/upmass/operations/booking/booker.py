"""Carries out one satellite's plan: uploads first, then bookings.

The process may be killed at any line, so each intent is written to the ledger before its request is sent.
"""

import contextlib
from collections.abc import Callable

from upmass.core.board import GPU_WINDOW
from upmass.core.errors import OutageError, ServiceError, UpmassError
from upmass.core.times import utc
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.booking.posting import post_once
from upmass.operations.ledger import UploadEntry
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import attitude
from upmass.operations.uplink import FOLDER, NewUpload, listed_states
from upmass.operations.window_arguments import window_request, windows_of
from upmass.operations.window_removal import remove_run, remove_windows, synced_warning
from upmass.tasking import Refused, Unauthorized, Window, WindowRequest

SLOTS_TRIED = 8


def _is_final(error: UpmassError, run: Run) -> bool:
    """Whether to give the run up. After an outage or a lost reply, the same command resumes it instead."""
    return not isinstance(error, OutageError) and not any(slot.in_doubt for slot in run.slots)


class Booker:
    def __init__(self, context: DeployContext, plan: SatellitePlan, step_done: Callable[[], None]) -> None:
        self.context, self.plan, self.step_done = context, plan, step_done
        self.client, self.ledger = context.session.client, context.ledger

    def carry_out(self) -> None:
        for upload in self.plan.upload_plan.new:
            self._upload(upload)
            self.plan.sent_bytes += len(upload.data)
            self.step_done()
        refusals = []
        for run in self.plan.runs:
            try:
                self._carry_out(run)
            except UpmassError as error:
                refusals.append(error)
                # A series goes on after a refused slot. --replace stops, so that it empties no more.
                if isinstance(error, OutageError | Unauthorized) or self.context.request.replace:
                    break
            self.step_done()
        if refusals:
            refusals[-1].message = " ".join(error.message for error in refusals)
            raise refusals[-1]

    def _carry_out(self, run: Run) -> None:
        request = self.context.request
        if run.state == "booked":
            self._remove_duplicates(run, self.plan.windows)
        elif run.state == "planned" and run.replaces and request.replace:
            self._swap(run, run.replaces)
        elif run.state == "planned":
            self._book(run)
        if run.state == "booked" and request.moves:
            self._cancel(request.moves)

    def _upload(self, upload: NewUpload) -> None:
        satellite_id, payload, name = self.plan.satellite_id, upload.payload, upload.name
        sent = UploadEntry(
            satellite_id=satellite_id,
            payload=payload,
            name=name,
            size=len(upload.data),
            gives=upload.provides,
            posted_at=self.context.now,
        )
        in_doubt = any((s.payload, s.name) == (payload, name) for s in self.ledger.uploads(satellite_id))
        self.ledger.save_uploads(sent)
        post_once(
            self.client,
            lambda: self.client.upload(
                satellite_id, payload, FOLDER + name, upload.data, not upload.provides
            ),
            lambda: listed_states(self.client.uploads(), satellite_id).get((payload, name)),
            in_doubt,
        )
        sent.accepted = True
        self.ledger.save_uploads(sent)

    def _book(self, run: Run) -> None:
        try:
            for slot in run.slots:
                if not slot.window_id:
                    self._book_slot(run, slot)
        except UpmassError as error:
            if _is_final(error, run):
                self._give_up(run)
            if run.capture and run.capture.window_id:
                error.message += (
                    f" The capture window {run.capture.window_id} is booked with no GPU window after it:"
                    f" run the same command again, or `upmass cancel {run.run_id}`."
                )
            raise

    def _give_up(self, run: Run) -> None:
        if run.capture and run.capture.window_id:
            with contextlib.suppress(ServiceError):
                remove_run(self.client, run.satellite_id, run.run_id)
                self.plan.notes.append(
                    f"The capture window at {utc(run.start)} was cancelled, as no GPU window follows."
                )
                run.capture.window_id = None
        # With nothing of the plan booked, the next try may as well plan afresh.
        slots = [slot for each in self.plan.runs for slot in each.slots]
        if not self.context.request.replace and not any(slot.window_id or slot.in_doubt for slot in slots):
            for each in self.plan.runs:
                each.state = "dropped"
        self.ledger.save_runs(*self.plan.runs)

    def _book_slot(self, run: Run, slot: Slot) -> None:
        movable = not run.pinned or (slot is not run.slots[0] and not self.context.request.replace)
        doubted = slot.in_doubt
        for attempt in range(SLOTS_TRIED):
            was_in_doubt, slot.in_doubt = slot.in_doubt, True
            self.ledger.save_runs(run)
            release = self.context.release
            request = window_request(run, slot, release, attitude(run, slot, release))
            try:
                slot.window_id, slot.start, looked = self._post(request, run.run_id, was_in_doubt)
                break
            except Refused as error:
                slot.in_doubt = False
                if not movable or attempt == SLOTS_TRIED - 1:
                    error.message += f" The window at {utc(slot.start)} is not booked."
                    error.hint = "Try again, or give another --start, unless the refusal names another cause."
                    raise
                # The step doubles with each refusal, because whatever is in the way may be long.
                step = self.plan.placer.shape(run, slot).length * 2**attempt
                soonest = self.plan.safe_start if slot is run.slots[0] else 0
                self.plan.placer.place(run, slot, max(slot.start + step, soonest))
                self.plan.placer.hold(run)
                doubted = True
        if doubted or looked:
            self._remove_duplicates(run, self.client.windows(run.satellite_id))
        slot.in_doubt = False
        if slot is run.window:
            run.state = "booked"
        self.ledger.save_runs(run)

    def _remove_duplicates(self, run: Run, listed: list[Window]) -> None:
        """A POST that was given up for lost may have landed after all."""
        kept = {slot.type: slot.window_id for slot in run.slots if slot.window_id}
        duplicates = [w for w in windows_of(listed, run.run_id) if w.id != kept.get(w.type, w.id)]
        remove_windows(self.client, run.satellite_id, duplicates)

    def _post(self, request: WindowRequest, run_id: str, in_doubt: bool = False) -> tuple[str, int, bool]:
        """The window's id and start, and whether a reply was lost on the way, which risks a duplicate."""
        looked = False

        def look() -> tuple[str, int] | None:
            nonlocal looked
            looked = True
            found = windows_of(self.client.windows(request.satellite_id), run_id, request.type)
            return (found[0].id, found[0].start) if found else None

        window = post_once(self.client, lambda: (self.client.book(request).id, request.start), look, in_doubt)
        return *window, looked

    def _cancel(self, run_id: str) -> list[Window]:
        windows = remove_run(self.client, self.plan.satellite_id, run_id)
        if warning := synced_warning(run_id, windows):
            self.plan.notes.append(warning)
        # A run whose window is past is not marked cancelled: it may have run, and its result may yet come.
        if (old := self.ledger.run(run_id)) and (windows or old.window.start > self.context.now):
            old.state = "cancelled"
            self.ledger.save_runs(old)
        return windows

    def _swap(self, run: Run, old_id: str) -> None:
        """Cancel a run and book another in its slot. The service has no call that changes a window."""
        slot = f"The slot at {utc(run.start)}"
        try:
            old_windows = self._cancel(old_id)
        except ServiceError as error:
            error.message += f" {slot} has {old_id} still, or is empty; the same command carries on."
            raise
        try:
            self._book(run)
        except ServiceError as error:
            final = _is_final(error, run)
            if final and self._restore(old_id, old_windows):
                error.message += f" {slot} has {old_id} again, on its old release."
            else:
                again = "" if final else "; the same command tries it again"
                error.message += f" {slot} is now EMPTY, as {old_id} was cancelled{again}."
            if final:
                # The deployer saves this once the user has been told. Until then the same command retries it.
                run.state = "dropped"
            raise

    def _restore(self, run_id: str, windows: list[Window]) -> bool:
        """Book a cancelled run's windows again, and return whether that worked."""
        if not any(window.type == GPU_WINDOW for window in windows):
            return False
        old = self.ledger.run(run_id)
        try:
            for window in sorted(windows, key=lambda window: window.start):
                fields = window.model_dump(include=set(WindowRequest.model_fields))
                # The list may leave this out.
                fields["parameters"].setdefault("downlink_budget", self.context.release.plan.downlink_budget)
                window_id = self._post(WindowRequest(**fields), run_id)[0]
                for slot in old.slots if old else ():
                    if slot.type == window.type:
                        slot.window_id = window_id
        except ServiceError:
            if len(windows) > 1:
                self.plan.notes.append(f"{run_id} may have a capture window left: see `upmass status`.")
            return False
        if old:
            old.state = "booked"
            self.ledger.save_runs(old)
        return True
