"""Reviews many runs at once, from the tracker's listing of the bucket. `status` and `history` share it."""

from collections.abc import Callable
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import latest_account
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import Delivery, Gap, Report, review_files


def listed_reports(
    tracker: Tracker, runs: list[RunStatus], needs: Callable[[str], bool]
) -> dict[str, Report]:
    """By id, the report of each run that has a result. `needs` says, by name, which files to download."""
    reports: dict[str, Report] = {}
    for satellite_id in tracker.listed:
        if chosen := {run.run_id for run in runs if run.satellite_id == satellite_id and run.verdict}:
            reports |= _of_satellite(tracker, satellite_id, chosen, needs)
    return reports


def listed_gaps(tracker: Tracker, reports: dict[str, Report]) -> dict[str, list[Gap]]:
    """Each run's gaps. A file that is in the bucket is down, even if it was not downloaded."""
    names = [delivery.name for listed in tracker.listed.values() for delivery in listed]
    down = {*names, *map(ids.unstamped, names)}
    return {
        run_id: [gap for gap in report.gaps if gap.kind != "not_down" or gap.name not in down]
        for run_id, report in reports.items()
    }


def _of_satellite(
    tracker: Tracker, satellite_id: str, run_ids: set[str], needs: Callable[[str], bool]
) -> dict[str, Report]:
    def fetch(is_wanted: Callable[[Delivery], object]) -> list[Path]:
        assert tracker.downlink
        listed, folder = tracker.listed[satellite_id], outcomes.results_folder(tracker.settings, satellite_id)
        pulled = tracker.downlink.mirror(listed, folder, is_wanted, tracker.progress, skip_unreadable=True)
        for unread in pulled.unread:
            tracker.progress.note(unread.message)
        return pulled.files

    own = fetch(lambda each: ids.run_of(each.name) in run_ids and (each.result_of or needs(each.name)))
    reports = {
        run_id: report
        for run_id, files in outcomes.by_run(own).items()
        if (report := _review(tracker, files, run_id))
    }
    holding = [report for report in reports.values() if report.held]
    results = fetch(lambda each: each.result_of) if holding else []
    if results and (account := latest_account(tracker.ledger, satellite_id, results)):
        for report in holding:
            report.check_held(account)
    return reports


def _review(tracker: Tracker, files: list[Path], run_id: str) -> Report | None:
    try:
        return review_files(files, run_id)
    except (InputError, NoResultError) as error:
        tracker.progress.note(error.message)
        return None
