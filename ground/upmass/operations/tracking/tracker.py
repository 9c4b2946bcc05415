"""Brings the ledger up to date from the service's lists and the bucket, and gives each run's status."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from upmass.core import ids
from upmass.core.errors import InputError, OutageError, ServiceError, UpmassError
from upmass.core.progress import SILENT
from upmass.operations.known_windows import KnownWindows, assume_booked_if_begun
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.names import short_name
from upmass.operations.run_lookup import look_up
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.reports import place_name_of
from upmass.operations.tracking.selection import full_names
from upmass.operations.tracking.stages import RunStatus, ServiceState, describe
from upmass.operations.uplink import Inventory, list_uploads, note_arrivals
from upmass.results import Delivery, Downlink, is_log
from upmass.tasking import Upload


class Status(BaseModel):
    """The status of runs.

    Attributes:
        now: The service's time when it was asked, in Unix seconds.
        runs: The runs, soonest first.
    """

    now: int
    runs: list[RunStatus]


class Tracker:
    """Follows runs through the Tasking API and the bucket, or through only one if the other is not set."""

    def __init__(self, session: Session, ledger: Ledger) -> None:
        self.settings, self.progress, self.ledger = session.settings, session.progress, ledger
        self._clock = session.clock
        self.client = session.client if self.settings.token else None
        self.downlink = Downlink(self.settings) if self.settings.downlink else None
        self.taskable: set[str] | None = None
        self.unreadable: dict[str, UpmassError] = {}
        """By run, why its result could not be read at the last refresh. An `OutageError` may be temporary."""
        self.listed: dict[str, list[Delivery]] = {}
        """By satellite, what the last refresh found in the bucket: its whole folder, or one run's files."""

    def refresh(self, typed_run: str | None, satellite_id: str | None = None) -> Status:
        """Bring the ledger up to date, for one run, one satellite or all, and give each run's status."""
        ledger, self.unreadable = self.ledger, {}
        known = None if typed_run is None else self._find(typed_run)
        uploads = list_uploads(self.client) if self.client else []
        now = self.client.now() if self.client else self._clock.time()
        note_arrivals(ledger, uploads, now)
        satellites = {known.satellite_id} if known else {satellite_id} if satellite_id else self._satellites()
        only = known.run_id if known else None
        with ThreadPoolExecutor(16) as pool:
            found = pool.map(lambda name: self._satellite(name, only, uploads, now), satellites)
            runs = sorted(
                (run for runs in found for run in runs), key=lambda run: (run.start, run.satellite_id)
            )
        unknown_runs = self.unreadable.keys() - {run.run_id for run in runs}
        for run_id in sorted(unknown_runs):
            if typed_run is None:
                self.progress.note(str(self.unreadable[run_id]))
            elif typed_run.strip().lower() in (run_id, run_id[-8:]):
                raise self.unreadable[run_id]
        if typed_run is not None:
            run_id = ledger.find_run(typed_run).run_id
            runs = [run for run in runs if run.run_id == run_id]
        names = full_names(name for run in runs for name in (run.place, run.campaign))
        for run in runs:
            run.place, run.campaign = (name and names[short_name(name)] for name in (run.place, run.campaign))
        return Status(now=int(now), runs=runs)

    def list_later_days(self, run_id: str, with_latest: bool) -> None:
        """After a refresh of one run, add its late files to `listed`, and perhaps the latest results."""
        run = self.ledger.run(run_id)
        assert run and self.downlink
        finder, days = self.downlink.finder, outcomes.days_of(run, self.ledger.outcome(run_id))
        found = finder.of_run(run.satellite_id, run_id, days, False, SILENT)
        found += finder.latest(run.satellite_id, {run_id}) if with_latest else []
        self._record(run.satellite_id, None, list(dict.fromkeys(found)))

    def _find(self, typed: str) -> Run | None:
        """Find a run by its id. Asking the service first may avoid a search of the whole bucket."""
        with suppress(UnknownRunError):
            return self.ledger.find_run(typed)
        with suppress(UnknownRunError):
            return look_up(self.client, self.ledger, typed)[0] if self.client else None
        return None

    def satellite_named(self, typed: str) -> str:
        """The id of a satellite that the service, the bucket or the ledger knows, in its own spelling."""
        known = sorted(self._satellites())
        for name in known:
            if name.casefold() == typed.strip().casefold():
                return name
        # The error does not quote the input, which may be a token that was pasted in the wrong place.
        raise InputError("No such satellite is known.", f"There are: {', '.join(known) or 'none'}.")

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
        # Once a run's result is down, the service has nothing to add.
        askable = askable and not (only and ledger.outcome(only))
        known = KnownWindows(self.client, ledger, satellite_id) if self.client and askable else None
        if known:
            known.save_changes(now)
        self._read_results(satellite_id, only, now)
        service = ServiceState(known, Inventory(ledger, satellite_id, uploads, None, now)) if known else None
        found = []
        for run in filter(None, [ledger.run(only)]) if only else ledger.runs(satellite_id):
            run = known.reconcile(run) if known else assume_booked_if_begun(run, now)
            shown = run.state != "dropped" or (known and known.windows_of(run.run_id))
            if run.run_id == only or (only is None and shown):
                outcome = ledger.outcome(run.run_id)
                status = describe(run, outcome, service, now, self.downlink is not None)
                status.place = place_name_of(ledger, run)
                if problem := self.unreadable.get(run.run_id):
                    status.warnings = [*status.warnings, f"{problem.message} {problem.hint}"]
                    if not outcome:
                        # Do not call it overdue, which would also make the next deploy resend the loader.
                        status.stage, status.next_at = "window passed", None
                        status.next = "its result is down, and could not be read"
                if status.stage not in run.seen:
                    ledger.note_stage(run.run_id, status.stage, now)
                found.append(status)
        return found

    def _read_results(self, satellite_id: str, only: str | None, now: float) -> None:
        if not self.downlink:
            return
        finder = self.downlink.finder
        if run := only and self.ledger.run(only):
            days = outcomes.days_of(run, self.ledger.outcome(run.run_id))
            self._record(satellite_id, only, finder.of_run(satellite_id, run.run_id, days, True, SILENT))
            if (outcome := self.ledger.outcome(run.run_id)) and outcome.awaits_log:
                # The log may have come down days after the result.
                self._record(satellite_id, only, finder.of_run(satellite_id, run.run_id, days, False, SILENT))
        else:
            # Without a token, `now` is this machine's time, which may differ from a twin's simulated time, so
            # treat every run as begun.
            begun = {r.run_id for r in self.ledger.runs(satellite_id) if r.start <= now or not self.client}
            listed = list(finder.of_satellite(satellite_id, None, begun, SILENT, quiet=False))
            self._record(satellite_id, only, listed)

    def _record(self, satellite_id: str, only: str | None, deliveries: list[Delivery]) -> None:
        """Record the results. Logs are fetched only for the runs whose verdicts depend on them."""
        self.listed[satellite_id] = deliveries
        results = self._fetch(
            satellite_id, deliveries, lambda each: each.result_of and only in (None, each.result_of)
        )
        self.unreadable.update(outcomes.record_files(self.ledger, satellite_id, results))
        unsettled = {
            run_id: copies
            for run_id, copies in outcomes.by_run(results).items()
            if (outcome := self.ledger.outcome(run_id)) and not outcome.settled
        }
        if logs := self._fetch(
            satellite_id, deliveries, lambda each: ids.run_of(each.name) in unsettled and is_log(each.name)
        ):
            files = [*chain.from_iterable(unsettled.values()), *logs]
            self.unreadable.update(outcomes.record_files(self.ledger, satellite_id, files))

    def _fetch(
        self, satellite_id: str, deliveries: list[Delivery], is_wanted: Callable[[Delivery], object]
    ) -> list[Path]:
        assert self.downlink
        folder = outcomes.results_folder(self.settings, satellite_id)
        pulled = self.downlink.mirror(deliveries, folder, is_wanted, skip_unreadable=True)
        for each in pulled.unread:
            if each.run_id:
                kind = OutageError if each.transient else ServiceError
                self.unreadable[each.run_id] = kind(each.message, each.hint)
        return pulled.files
