"""Simulates a satellite apart from its payloads: contacts, uploads, and the work around each window."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upmass.core.board import GPU_PAYLOAD
from upmass.core.disk import FULL
from upmass.tasking import UPLINK_BYTES_PER_DAY
from upmass.twin.calendar import SimulatedCalendar
from upmass.twin.disk import PayloadDisk
from upmass.twin.faults import (
    Damaged,
    Failed,
    Faults,
    HeldBack,
    Late,
    LostOnBoard,
    NeverDelivered,
    Reordered,
    Repeated,
    Skipped,
)
from upmass.twin.history import FileRecord, TwinHistory, UploadRecord, WindowRecord
from upmass.twin.quirks import Quirks

PAYLOADS = (GPU_PAYLOAD, "SDR", "IPI")
WINDOW_TYPES = (*(f"PAYLOAD_{name}" for name in PAYLOADS), "LEASE_ADCS", "LEASE_ISL")
# Spire promises at most 6 h between contacts, and at most 5 h from a window's end to the next contact.
CONTACT_INTERVAL = 4 * 3600
BYTES_PER_CONTACT = UPLINK_BYTES_PER_DAY * CONTACT_INTERVAL // 86400


class SimulatedSatellite:
    def __init__(
        self,
        id: str,
        norad_id: str,
        first_contact: float,
        folder: Path,
        history: TwinHistory,
        faults: Faults,
        quirks: Quirks,
    ) -> None:
        self.id = id
        self.norad_id = norad_id
        self.next_contact = first_contact
        self.calendar = SimulatedCalendar(quirks)
        self.uploads: list[UploadRecord] = []
        self._folder = folder
        self._history = history
        self._faults = faults
        self._disks: dict[str, PayloadDisk] = {}
        self._downlink: list[tuple[float, FileRecord, bytes]] = []  # each with its earliest time

    def disk(self, payload: str) -> PayloadDisk:
        if payload not in self._disks:
            self._disks[payload] = PayloadDisk(self._folder / payload)
        return self._disks[payload]

    def is_idle(self, now: float) -> bool:
        windows = self.calendar.windows
        return not (
            self._downlink
            or self._uplink_queue()
            or any(window.outcome in ("ahead", "starting") for window in windows)
            or self.calendar.awaits_contact(now)
            or self.calendar.upcoming(now)
        )

    def contact(self) -> list[tuple[FileRecord, bytes]]:
        """Sync the calendar and use the uplink. Returns the files that come down."""
        now = self.next_contact
        self.next_contact += CONTACT_INTERVAL
        for window in self.calendar.windows:
            if window.is_being_cancelled:
                window.cancel_synced_at = now
            if window.outcome == "ahead" and window.cancelled_at is not None:
                window.outcome = "cancelled"
            elif window.outcome == "ahead" and window.synced_at is None:
                window.synced_at = now
        self._uplink(now)

        due = [(file, data) for earliest, file, data in self._downlink if earliest <= now]
        self._downlink = [entry for entry in self._downlink if entry[0] > now]
        for file, data in due:
            if file.delivered_at is None:
                file.delivered_at = now
                if isinstance(file.fault, Repeated):
                    self._downlink.append((now, file, data))
        return due

    def power_on(self, window: WindowRecord, inbox: list[Path]) -> None:
        """Prepare a payload in the padding before its window. Later uploads miss that window."""
        if window.synced_at is None:
            window.outcome = "unsynced"
            return
        window.outcome = "starting"
        if not window.payload:
            return
        window.fault = self._faults.for_window(window)
        if isinstance(window.fault, Skipped):
            window.outcome = "skipped"
            return
        disk = self.disk(window.payload)
        for source in inbox:
            with self._recording_failure(window, f"fill /inbox from {source}"):
                disk.fill_inbox(source)
        self._place_uploads(window, disk)
        for copy in window.parameters.get("copy_from") or []:
            with self._recording_failure(window, f"copy {copy['src_path']} from {copy['src_payload']}"):
                if self._is_running(copy["src_payload"], window.power_on):
                    raise BlockingIOError(11, "that payload's own window has not ended")
                disk.copy_in(copy["dst_path"], *self.disk(copy["src_payload"]).read(copy["src_path"]))

    def power_off(self, window: WindowRecord, disk: PayloadDisk) -> None:
        """Queue the outbox for the first contact after the window's end."""
        files, others = disk.read_outbox()
        disk.empty_inbox_and_outbox()
        for name, data in files.items():
            file = FileRecord(window, name, len(data))
            file.fault = self._faults.for_file(file)
            delay = file.fault.seconds if isinstance(file.fault, Late) else 0
            self._history.files.append(file)
            self._downlink.append((window.end + delay, file, data))
        for name in others:
            self._history.notes.append(
                f"Window {window.id}: /outbox/{name} is not a regular file, and was lost."
            )

    def _uplink_queue(self) -> list[UploadRecord]:
        waiting = (
            u
            for u in self.uploads
            if u.uploaded_at is None and u.failed_as is None and not isinstance(u.fault, NeverDelivered)
        )
        return sorted(waiting, key=lambda upload: isinstance(upload.fault, Reordered))

    def _uplink(self, now: float) -> None:
        for upload in self._uplink_queue():
            if isinstance(upload.fault, Failed):
                upload.failed_as = upload.fault.status
        budget = BYTES_PER_CONTACT
        for upload in self._uplink_queue():
            if isinstance(upload.fault, HeldBack) and now < upload.posted_at + upload.fault.seconds:
                continue
            sent = min(budget, len(upload.data) - upload.sent_bytes)
            upload.sent_bytes += sent
            budget -= sent
            if upload.sent_bytes < len(upload.data):
                return
            upload.uploaded_at = now

    def _place_uploads(self, window: WindowRecord, disk: PayloadDisk) -> None:
        held = (u for u in self.uploads if u.uploaded_at is not None and u.placed_at is None)
        for upload in sorted(held, key=lambda u: (u.uploaded_at, isinstance(u.fault, Reordered))):
            if upload.payload != window.payload or isinstance(upload.fault, LostOnBoard):
                continue
            upload.placed_at = window.power_on
            data = upload.fault.apply(upload.data) if isinstance(upload.fault, Damaged) else upload.data
            with self._recording_failure(window, f"write the upload {upload.destination_path}"):
                disk.write(upload.destination_path, data, upload.executable)

    def _is_running(self, payload: str, now: float) -> bool:
        # The twin runs a whole window at its start time, but its files must stay hidden until its end time.
        windows = self.calendar.windows
        return any(w.payload == payload and w.outcome == "ran" and w.end > now for w in windows)

    @contextmanager
    def _recording_failure(self, window: WindowRecord, work: str) -> Iterator[None]:
        """Record an OSError in the history and carry on, as a real satellite starts the window regardless."""
        try:
            yield
        except OSError as error:
            if error.errno in FULL:  # a full disk is this machine's failure, not the satellite's
                raise
            self._history.notes.append(f"Window {window.id}: could not {work}: {error.strerror or error}.")
