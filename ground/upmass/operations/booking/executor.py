"""Carries out one satellite's plan: uploads first, then its actions. Nothing else books for a job.

The process may be killed at any line, so each intent is written to the ledger before its request is sent.
"""

import contextlib
from collections.abc import Callable

from upmass.core.board import GPU_WINDOW
from upmass.core.errors import DiskError, OutageError, ServiceError, UpmassError
from upmass.core.times import utc
from upmass.operations.booking.capture_sources import require_after
from upmass.operations.booking.duplicates import remove_duplicates
from upmass.operations.booking.plan import Action, SatellitePlan
from upmass.operations.booking.plan_warnings import last_attempt_notes
from upmass.operations.booking.posting import UnlistedWindowError, poll, post_once, post_window
from upmass.operations.known_windows import lacks_command
from upmass.operations.ledger import LeaseLostError, UploadEntry, WindowEntry
from upmass.operations.runs import Run, Slot, SourceCapture
from upmass.operations.scheduling import attitude
from upmass.operations.slot_warnings import slot_of
from upmass.operations.uplink import FOLDER, NewUpload, list_uploads, listed_states
from upmass.operations.window_arguments import window_request
from upmass.operations.window_removal import (
    NotCancelledError,
    Removal,
    cancelled_windows,
    remove_run,
)
from upmass.tasking import Refused, Unauthorized, Window, WindowRequest

SLOTS_TRIED = 8
# How long to wait for a cancelled window's slot to become free, before booking its replacement.
_VACATING_SECONDS = 7


def _is_permanent(error: UpmassError, run: Run) -> bool:
    """Whether to drop the run. After an outage, a full disk or a lost reply, it is kept to be resumed."""
    return not isinstance(error, OutageError | DiskError) and not any(slot.in_doubt for slot in run.slots)


