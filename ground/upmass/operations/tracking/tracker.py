"""Brings the ledger up to date from the service's lists and the bucket, and says where each run stands."""

import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from pydantic import BaseModel

from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.reconcile import captures_without_gpu_window, complete_record, reconcile_with_service
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.stages import RunStatus, ServiceView, describe
from upmass.operations.uplink import Inventory, note_arrivals
from upmass.operations.window_arguments import runs_in
from upmass.results import Downlink
from upmass.tasking import Upload


class Status(BaseModel):
    """Where runs stand.

    Attributes:
        now: The service's time when it was asked, in Unix seconds.
        runs: The runs, soonest first.
    """

    now: int
    runs: list[RunStatus]


class Tracker:
    """Works with whichever it has of a token and a bucket."""

    def __init__(self, session: Session, ledger: Ledger) -> None:
        self.settings, self.ledger = session.settings, ledger
        self.client = session.client if self.settings.token else None
        self.downlink = Downlink(self.settings) if self.settings.downlink else None
        self.taskable: set[str] | None = None

    def look(self, typed_run: str | None) -> Status:
        """Bring the ledger up to date, for one run or for all, and say where each stands."""
        ledger = self.ledger
        try:
            known = ledger.find_run(typed_run) if typed_run else None
        except UnknownRunError:
            known = None
        uploads = self.client.uploads() if self.client else []
        now = self.client.now() if self.client else time.time()
        note_arrivals(ledger, uploads, now)
        satellites = {known.satellite_id} if known else self._satellites()
        only = known.run_id if known else None
        with ThreadPoolExecutor(16) as pool:
            found = pool.map(lambda name: self._satellite(name, only, uploads, now), satellites)
            runs = sorted(
                (run for runs in found for run in runs), key=lambda run: (run.start, run.satellite_id)
            )
        if typed_run:
            run_id = ledger.find_run(typed_run).run_id
            runs = [run for run in runs if run.run_id == run_id]
        return Status(now=int(now), runs=runs)

    def _satellites(self) -> set[str]:
        if self.client:
            self.taskable = {satellite.id for satellite in self.client.satellites()}
            return self.taskable | {run.satellite_id for run in self.ledger.runs()}
        return {
            *(self.downlink.satellites() if self.downlink else []),
            *(r.satellite_id for r in self.ledger.runs()),
        }

    def _satellite(
        self, satellite_id: str, only: str | None, uploads: list[Upload], now: float
    ) -> list[RunStatus]:
        ledger = self.ledger
        askable = self.client and (self.taskable is None or satellite_id in self.taskable)
        windows = self.client.windows(satellite_id) if self.client and askable else None
        listed = [*runs_in(windows or []), *captures_without_gpu_window(windows or [])]
        if new := [run for run in listed if not complete_record(ledger, run.run_id)]:
            ledger.save_runs(*new)
        if self.downlink:
            folder = self.settings.cache / "results" / quote(satellite_id, safe="")
            pulled = self.downlink.pull(satellite_id, folder, run_id=only, results_only=True)
            outcomes.record_files(ledger, satellite_id, pulled.downloaded + pulled.already_had)
        view = (
            None if windows is None else ServiceView(windows, Inventory(ledger, satellite_id, uploads, None))
        )
        found = []
        for run in ledger.runs(satellite_id):
            reconcile_with_service(run, windows or [], now)
            shown = run.state != "dropped" or any(other.run_id == run.run_id for other in listed)
            if run.run_id == only or (only is None and shown):
                status = describe(run, ledger.outcome(run.run_id), view, now, self.downlink is not None)
                if status.stage not in run.seen:
                    ledger.note_stage(run.run_id, status.stage, now)
                found.append(status)
        return found
