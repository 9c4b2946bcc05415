"""Reads what has come down before a deploy is planned, so that a damaged or lost upload is sent again."""

from datetime import UTC, datetime

from upmass.core.errors import UpmassError
from upmass.core.times import DAY
from upmass.operations.ledger import Ledger
from upmass.operations.session import Session
from upmass.operations.tracking.outcomes import record_files, results_folder
from upmass.operations.tracking.stages import OVERDUE_SECONDS
from upmass.results import Downlink
from upmass.tasking import CONTACT_SECONDS

# How far back to search the bucket when the ledger has no result at all.
_HORIZON_SECONDS = 90 * DAY


class ResultCheck:
    def __init__(self, session: Session, ledger: Ledger) -> None:
        self._session, self._ledger = session, ledger
        self._downlink: Downlink | None = None

    def read(self, satellite_id: str, now: float) -> list[str]:
        """Record the satellite's new results, and return warnings. An unreadable bucket is only a warning."""
        if not self._session.settings.downlink:
            return []
        try:
            problems = self._read(satellite_id, now)
        except UpmassError as error:
            problems = [error.message]
        if problems:
            unread = "Not all of the latest results could be read, so a lost upload may go unnoticed."
            return [f"{unread} {problems[0]}"]
        return self._missing_results_warning(satellite_id, now)

    def _missing_results_warning(self, satellite_id: str, now: float) -> list[str]:
        """Warn early of missing results. A lost loader is resent only once a run is three days overdue."""
        ledger = self._ledger
        last_result_at = max((outcome.ran_at for outcome in ledger.outcomes(satellite_id)), default=0)
        silent = [
            run
            for run in ledger.runs(satellite_id)
            if run.state == "booked"
            and last_result_at < run.start < now - CONTACT_SECONDS
            and "overdue" not in run.seen
            if not ledger.outcome(run.run_id)
        ]
        if len(silent) < 2:
            return []
        how = "apply with --resend" if silent[-1].campaign else "deploy with --resend --replace"
        return [
            f"The last {len(silent)} runs on {satellite_id} have sent no result, though it is due."
            f" If the board has lost its files, {how}."
        ]

    def _read(self, satellite_id: str, now: float) -> list[str]:
        ledger, settings = self._ledger, self._session.settings
        self._downlink = self._downlink or Downlink(settings)
        answered = {outcome.run_id: outcome.ran_at for outcome in ledger.outcomes(satellite_id)}
        begun = [run for run in ledger.runs(satellite_id) if run.start <= now and run.run_id not in answered]
        awaited = [run for run in begun if run.state == "booked" and "overdue" not in run.seen]
        latest = max(answered.values(), default=now - _HORIZON_SECONDS)
        since = max(0, min([latest, *(run.start for run in awaited)]) - OVERDUE_SECONDS)
        pulled = self._downlink.pull(
            satellite_id,
            results_folder(settings, satellite_id),
            datetime.fromtimestamp(since, UTC),
            results_only=True,
            runs=[run.run_id for run in begun if run.start >= since],
            skip_unreadable=True,
        )
        failed = record_files(ledger, satellite_id, pulled.files)
        problems = {each.run_id: each.message for each in pulled.unread}
        problems |= {run_id: error.message for run_id, error in failed.items()}
        for run in awaited:
            is_silent = run.run_id not in problems and not ledger.outcome(run.run_id)
            if is_silent and now >= run.window.end + OVERDUE_SECONDS:
                ledger.note_stage(run.run_id, "overdue", now)
        return list(problems.values())
