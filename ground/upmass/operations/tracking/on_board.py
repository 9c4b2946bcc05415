"""Reads what is on a board's disk from its latest result, so that no report relies on an older one."""

from contextlib import suppress
from itertools import groupby
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.operations.ledger import Ledger
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.results import DiskAccount, Downlink, Report, Result, files_in, result_among


def latest_account(ledger: Ledger, satellite_id: str, files: list[Path]) -> DiskAccount | None:
    """Return the latest report of the board's disk among these files.

    Runs are ordered by the service's clock. The board's clock may be wrong, so it only breaks ties.
    """
    copies = outcomes.by_run(files, ids.RESULT)
    ran = [each for each in ledger.outcomes(satellite_id) if each.run_id in copies and not each.warnings]
    for _, together in groupby(sorted(ran, key=lambda each: -each.ran_at), key=lambda each: each.ran_at):
        results = [result for each in together if (result := read_if_valid(copies[each.run_id], each.run_id))]
        if results := [result for result in results if result.account]:
            return max(results, key=lambda result: result.disk.time if result.disk else 0).account
    return None


def update_held_outputs(
    session: Session, ledger: Ledger, report: Report, beside: Path, ask_bucket: bool
) -> None:
    """Mark the held outputs that later results show to be gone.

    Results are read from the cache and from the folder `beside`, and with `ask_bucket` from the bucket too.
    """
    if not report.held:
        return
    files = files_in(beside)
    if satellite_id := report.satellite_id:
        folder = outcomes.results_folder(session.settings, satellite_id)
        if ask_bucket and session.settings.downlink:
            downlink = Downlink(session.settings)
            latest = downlink.finder.latest(satellite_id, {run.run_id for run in ledger.runs(satellite_id)})
            pulled = downlink.mirror(latest, folder, lambda each: each.result_of, skip_unreadable=True)
            outcomes.record_files(ledger, satellite_id, pulled.files)
        files += files_in(folder) if folder.is_dir() else []
        account = latest_account(ledger, satellite_id, files)
        if account:
            report.check_held(account)
        if account and all(account.has(output.path) is not None for output in report.held):
            return
    # A held file's name is unique, so any result that reports dropping it is proof, whenever it ran.
    paths = {output.path for output in report.held}
    for run_id, copies in outcomes.by_run(files, ids.RESULT).items():
        account = result.account if (result := read_if_valid(copies, run_id)) else None
        if account and paths & {file.path for file in account.dropped}:
            report.check_held(account)


def read_if_valid(copies: list[Path], run_id: str) -> Result | None:
    # Ignore another run's unreadable result here. That run's own review reports it.
    with suppress(InputError):
        return result_among(copies, run_id)
    return None
