"""The simulated clock. Advancing it plays every contact and window on the way, in order."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.twin.bucket import SimulatedBucket
from upmass.twin.faults import Faults, PowerCut
from upmass.twin.history import TwinHistory, WindowRecord
from upmass.twin.payload import WindowRunner
from upmass.twin.quirks import Quirks
from upmass.twin.satellite import SimulatedSatellite

MAX_SECONDS = 10 * 365 * 86400
FIRST_NORAD_ID = 99901


class Simulation:
    def __init__(
        self,
        names: Sequence[str],
        start: float,
        folder: Path,
        board: WindowRunner,
        bucket: SimulatedBucket,
        inbox: list[Path],
        keeps_files: bool,
    ) -> None:
        self.start = self.now = start
        self.board = board
        self.history = TwinHistory()
        self.faults = Faults()
        self.quirks = Quirks()
        # Guards the calendars and queues. It is never held while a payload runs, so the API keeps answering.
        self.lock = threading.RLock()
        self.satellites = {
            name: SimulatedSatellite(
                name,
                str(FIRST_NORAD_ID + index),
                start + 3600 + index % 12 * 600,
                folder / name,
                self.history,
                self.faults,
                self.quirks,
            )
            for index, name in enumerate(names)
        }
        self._folder = folder
        self._bucket = bucket
        self._inbox = inbox
        self._keeps_files = keeps_files
        self._advancing = threading.Lock()

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds <= MAX_SECONDS:
            raise InputError(
                f"The twin's clock cannot move by {seconds:g} s.", "It moves forward, by ten years at most."
            )
        self._play(seconds, lambda: False)

    def advance_until_idle(self) -> None:
        self._play(MAX_SECONDS, self._is_idle)

    def _play(self, seconds: float, done: Callable[[], bool]) -> None:
        with self._advancing, disk_errors(self._folder):
            until = self.now + seconds
            while not done() and self._play_next(until):
                pass

    def _is_idle(self) -> bool:
        with self.lock:
            return all(satellite.is_idle(self.now) for satellite in self.satellites.values())

    def _play_next(self, until: float) -> bool:
        with self.lock:
            time, play = min(self._events(), key=lambda event: event[0])
            self.now = max(self.now, min(time, until))
        if time <= until:
            play()
        return time <= until

    def _events(self) -> Iterator[tuple[float, Callable[[], None]]]:
        for satellite in self.satellites.values():
            yield satellite.next_contact, partial(self._contact, satellite)
            for window in satellite.calendar.windows:
                if window.outcome == "ahead":
                    yield window.power_on, partial(self._power_on, satellite, window)
                elif window.outcome == "starting":
                    yield window.start, partial(self._run, satellite, window)

    def _contact(self, satellite: SimulatedSatellite) -> None:
        with self.lock:
            files = satellite.contact()
        for file, data in files:
            file.keys.append(self._bucket.deliver(self.quirks.keys, satellite.id, file.name, data, self.now))

    def _power_on(self, satellite: SimulatedSatellite, window: WindowRecord) -> None:
        with self.lock:
            if window.outcome == "ahead":  # unless it was cancelled this very moment
                if self._keeps_files and window.payload:
                    self.board.events += satellite.disk(window.payload).back_up_inbox_and_outbox()
                satellite.power_on(window, self._inbox)

    def _run(self, satellite: SimulatedSatellite, window: WindowRecord) -> None:
        if window.payload and window.parameters.get("user_command"):
            # Check first, so that the history does not show a window as run when it could not be.
            self.board.require_sandbox()
        window.outcome = "ran"
        if not window.payload:
            return
        disk = satellite.disk(window.payload)
        try:
            if command := window.parameters.get("user_command"):
                self.board.run(
                    disk.root,
                    window.payload,
                    [command["executable"], *command["executable_arguments"]],
                    window.duration,
                    window.fault.seconds if isinstance(window.fault, PowerCut) else None,
                )
        finally:
            with self.lock:
                satellite.power_off(window, disk)
