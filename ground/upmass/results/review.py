"""The entry to reviewing: works out whether a path holds a run or a plain log, and reviews it as such."""

import re
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError
from upmass.results.files import REFERENCES, RunFiles, files_in, reading
from upmass.results.log_review import is_runner_log, review_log
from upmass.results.logs.scan import Scan
from upmass.results.logs.section import Section
from upmass.results.report import Report
from upmass.results.result import best_result, load_result
from upmass.results.run_review import review_run

_WAIT_HINT = "Files come down at the contacts after the window, up to 5 hours later. Pull again then."


def review_path(path: Path | str, run_id: str | None = None) -> Report:
    """Review a folder that holds a run's files at any depth, a result file, or any log.

    Args:
        path: The folder or file.
        run_id: The run to review, if the folder holds several.

    Returns:
        The report, whatever its verdict.

    Raises:
        InputError: The path cannot be read, or it holds several runs or logs.
        NoResultError: Neither the run's result nor its log is there yet.
    """
    path = Path(path)
    with reading(path):
        path.stat()
        return _review_folder(path, run_id) if path.is_dir() else _review_file(path, run_id)


def _review_file(path: Path, run_id: str | None) -> Report:
    named = ids.run_of(path.name)
    if named and path.name == named + REFERENCES:
        return _review_files(RunFiles(files_in(path), named))
    if ids.unstamped(path.name).endswith(".json"):
        result = load_result(path, run_id or named)
        return review_run(result, RunFiles(files_in(path), result.run_id))
    if named and ids.unstamped(path.name) in (named + ids.LOG, named + ids.CAPTURE_LOG):
        files = RunFiles(files_in(path), named)
        if files.copies(ids.RESULT) or path.name.endswith(ids.CAPTURE_LOG):
            return _review_files(files)
    return review_log(path)


def _review_folder(folder: Path, run_id: str | None) -> Report:
    files = files_in(folder)
    if run_id:
        return _review_files(RunFiles(files, run_id))
    if runs := sorted({run for file in files if (run := _run_id_of(file))}):
        if len(runs) > 1:
            raise InputError(
                f"{folder} holds {len(runs)} runs: {_listing(runs)}.",
                "Choose one with `--run`, or name its result file.",
            )
        return _review_files(RunFiles(files, runs[0]))
    plain = [file for file in files if not re.match(rf"{ids.RUN_ID.pattern}_", ids.unstamped(file.name))]
    logs = [file for file in plain if ids.unstamped(file.name).endswith(".log")]
    logs = logs or [file for file in plain if file.suffix in (".txt", ".out")]
    if len(logs) > 1:
        listed = _listing([str(log.relative_to(folder)) for log in logs])
        raise InputError(f"{folder} holds {len(logs)} logs: {listed}.", "Name one of them.")
    if not logs:
        raise NoResultError(f"{folder} holds no result and no log.", _WAIT_HINT)
    return review_log(logs[0])


def _run_id_of(file: Path) -> str | None:
    """Return the id of the run whose result or log this file is, if any.

    A log's content is checked too, because a name such as `build-20300317.log` looks like a run's.
    """
    run_id = ids.run_of(file.name)
    suffix = ids.unstamped(file.name).removeprefix(run_id) if run_id else None
    ours = suffix in (ids.RESULT, ids.CAPTURE_LOG) or (suffix == ids.LOG and is_runner_log(file))
    return run_id if ours else None


def review_files(files: list[Path], run_id: str) -> Report:
    """Review a run from a list of its files, which spares a search of their folder."""
    return _review_files(RunFiles(sorted(files, key=lambda file: file.name), run_id))


def _review_files(files: RunFiles) -> Report:
    if result := best_result(files):
        return review_run(result, files)
    if log := files.largest(ids.LOG):
        report = review_log(log, from_runner=True)
        report.run_id, report.files = files.run_id, files.check([])
        return report
    if capture := files.largest(ids.CAPTURE_LOG):
        ending = "".join(line.text for line in Scan(capture, [Section(searched=False)]).tail[-1:])
        status = re.search(r"exit status (-?\d+)$", ending)
        how = f"ended with exit status {status[1]}" if status else "was cut off"
        raise NoResultError(
            f"The capture of {files.run_id} {how}. The GPU window's result is still to come.", _WAIT_HINT
        )
    if files:
        raise NoResultError(f"Files of {files.run_id} are down, but not its result or its log.", _WAIT_HINT)
    raise NoResultError(f"Nothing has come down for {files.run_id} yet.", _WAIT_HINT)


def _listing(items: list[str], limit: int = 20) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
