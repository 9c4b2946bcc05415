"""Joins the parts that `upmass fetch` brought down, and verifies each file against its hash on board."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from upmass.core import ids
from upmass.core.disk import disk_error, drafting
from upmass.core.own_outputs import FETCHED_FOLDER, FETCHED_PART
from upmass.core.progress import SILENT, Progress
from upmass.core.user_files import set_aside
from upmass.results.files import UNUSABLE_NAME, files_in, leaves_folder, sha256_of


@dataclass(frozen=True)
class UnjoinedFile:
    """A fetched file that a pull could not put together.

    Attributes:
        path: Its path on board, or the name of a list of parts that could not be read.
        reason: Why, and what to do about it, as the rest of a sentence that starts with the path.
        damaged: True if waiting will not help.
    """

    path: str
    reason: str
    damaged: bool = False

    def __str__(self) -> str:
        return f"Not joined: {self.path} {self.reason}"


class _Piece(BaseModel):
    path: str
    bytes: NonNegativeInt
    sha256: str
    offset: NonNegativeInt
    length: NonNegativeInt


class _Index(BaseModel):
    format: Literal[1]
    part: PositiveInt
    parts: PositiveInt
    pieces: list[_Piece]
    paths: list[str] = []
    """The files of all the parts, as they were in this part's window."""


@dataclass(frozen=True)
class _Source:
    """Where one piece lies on this machine. `blob` is None until it has come down whole."""

    piece: _Piece
    index: _Index
    blob: Path | None
    position: int


def is_part(file: Path) -> bool:
    return ids.unstamped(file.name).endswith((f"{FETCHED_PART}.json", f"{FETCHED_PART}.bin"))


def join_fetched(out: Path, progress: Progress = SILENT) -> tuple[list[Path], list[UnjoinedFile], list[Path]]:
    """Write each file whose parts are all in `out` under `out/fetched`, with its path on board.

    Returns:
        The joined files, those that could not be joined, and the new names of the files that were in the way.
    """
    sources, unjoined = _read_indexes([file for file in files_in(out) if is_part(file)])
    joined, kept = [], []

    def make_way(target: Path, versions: Container[str]) -> None:
        # A file that matches a fetched version can be joined again from its parts, so it may be overwritten.
        # Any other is renamed.
        if target.is_symlink() or (target.is_file() and sha256_of(target) not in versions):
            kept.append(set_aside(target, "differed from the file that was fetched", progress))

    for path, versions in sources.items():
        relative = path.removeprefix("/")
        target = out / FETCHED_FOLDER / relative
        if leaves_folder(relative) or not target.resolve().is_relative_to(out.resolve()):
            unjoined.append(UnjoinedFile(path, "is not a plain path inside the folder.", damaged=True))
            continue
        # The file may have changed on board between windows. Use the latest version that is complete.
        problems = []
        for each in reversed(versions.values()):
            try:
                problem = _join(each, target, len(versions) > 1, partial(make_way, target, versions))
            except OSError as error:
                if error.errno not in UNUSABLE_NAME:
                    raise disk_error(target, error) from error
                problem = UnjoinedFile(
                    path, f"cannot be written as {target}: {error.strerror}.", damaged=True
                )
            if not problem:
                joined.append(target)
                break
            problems.append(problem)
        unjoined += problems[:1]
    return joined, unjoined, kept


def _read_indexes(files: list[Path]) -> tuple[dict[str, dict[str, list[_Source]]], list[UnjoinedFile]]:
    """The pieces by path and then by the whole file's hash, in order of delivery."""
    blobs = defaultdict(list)
    for file in files:
        blobs[ids.unstamped(file.name)].append(file)
    sources: dict[str, dict[str, list[_Source]]] = defaultdict(dict)
    unreadable = []
    matched: dict[str, None] = {}
    for file in (file for file in files if ids.unstamped(file.name).endswith(".json")):
        try:
            index = _Index.model_validate_json(file.read_bytes())
        except ValidationError:
            reason = "is damaged, or from a newer upmass. Run `upmass fetch` with --again, or upgrade upmass."
            unreadable.append(UnjoinedFile(file.name, reason, damaged=True))
            continue
        matched |= dict.fromkeys(index.paths)
        size = sum(piece.length for piece in index.pieces)
        copies = blobs[ids.unstamped(file.name).removesuffix("json") + "bin"]
        blob = next((copy for copy in reversed(copies) if copy.stat().st_size == size), None)
        position = 0
        for piece in index.pieces:
            earlier = sources[piece.path].pop(piece.sha256, [])
            sources[piece.path][piece.sha256] = [*earlier, _Source(piece, index, blob, position)]
            position += piece.length
    reason = (
        "is in no part that is down. Pull again later. If all the parts are down, the files on board changed"
        " between their windows: fetch this one by its name."
    )
    return sources, unreadable + [UnjoinedFile(path, reason) for path in matched if path not in sources]


def _join(
    sources: list[_Source], target: Path, changed: bool, make_way: Callable[[], None]
) -> UnjoinedFile | None:
    whole = sources[-1].piece
    if target.is_file() and target.stat().st_size == whole.bytes and sha256_of(target) == whole.sha256:
        return None
    # If two pieces have the same offset, use the later: it may have been fetched to replace a damaged one.
    here = sorted((each for each in reversed(sources) if each.blob), key=lambda each: each.piece.offset)
    chosen, reached = [], 0
    for source in here:
        if source.piece.offset <= reached < source.piece.offset + source.piece.length:
            chosen.append((source, reached - source.piece.offset))
            reached = source.piece.offset + source.piece.length
    if reached < whole.bytes:
        parts = ", ".join(map(str, sorted({each.index.part for each in here}))) or "none"
        why = "It changed on board between two windows. " if changed else ""
        return UnjoinedFile(
            whole.path,
            f"is not all down (of {sources[-1].index.parts} parts, here: {parts}). {why}Pull again later, or"
            " run the same `upmass fetch` to book what is not booked.",
        )
    with drafting(target) as draft:
        with draft.open("xb") as file:
            digest = _write(chosen, file)
        if digest != whole.sha256:
            reason = "does not match its hash on board, so a part is damaged. Fetch it with --again."
            return UnjoinedFile(whole.path, reason, damaged=True)
        make_way()
        draft.replace(target)
    return None


def _write(chosen: list[tuple[_Source, int]], file: BinaryIO) -> str:
    """Write each piece, less the bytes that overlap the one before, and return the file's hash."""
    digest = hashlib.sha256()
    for source, skipped in chosen:
        assert source.blob
        with source.blob.open("rb") as blob:
            blob.seek(source.position + skipped)
            for left in range(source.piece.length - skipped, 0, -(1 << 20)):
                block = blob.read(min(left, 1 << 20))
                digest.update(block)
                file.write(block)
    return digest.hexdigest()
