"""Lists the files on a board from its latest result, and plans the windows that download them."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError
from upmass.core.times import utc
from upmass.operations.ledger import Ledger
from upmass.operations.request import MAX_COUNT, MAX_PARAMETER_BYTES
from upmass.operations.satellites import find_satellite
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import latest_account
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.operations.window_arguments import encode_parameters
from upmass.results import HELD_FOLDER, DiskAccount, Downlink, FileOnBoard, files_in, result_among

_FILES_HINT = "`upmass files SAT_ID` lists the held files and the captures."


class FilesOnBoard(DiskAccount):
    """The latest account of a board's disk.

    Attributes:
        satellite_id: The satellite.
        time: The start of the window that gave the account, in Unix seconds.
        run_id, free_bytes, held, captures, dropped, dropped_captures: As in `DiskAccount`.
    """

    satellite_id: str
    time: int


@dataclass(frozen=True)
class FetchPlan:
    satellite_id: str
    windows: list[dict[str, str]]
    """The parameters of each run of the bundled job."""
    notes: list[str]


def files_on_board(session: Session, satellite: str) -> FilesOnBoard:
    Downlink(session.settings)  # raises if no bucket is set, since the list comes from results
    with session.ledger() as ledger:
        tracker = Tracker(session, ledger)
        client, tracker.client = tracker.client, None
        try:
            satellite_id = tracker.satellite_named(satellite)
        except InputError:
            if not client:
                raise
            satellite_id = find_satellite(client, satellite).id  # nothing has come from it yet
        tracker.refresh(None, satellite_id)
        for run_id, problem in tracker.unreadable.items():
            session.progress.note(
                f"This may be out of date: {run_id}'s result is unreadable. {problem.message}"
            )
        account = _account(session, ledger, satellite_id)
        outcome = account and ledger.outcome(account.run_id)
    if not (account and outcome):
        raise NoResultError(
            f"No result from {satellite_id} has listed the files on its disk yet.",
            "Every run's result lists them. `upmass status` says when the next is expected.",
        )
    return FilesOnBoard(**vars(account), satellite_id=satellite_id, time=int(outcome.ran_at))


def _account(session: Session, ledger: Ledger, satellite_id: str) -> DiskAccount | None:
    return latest_account(
        ledger, satellite_id, files_in(outcomes.results_folder(session.settings, satellite_id))
    )


def plan_fetch(session: Session, satellite: str, typed: Sequence[str], cap: int, again: bool) -> FetchPlan:
    """Plan a window for each part that this same fetch has not yet brought down; with `again`, for all."""
    with session.ledger() as ledger:
        tracker = Tracker(session, ledger)
        satellite_id = tracker.satellite_named(satellite)
        status = tracker.refresh(None, satellite_id)
        runs = status.runs
        account = _account(session, ledger, satellite_id)
        # A run that has sent no result yet may have created files that the latest disk report does not show.
        unreported = {run.run_id for run in runs if not run.verdict and run.stage != "cancelled"}
        paths = sorted({path for each in typed for path in _resolve(each, account, unreported)})
        shared = {"paths": "\n".join(paths), "cap": str(cap)}
        if not paths or len(encode_parameters({**shared, "part": str(MAX_COUNT)})) > MAX_PARAMETER_BYTES:
            raise InputError(
                f"A fetch takes paths of 1 to about {MAX_PARAMETER_BYTES - 200} characters in all.",
                "Name their folder, or a pattern such as '/persist/upmass/held/*.png'.",
            )
        earlier = [
            (run, int(record.parameters["part"]))
            for run in runs
            if run.job == "fetch" and (record := ledger.run(run.run_id))
            if shared.items() <= record.parameters.items() and record.parameters.get("part", "").isdecimal()
        ]
    sizes = [_sizes(path, account) for path in paths]
    total = sum({file.path: file.bytes for files in sizes for file in files or []}.values())
    is_exact = None not in sizes
    reported, flown = _parts_so_far(session, satellite_id, earlier)
    parts = reported if reported and not is_exact else max(1, -(-total // cap))
    if parts > MAX_COUNT:
        raise InputError(f"That would take {parts:,} windows, and the limit is {MAX_COUNT}.", "Raise --cap.")
    wanted = [part for part in range(1, parts + 1) if again or part not in flown]
    notes = []
    if not (is_exact or reported):
        notes.append(
            f"No result gives the size of all these files. If they exceed {parts * cap:,} bytes, run the same"
            " command again once the result is down: it books the other parts."
        )
    if len(wanted) < parts:
        notes.append(
            f"Parts that have flown already: {parts - len(wanted)} of {parts}. One that sends no result is"
            " booked again by this command once it is overdue. --again books all anew."
        )
    if wanted:
        own = {run.run_id for run, _ in earlier}
        ahead = [run for run in runs if run.start > status.now and run.run_id in unreported - own]
        notes += _notes_on_others(ahead, paths)
    return FetchPlan(satellite_id, [{**shared, "part": str(part)} for part in wanted], notes)


def _notes_on_others(ahead: list[RunStatus], paths: list[str]) -> Iterator[str]:
    if fetches := [run.run_id for run in ahead if run.job == "fetch"]:
        yield f"Another fetch is booked too, and is left as it is: {', '.join(fetches)}."
    holders = [run for run in ahead if run.job != "fetch"]
    if holders and any(f"{path}/".startswith(HELD_FOLDER) for path in paths):
        yield (
            f"Other runs are booked, the next at {utc(holders[0].start)}. One that flies before the last part"
            " may drop the oldest held files of its own job, to stay within its held_quota."
        )


def _parts_so_far(
    session: Session, satellite_id: str, earlier: list[tuple[RunStatus, int]]
) -> tuple[int, set[int]]:
    """Return the number of parts that the board last reported, and which parts of this fetch have run."""
    copies = outcomes.by_run(files_in(outcomes.results_folder(session.settings, satellite_id)), ids.RESULT)
    parts = 0
    down: set[int] = set()
    for run, part in earlier:
        result = result_among(copies.get(run.run_id, []), run.run_id)
        counts = [figure.value for figure in result.figures if figure.name == "parts"] if result else []
        if result and result.verdict != "incomplete" and counts and isinstance(counts[0], int):
            parts = counts[0]
            down.add(part)
            if down >= set(range(1, min(parts, MAX_COUNT + 1) + 1)):
                down = set()  # that fetch is done, so the same command starts another
    return parts, down | {part for run, part in earlier if run.stage == "window passed"}


def _listed(account: DiskAccount | None) -> list[FileOnBoard]:
    return [*account.held.files, *(account.captures.files if account.captures else [])] if account else []


def _resolve(typed: str, account: DiskAccount | None, unreported: set[str]) -> list[str]:
    """The paths on board that a path, a pattern, or a held file's or a capture's bare name stands for."""
    typed = typed.strip()
    # File names in Persian and Indic scripts may contain zero-width joiners, which Python does not count as
    # printable.
    if not typed.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise InputError("A path to fetch has a control character.", _FILES_HINT)
    if not typed.startswith("/"):
        if named := [f.path for f in _listed(account) if fnmatchcase(posixpath.basename(f.path), typed)]:
            # Keep the pattern rather than expanding it, so that repeating the command is recognised as the
            # same fetch after more files are held.
            return [HELD_FOLDER + typed if path.startswith(HELD_FOLDER) else path for path in named]
        if (
            account
            and ids.run_of(typed) not in (None, *unreported)
            and account.has(HELD_FOLDER + typed) is False
        ):
            raise InputError(f"{typed} is not on board, by the result of {account.run_id}.", _FILES_HINT)
        raise InputError(
            "One of the paths is not absolute, and no held file or capture has that name.",
            f"Write it as on board, such as /persist/out.bin. {_FILES_HINT}",
        )
    path = "/" + posixpath.normpath(typed).lstrip("/")
    if f"{path}/".startswith(("/outbox/", "/inbox/")):
        raise InputError(f"{path} is emptied after each window, so there is nothing to fetch.", _FILES_HINT)
    owner = ids.run_of(posixpath.basename(path))
    if (
        account
        and owner
        and owner not in unreported
        and not set("*?[") & set(path)
        and account.has(path) is False
    ):
        raise InputError(f"{path} is not on board, by the result of {account.run_id}.", _FILES_HINT)
    return [path]


def _sizes(path: str, account: DiskAccount | None) -> list[FileOnBoard] | None:
    """The listed files that a path or pattern matches, or None if it may also match unlisted ones."""
    listed = _listed(account)
    if exact := [file for file in listed if file.path == path]:
        return exact
    in_held = f"{path}/".startswith(HELD_FOLDER) and account and account.held.count == len(account.held.files)
    matched = [file for file in listed if fnmatchcase(file.path, path) or file.path.startswith(f"{path}/")]
    return matched if in_held and matched else None