class Executor:
    def __init__(self, plan: SatellitePlan, step_done: Callable[[], None]) -> None:
        self.plan, self.snapshot, self.step_done = plan, plan.snapshot, step_done
        self.client, self.ledger, self.known = (
            plan.snapshot.session.client,
            plan.snapshot.ledger,
            plan.snapshot.known,
        )

    def give_up_last_attempt(self) -> list[Run]:
        """Cancel the leftover windows of the last attempt's abandoned runs, and return the runs to save."""
        unbooked = [run for run in self.plan.runs("cancel") if run.state == "planned"]
        if unbooked:
            self.known.refresh()
        for run in unbooked:
            self.known.reconcile(run)
        notes = list(last_attempt_notes(self.plan))
        for run in unbooked:
            if run.state == "planned" and not self.known.may_be_unlisted(run):
                notes += remove_run(self.known, run.run_id).warnings
                run.state = "dropped"
            self.step_done()
        # Show the notes now: the ledger is about to drop these runs, and the command may still fail.
        for note in notes:
            self.snapshot.session.progress.note(note)
        self.snapshot.notes += notes
        # Do not cancel a run that turns out to be fully booked. It would have been kept if the list had shown
        # it sooner.
        found = {run.run_id for run in unbooked if run.state == "booked"}
        self.plan.actions = [action for action in self.plan.actions if action.run.run_id not in found]
        return self.snapshot.given_up + unbooked

    def _frees_time(self, action: Action) -> bool:
        """Whether it cancels a run, or gives one of a campaign's runs shorter windows."""
        run = action.run
        old = self.snapshot.command.kind.is_planned_ahead and run.replaces and self.ledger.run(run.replaces)
        return action.kind == "cancel" or bool(action.kind == "replace" and old and run.seconds < old.seconds)

    @property
    def frees_time(self) -> bool:
        return any(map(self._frees_time, self.plan.actions))

    def upload_and_free_time(self) -> None:
        plan = self.plan
        charged_run = min(plan.new_runs or plan.runs("keep"), key=lambda run: run.start, default=None)
        for upload in self.snapshot.uploads.plan.new:
            self._upload(upload, charged_run)
            plan.sent_bytes += len(upload.data)
            self.step_done()
        if charged_run:
            self._count_uplink(charged_run)
        self._carry_out_all(list(filter(self._frees_time, plan.actions)))

    def book(self) -> None:
        self._carry_out_all([action for action in self.plan.actions if not self._frees_time(action)])

    def _carry_out_all(self, actions: list[Action]) -> None:
        refusals = []
        for action in actions:
            try:
                self._carry_out(action)
            except UpmassError as error:
                refusals.append(error)
                # One refused slot does not stop the others. But stop replacing after a failure, to avoid
                # cancelling more windows.
                stops = isinstance(error, OutageError | Unauthorized | DiskError) or action.cancels_first
                if stops and not isinstance(error, NotCancelledError | UnlistedWindowError):
                    break
        if refusals:
            self._drop_if_nothing_changed(refusals[-1])
            refusals[-1].message = " ".join(dict.fromkeys(error.message for error in refusals))
            raise refusals[-1]

    def _drop_if_nothing_changed(self, error: UpmassError) -> None:
        """Drop the plan's runs if none has a window or has displaced one, so that a retry plans afresh."""
        runs = self.plan.new_runs
        sources = {run.run_id for run in runs}
        swaps = any(a.cancels_first and a.run.input_from not in sources for a in self.plan.actions)
        if not swaps and all(run.has_no_window and _is_permanent(error, run) for run in runs):
            for run in runs:
                run.state = "dropped"

    def _count_uplink(self, run: Run) -> None:
        uploads = self.ledger.uploads(run.satellite_id)
        sent = sum(each.size for each in uploads if each.run_id == run.run_id and each.accepted)
        if sent and sent != run.uplink_bytes:
            run.uplink_bytes = sent
            # A planned run need not be saved here, because booking it saves it.
            if run.state != "planned":
                self.ledger.save_runs(run)

    def _carry_out(self, action: Action) -> None:
        run = action.run
        if action.kind == "cancel":
            if run.state == "booked":
                self._cancel(run.run_id)
                run.mark_cancelled(self.known.now)
                self.step_done()
            return
        source = next((other for other in self.plan.new_runs if other.run_id == run.input_from), None)
        if source and run.state == "planned":
            if source.state != "booked":
                return
            require_after(source, run)
        if run.state == "planned" and run.replaces and action.cancels_first:
            self._swap(run, run.replaces)
        elif run.state == "planned":
            # A campaign's window must not shift, as it might land on a day whose budget is spent.
            self._book(run, may_shift=not self.snapshot.command.kind.is_planned_ahead)
        self.snapshot.notes += remove_duplicates(self.known, run)
        if action.kind == "replace" and run.replaces and run.state == "booked" and not action.cancels_first:
            self._cancel(run.replaces)
        if action.kind != "keep":
            self.step_done()

    def _upload(self, upload: NewUpload, charged_run: Run | None) -> None:
        satellite_id, payload, name = self.snapshot.satellite_id, upload.payload, upload.name
        sent = UploadEntry(
            satellite_id=satellite_id,
            payload=payload,
            name=name,
            size=len(upload.data),
            gives=upload.provides,
            posted_at=self.snapshot.now,
            run_id=charged_run.run_id if charged_run else None,
        )
        in_doubt = any((s.payload, s.name) == (payload, name) for s in self.ledger.uploads(satellite_id))
        self.ledger.save_uploads(sent)
        post_once(
            self.client,
            lambda: self.client.upload(
                satellite_id, payload, FOLDER + name, upload.data, not upload.provides
            ),
            lambda: listed_states(list_uploads(self.client), satellite_id).get((payload, name)),
            in_doubt,
            # Always wait for a lagging list. Nothing else can show an upload, and a duplicate costs hours of
            # uplink.
            seems_done=lambda: True,
            after_waiting=self.ledger.acquire_lease,
        )
        sent.accepted = True
        self.ledger.save_uploads(sent)

    def _book(self, run: Run, may_shift: bool) -> None:
        if run.capture and any(map(self.known.is_being_cancelled, self.known.windows_of(run.run_id))):
            # An earlier attempt began to cancel the capture window, so finish that and book a new one.
            self._remove(run.run_id)
            run.capture.window_id = None
        try:
            for slot in run.slots:
                if not slot.window_id:
                    self._book_slot(run, slot, may_shift)
        except UpmassError as error:
            if _is_permanent(error, run):
                self._give_up(run)
            if run.capture and run.capture.window_id and not run.window.window_id:
                error.message += (
                    f" The capture window {run.capture.window_id} is booked with no GPU window after it:"
                    f" run the same command again, or `upmass cancel {run.run_id}`."
                )
            raise

    def _give_up(self, run: Run) -> None:
        if run.capture and run.capture.window_id:
            with contextlib.suppress(ServiceError):
                self._remove(run.run_id)
                self.snapshot.notes.append(
                    f"The capture window at {utc(run.start)} was cancelled, as no GPU window follows."
                )
                run.capture.window_id = None
        self.ledger.save_runs(run)

    def _book_slot(self, run: Run, slot: Slot, may_shift: bool) -> None:
        movable = may_shift and not (run.pinned and slot is run.slots[0])
        for attempt in range(SLOTS_TRIED):
            try:
                self._post(run, slot, self._window_request(run, slot))
                break
            except Refused as error:
                if not movable or attempt == SLOTS_TRIED - 1:
                    error.message += f" The window at {utc(slot.start)} is not booked."
                    other_time = "" if run.campaign else " or give another --start,"
                    error.hint = f"Try again,{other_time} unless the refusal names another cause."
                    raise
                placer = self.snapshot.placer()
                for each in self.plan.new_runs:
                    placer.hold(each)
                # The step doubles with each refusal, because whatever is in the way may be long.
                step = placer.shape(run, slot).length * 2**attempt
                soonest = self.snapshot.uploads.safe_start if slot is run.slots[0] else 0
                placer.place(run, slot, max(slot.start + step, soonest))

    def _window_request(self, run: Run, slot: Slot) -> WindowRequest:
        current = self.snapshot.release
        release = current if run.release == current.id else self.ledger.release(run.release)
        if release is None:
            raise ServiceError(
                f"This machine has no copy of the release of {run.run_id}.",
                "Do this on the machine that booked it, or set UPMASS_STORE on both.",
            )
        if (source := self.ledger.run(run.input_from or "")) and (capture := source.capture):
            run.source_capture = SourceCapture(start=capture.start, end=capture.end, target=source.target)
        return window_request(run, slot, release, attitude(run, slot, release))

    def _post(self, run: Run, slot: Slot, request: WindowRequest) -> None:
        """Book one window of a run, and record the intent before and the answer after."""
        was_in_doubt, slot.in_doubt, slot.window_id = slot.in_doubt, True, None
        self.ledger.save_runs(run)
        searched = False

        def find() -> Window | None:
            nonlocal searched
            searched = True
            return next(iter(self.known.windows_of(run.run_id, slot.type)), None)

        try:
            window = post_window(self.known, request, find, was_in_doubt, run.run_id)
        except Refused:
            slot.in_doubt = False
            self.ledger.save_runs(run)
            raise
        slot.window_id, slot.start, slot.in_doubt = window.id, window.start, False
        slot.booked_at, slot.matched_by_time = self.client.now(), self.known.is_matched_by_time(window)
        if slot is run.window:
            run.state, run.cancelled_at = "booked", None
        try:
            self.ledger.save_runs(run)
        except LeaseLostError:
            # A window that was matched only by its time may be a teammate's, and must not be cancelled.
            if not slot.matched_by_time:
                late = WindowEntry(window=window, run_id=run.run_id, booked_at=slot.booked_at)
                self.plan.late_windows.append(late)
            raise
        if searched:
            self.snapshot.notes += filter(None, [self.known.uncertainty(window)])
            # Read the list again, because a request that was thought lost may have created a duplicate by
            # now.
            self.known.refresh()

    def _remove(self, run_id: str) -> Removal:
        self.known.refresh()
        removal = remove_run(self.known, run_id)
        self.snapshot.notes += removal.warnings
        return removal

    def _cancel(self, run_id: str) -> Removal:
        removal = self._remove(run_id)
        # A run whose window is past is not marked cancelled: it may have run, and its result may yet come.
        if (old := self.ledger.run(run_id)) and (removal.windows or old.window.start > self.snapshot.now):
            old.mark_cancelled(self.known.now)
            self.ledger.save_runs(old)
        return removal

    def _swap(self, run: Run, old_id: str) -> None:
        """Cancel a run and book another in its slot. The service has no call that changes a window."""
        slot = f"The {slot_of(run, self.known)}"
        try:
            removal = self._cancel(old_id)
        except ServiceError as error:
            error.message += f" {slot} has {old_id} still, or is EMPTY; run the same command again."
            raise
        try:
            vacated = not run.has_no_window or self._await_vacancy(run)
            self._book(run, may_shift=False)
        except ServiceError as error:
            if run.state == "booked":
                raise
            if _is_permanent(error, run) and self._restore(old_id):
                error.message += f" {slot} has {old_id} again, on its old release."
                # The deployer saves this state only after telling the user. If it is killed before that, the
                # same command tries the run again.
                run.state = "dropped"
                raise
            sure = not (removal.pending or run.window.in_doubt)
            error.message += f" {slot} {'is now' if sure else 'may be'} EMPTY, as {old_id} was cancelled."
            if isinstance(error, Refused):
                when = "" if vacated else " after the next contact, until which the old window may hold it"
                error.hint = f"To fill it, run the same command again{when}."
            raise

    def _await_vacancy(self, run: Run) -> bool:
        def check() -> bool | None:
            self.known.availability.forget()
            return all(map(self.known.is_offered, run.slots)) or None

        return bool(poll(self.client, check, _VACATING_SECONDS))

    def _restore(self, run_id: str) -> bool:
        """Book a cancelled run's windows again, and return whether that worked."""
        windows = {window.type: window for window in cancelled_windows(self.known, run_id)}
        old = self.ledger.run(run_id)
        if not old or GPU_WINDOW not in windows:
            return False
        try:
            for slot in old.slots:
                window = windows.get(slot.type)
                if window is None or lacks_command(window):
                    request = self._window_request(old, slot)
                else:
                    fields = window.model_dump(include=set(WindowRequest.model_fields))
                    # The service's list may omit `downlink_budget`, so restore it from the release.
                    budget = self.snapshot.release.plan.downlink_budget
                    fields["parameters"].setdefault("downlink_budget", budget)
                    request = WindowRequest(**fields)
                self._post(old, slot, request)
        except ServiceError:
            if old.capture and old.capture.window_id:
                self.snapshot.notes.append(f"{run_id} may have a capture window left: see `upmass status`.")
        return old.state == "booked"
