"""Reads and validates the result file (format 1) that the on-board runner writes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    ValidationError,
    WrapValidator,
)

from upmass.core import ids
from upmass.results.cells import Cell, Label
from upmass.results.disk import (
    CAPTURES_FOLDER,
    HELD_FOLDER,
    DiskAccount,
    FileOnBoard,
    FolderAccount,
    HeldOutput,
    ListedDisk,
    ListedHeld,
    on_board,
)
from upmass.results.estimates import EstimatePart
from upmass.results.files import ListedFile, RunFiles, check_size, files_in, reading
from upmass.results.losses import Loss
from upmass.results.old_results import upgrade
from upmass.results.report import Cause, Figure, ModelRun, Step, Table, Verdict

FORMAT: Final = 1
MAX_RESULT_BYTES = 20_000_000

Seconds = Annotated[int, Field(ge=0, lt=2**33)]

_DAMAGED_HINT = "Delete the local copy and pull it again. If that changes nothing, read the run's log."


def _records(value: Any) -> list[Any]:
    """Drop malformed figures or tables, so that they do not invalidate the whole result."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _mapping(value: Any) -> dict[str, Any] | None:
    return value if isinstance(value, dict) else None


def _or_none(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Drop a malformed field that does not affect the verdict."""
    try:
        return validate(value)
    except ValidationError:
        return None


class ResultStep(Step):
    timeout: float | None = None
    unmet_need: str | None = None  # the path under its `needs` that was not there
    log: tuple[int, int | None] | None = None  # its part of the log, in bytes
    check_log: bool = False  # whether a failure that it printed fails it


class UploadState(BaseModel):
    """The state of the uploaded files on board, as the loader found it."""

    present: list[str] = []
    damaged: list[str] = []
    missing: list[str] = []
    lacking: list[str] = []


class Result(BaseModel):
    """A run's result file.

    A file that is damaged or contradicts itself gets the verdict `unknown`, with the reason in `problem` and
    in `causes`.
    """

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    format: Literal[1]
    run_id: str
    verdict: Verdict
    release: str | None = None
    started: float | None = None
    window_seconds: float | None = None
    rehearsal: bool = False
    steps: list[ResultStep] = []
    causes: list[Cause] = []
    job: str | None = None
    seconds: float | None = None
    parameters: dict[str, Cell] = {}
    engine: Cell = None
    device: Annotated[dict[str, Cell] | None, BeforeValidator(_mapping)] = None
    unsupported: list[Label] = []
    models: Annotated[list[ModelRun], BeforeValidator(_records)] = []
    figures: Annotated[list[Figure], BeforeValidator(_records)] = []
    tables: Annotated[list[Table], BeforeValidator(_records)] = []
    plots: Annotated[list[dict[str, Any]], BeforeValidator(_records)] = []
    files: list[ListedFile] = []
    notes: list[Label] = []
    store: UploadState | None = None
    input: dict[str, Cell] | None = None
    target: Annotated[tuple[float, float] | None, WrapValidator(_or_none)] = None
    place: Label = ""  # percent-encoded, as in the window's tags
    campaign: Label = ""
    peak: Annotated[Seconds | None, WrapValidator(_or_none)] = None
    capture: Annotated[tuple[Seconds, Seconds] | None, WrapValidator(_or_none)] = None
    disk: Annotated[ListedDisk | None, WrapValidator(_or_none)] = None
    listed_held: list[OnErrorOmit[ListedHeld]] = Field(default=[], alias="held")
    losses: list[OnErrorOmit[Loss]] = []
    dropped: list[OnErrorOmit[tuple[str, int]]] = []
    dropped_captures: list[OnErrorOmit[tuple[str, int]]] = []
    estimates: list[OnErrorOmit[EstimatePart]] = []
    emulator_notes: list[Label] = []
    partly_checked: list[Label] = []
    compiler: Label | None = None
    cuda: list[Label] = []  # what /usr/local/cuda held, in a rehearsal

    problem: str | None = Field(default=None, exclude=True)
    path: Path | None = Field(default=None, exclude=True)

    @property
    def held(self) -> list[HeldOutput]:
        return [each.of_run(self.run_id) for each in self.listed_held]

    @property
    def account(self) -> DiskAccount | None:
        """The disk as this run left it, if the result shows that."""
        if self.disk:
            return DiskAccount(
                run_id=self.run_id,
                free_bytes=self.disk.free_bytes,
                held=self.disk.held.under(HELD_FOLDER),
                captures=self.disk.captures.under(CAPTURES_FOLDER),
                dropped=on_board(HELD_FOLDER, self.dropped),
                dropped_captures=on_board(CAPTURES_FOLDER, self.dropped_captures),
            )
        # The runner of 0.1.0 did not list the disk. It deleted earlier held files, so only its own remain.
        files = [FileOnBoard(**vars(file)) for file in self.held if file.path.startswith(HELD_FOLDER)]
        held = FolderAccount(count=len(files), bytes=sum(file.bytes for file in files), files=files)
        return DiskAccount(run_id=self.run_id, held=held) if files else None


def read_result(path: Path | str, run_id: str) -> Result | None:
    """Read the run's result from the file or folder `path`. Return None if it has not arrived."""
    path = Path(path)
    with reading(path):
        named = path.is_file() and ids.unstamped(path.name) == run_id + ids.RESULT
        return load_result(path, run_id) if named else best_result(RunFiles(files_in(path), run_id))


def result_among(files: list[Path], run_id: str) -> Result | None:
    """Read the run's result from a list of files, which spares a search of their folder."""
    with reading(files[0] if files else Path()):
        return best_result(RunFiles(sorted(files, key=lambda file: file.name), run_id))


def best_result(files: RunFiles) -> Result | None:
    """Choose among the copies of a result that was delivered more than once.

    In order of preference: a valid copy, a finished one, one from the later window, the one with the most
    steps done, and the one delivered last.
    """
    copies = [load_result(path, files.run_id) for path in reversed(files.copies(ids.RESULT))]
    best = max(copies, key=_rank, default=None)
    if best and (others := sorted({copy.verdict for copy in copies} - {best.verdict, "incomplete"})):
        best.notes.append(f"The result came down more than once. Another copy reads as {', '.join(others)}.")
    return best


def _rank(result: Result) -> tuple[bool, bool, float, int]:
    progress = sum({"not_run": 0, "interrupted": 1}.get(step.status, 2) for step in result.steps)
    return result.problem is None, result.verdict != "incomplete", result.started or 0, progress


def load_result(path: Path, run_id: str | None = None) -> Result:
    check_size(path, MAX_RESULT_BYTES, "result")
    result = _parse(path.read_bytes(), run_id or ids.run_of(path.name) or "")
    result.path = path
    if not result.problem and (found := _contradiction(result, run_id)):
        _mark_untrusted(result, f"The result contradicts itself: {found}.", _DAMAGED_HINT)
    return result


def _parse(data: bytes, run_id: str) -> Result:
    hint = _DAMAGED_HINT
    try:
        document = json.loads(data, parse_int=_integer)
        # A job's text may hold half a surrogate pair, which no output could encode.
        document = json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
        version = document.get("format") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT:
            problem = f"The result has format {version}, and this upmass reads format {FORMAT}."
            hint = "Upgrade upmass, then review the run again."
        else:
            if isinstance(document, dict):
                upgrade(document)
            return Result.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"The result is damaged: {'.'.join(map(str, first['loc'])) or 'document'}: {first['msg']}."
    except (ValueError, RecursionError) as error:
        problem = f"The result is damaged: it is not whole JSON ({error})."
    return _mark_untrusted(Result(format=FORMAT, run_id=run_id, verdict="unknown"), problem, hint)


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 100 else digits  # Python refuses to convert very long ones


def _mark_untrusted(result: Result, problem: str, hint: str) -> Result:
    result.verdict, result.problem = "unknown", problem
    result.causes.insert(0, Cause(kind="bad_result", message=problem, hint=hint))
    return result


def _contradiction(result: Result, run_id: str | None) -> str | None:
    if run_id and result.run_id != run_id:
        return f"its name says run {run_id}, and its content says {result.run_id}"
    if result.verdict != "pass":
        return None
    for step in result.steps:
        if step.status not in ("pass", "skipped"):
            return f"it says pass, but step {step.name} has status {step.status}"
        if step.status == "pass" and step.exit_code:
            return f"it says pass, but step {step.name} exited with {step.exit_code}"
    if lost := [loss.name for loss in result.losses if loss.fails]:
        return f"it says pass, but the output {lost[0]} failed it"
    if not any(step.status == "pass" for step in result.steps):
        return "it says pass, but no step passed"
    return "it says pass, but a kernel could not be run" if result.unsupported else None
