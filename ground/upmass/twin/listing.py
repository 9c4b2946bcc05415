"""The service's lists of windows and uploads, which `Quirks` can delay, cut short or omit fields from."""

import time
from typing import Any

from upmass.tasking import Upload, Window
from upmass.twin.history import WindowRecord
from upmass.twin.satellite import SimulatedSatellite
from upmass.twin.simulation import Simulation


class Listing:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._changed: dict[tuple[str, str], tuple[float, float]] = {}  # by the twin's clock and the real one

    def changed(self, change: str, id: str) -> None:
        """Note when a record was `added` or `cancelled`. The lists show that after `Quirks.list_lag`."""
        self._changed[change, id] = (self._simulation.now, time.monotonic())

    def windows(self, satellite: SimulatedSatellite) -> list[dict[str, Any]] | None:
        now = self._simulation.now
        shown = (w for w in satellite.calendar.windows if w.end > now and self._shows("added", w.id))
        entries = [self._window(window) for window in sorted(shown, key=lambda window: window.start)]
        return self._truncate([entry for entry in entries if entry])

    def uploads(self) -> list[dict[str, Any]] | None:
        shown = (upload for upload in self._simulation.history.uploads if self._shows("added", upload.id))
        entries = [{key: getattr(upload, key) for key in Upload.model_fields} for upload in shown]
        for entry in entries:
            if entry["status"] == "PENDING":
                entry["status"] = self._simulation.quirks.pending_status
        return self._truncate(entries)

    def or_null(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
        return None if not entries and self._simulation.quirks.null_when_empty else entries

    def _window(self, window: WindowRecord) -> dict[str, Any] | None:
        quirks = self._simulation.quirks
        # Spire's example listing omits the downlink budget, so a client must not rely on it.
        unlisted: dict[str, Any] = {"parameters": quirks.omit_parameters or {"downlink_budget"}}
        entry = Window.model_validate(window, from_attributes=True).model_dump(exclude=unlisted)
        if window.cancelled_at is None or not self._shows("cancelled", window.id):
            return entry
        if quirks.keeps_cancelled and window.is_being_cancelled:
            return entry | {"state": quirks.cancelled_state or window.state}
        return None

    def _shows(self, change: str, id: str) -> bool:
        quirks = self._simulation.quirks
        simulated, real = self._changed[change, id]
        age = self._simulation.now - simulated + (time.monotonic() - real if quirks.real_time else 0)
        return age >= quirks.list_lag

    def _truncate(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
        return self.or_null(entries[: self._simulation.quirks.list_limit])
