"""Compares a job's output with the reference that it should match."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from upmass.core.checkout import git_may_convert, with_lf
from upmass.core.errors import InputError
from upmass.core.spreadsheets import CsvTable, decimal_marks, meanings, read_table, readings
from upmass.core.text import clipped
from upmass.results.scales import ColumnScales, array_scales, column_axes

# `sm_53`, `12ab` and `1.2.3` are words, not numbers. Only a decimal fraction may have a unit attached.
TOKEN = re.compile(
    r"""(?P<number>[-+]?(?:
        (?:\d+\.\d+|\.\d+)(?:e[-+]?\d+)?(?!\.?\d)
        | (?:\d+(?:\.?e[-+]?\d+)?|nan|inf|infinity)(?!\w|\.\d)
    )) | \w+(?:\.\w+)* | \S""",
    re.VERBOSE | re.IGNORECASE,
)
UNREADABLE = (OSError, ValueError, EOFError, SyntaxError, RecursionError, csv.Error)
UNDECODED = re.compile("[\udc80-\udcff]")

Number = int | float
_Indices = tuple[tuple[int, int], ...]  # for each list around a JSON value, its index and the list's length


def compare(output: Path, reference: Path, tolerance: float, is_binary: bool = False) -> str | None:
    """Return None if the files match, else a sentence on where and by how much they differ.

    The reference's suffix decides how both are read. A number may differ by `tolerance` times its scale in
    the reference, which `scales.py` defines. NaN matches only NaN. A text that is compared by bytes may have
    either line ending, since git changes those, unless `is_binary` says that git leaves the reference alone.

    Raises:
        InputError: The reference cannot be read.
    """
    kind, read, difference = _format(reference.suffix.lower())
    try:
        wanted = read(reference)
    except UNREADABLE as error:
        raise InputError(
            f"Cannot read the reference {reference} as {kind}: {_reason(error)}.",
            "Replace it with a good output of the job.",
        ) from None
    try:
        found = read(output)
    except UNREADABLE as error:
        return f"The output cannot be read as {kind}: {_reason(error)}."
    if (
        kind == "a file"
        and not is_binary
        and all(git_may_convert(reference.name, each) for each in (found, wanted))
    ):
        found, wanted = with_lf(found), with_lf(wanted)
    said = difference(found, wanted, tolerance)
    if said and kind in ("CSV", "text") and UNDECODED.search(_read_text(reference)):
        return f"{said} The reference is not UTF-8: save it as that."
    return said


def _format(suffix: str) -> tuple[str, Callable[[Path], Any], Callable[[Any, Any, float], str | None]]:
    match suffix:
        case ".npy":
            return "an array", _read_array, _array_difference
        case (
            ".png" | ".pgm" | ".ppm" | ".pbm" | ".pnm" | ".bmp" | ".gif" | ".jpg" | ".jpeg" | ".tif" | ".tiff"
        ):
            return "an image", _read_frames, _image_difference
        case ".json" | ".geojson":
            return "JSON", _read_json, _numbers_last(_json_difference)
        case ".csv":
            return "CSV", _read_table, _numbers_last(_table_difference)
        case ".txt" | ".log" | ".out" | ".md" | ".tsv" | ".jsonl":
            return "text", _read_text, _numbers_last(_text_difference)
    return "a file", Path.read_bytes, _byte_difference


def _reason(error: BaseException) -> str:
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")


def _read_array(path: Path) -> NDArray[Any]:
    # Memory-mapped, so that a damaged header with a huge shape allocates nothing.
    return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def _read_frames(path: Path) -> list[Image.Image]:
    try:
        with Image.open(path) as image:
            return [frame.copy() for frame in ImageSequence.Iterator(image)]
    except Image.DecompressionBombError as error:
        raise ValueError(error) from None


def _read_text(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return unicodedata.normalize("NFC", text).rstrip("\n")


def _read_json(path: Path) -> Any:
    return json.loads(_read_text(path), parse_int=_number)


def _read_table(path: Path) -> CsvTable:
    return read_table(_read_text(path))


def _number(text: str) -> Number:
    # Integers are kept exact, unless they are so long that their difference would overflow a float.
    return int(text) if text.lstrip("+-").isdecimal() and len(text) < 300 else float(text)


def _shown(value: object) -> str:
    return "nothing" if value is None else clipped(repr(value), 60)


def _mismatch(place: str, found: object, wanted: object) -> str:
    return f"At {place} the output has {_shown(found)} where the reference has {_shown(wanted)}."


def _by_how_much(gap: float, allowed: float) -> str:
    return f": off by {gap:.3g}, with {allowed:.3g} allowed." if math.isfinite(gap) else "."


class _Numbers:
    """Collects pairs of numbers, to compare at the end: a tolerance depends on the whole column's scale."""

    def __init__(self) -> None:
        self._columns = ColumnScales()
        self._unequal: list[tuple[str, Number, Number, Sequence[Hashable]]] = []

    def add(self, place: str, found: Number, wanted: Number, columns: Sequence[Hashable]) -> None:
        self._columns.add(wanted, columns)
        if found != wanted and not (math.isnan(found) and math.isnan(wanted)):
            self._unequal.append((place, found, wanted, columns))

    def difference(self, tolerance: float) -> str | None:
        for place, found, wanted, columns in self._unequal:
            gap, allowed = abs(found - wanted), tolerance * self._columns.scale(wanted, columns)
            if not (math.isfinite(gap) and gap <= allowed):
                return _mismatch(place, found, wanted)[:-1] + _by_how_much(gap, allowed)
        return None


def _numbers_last(
    other_difference: Callable[[Any, Any, _Numbers], str | None],
) -> Callable[[Any, Any, float], str | None]:
    """Wrap a comparison so that it checks structure and text first, and the collected numbers last."""

    def difference(found: Any, wanted: Any, tolerance: float) -> str | None:
        numbers = _Numbers()
        return other_difference(found, wanted, numbers) or numbers.difference(tolerance)

    return difference


def _first(differences: Iterator[str | None]) -> str | None:
    return next(filter(None, differences), None)


def _array_difference(
    found: NDArray[Any], wanted: NDArray[Any], tolerance: float, place: Callable[[list[int]], str] = str
) -> str | None:
    if found.shape != wanted.shape:
        return f"The output has the shape {found.shape} where the reference has {wanted.shape}."
    kinds = {found.dtype.kind, wanted.dtype.kind}
    if not kinds <= set("biufc"):
        same = found.dtype == wanted.dtype and np.array_equal(found, wanted)
        return None if same else f"The output's {found.dtype} values are not the reference's {wanted.dtype}."
    unequal = np.flatnonzero((found != wanted) & ~(np.isnan(found) & np.isnan(wanted)))
    if not unequal.size:
        return None
    wide = np.complex128 if "c" in kinds else np.float64
    a, b = found.flat[unequal].astype(wide), wanted.flat[unequal].astype(wide)
    with np.errstate(all="ignore"):
        # Whole numbers that differ are at least 1 apart, even where a float64 cannot tell them apart.
        gaps = np.maximum(np.abs(a - b), 1 if kinds <= set("biu") else 0)
        scales = array_scales(wanted).flat[unequal]
        errors = np.where(np.isfinite(gaps), gaps / scales, np.inf)
        wrong = np.count_nonzero(~np.isfinite(gaps) | (gaps > tolerance * scales))
    if not wrong:
        return None
    worst = errors.argmax()
    index = np.unravel_index(unequal[worst], found.shape)
    return (
        f"{wrong:,} of {found.size:,} values {'differs' if wrong == 1 else 'differ'}, most at "
        f"{place([int(i) for i in index])}, where the output has {found[index]!s} and the reference "
        f"{wanted[index]!s}{_by_how_much(gaps[worst], tolerance * scales[worst])}"
    )


def _image_difference(found: list[Image.Image], wanted: list[Image.Image], tolerance: float) -> str | None:
    if len(found) != len(wanted):
        return f"The output has {len(found)} frames where the reference has {len(wanted)}."
    return _first(_frame_difference(a, b, tolerance) for a, b in zip(found, wanted, strict=True))


def _frame_difference(found: Image.Image, wanted: Image.Image, tolerance: float) -> str | None:
    if found.size != wanted.size:
        return "The output is {} x {} pixels where the reference is {} x {}.".format(
            *found.size, *wanted.size
        )
    modes = {found.mode, wanted.mode}
    # One picture may be saved as grey, with a palette or in colour. Converting would clip 16-bit ones.
    if (len(modes) > 1 or modes & {"P", "1"}) and not any(mode[0] in "IF" for mode in modes):
        found, wanted = found.convert("RGBA"), wanted.convert("RGBA")
    return _array_difference(
        np.asarray(found), np.asarray(wanted), tolerance, lambda index: f"x = {index[1]}, y = {index[0]}"
    )


def _json_difference(
    found: Any, wanted: Any, numbers: _Numbers, path: str = "", names: int = 0, indices: _Indices = ()
) -> str | None:
    """Nested lists are taken as an array. `names` hashes the keys and strings that tell columns apart."""
    place = path or "the top level"
    if isinstance(found, dict) and isinstance(wanted, dict):
        if unshared := found.keys() ^ wanted.keys():
            key = min(unshared)
            has, lacks = ("output", "reference") if key in found else ("reference", "output")
            return f"At {place} the {has} has the key {_shown(key)}, which the {lacks} lacks."
        names = hash((names, *(each for each in wanted.values() if isinstance(each, str))))
        return _first(
            _json_difference(found[k], wanted[k], numbers, f"{path}[{k!r}]", hash((names, k)), indices)
            for k in wanted
        )
    if isinstance(found, list) and isinstance(wanted, list):
        if len(found) != len(wanted):
            return f"At {place} the output has a list of {len(found)} where the reference has {len(wanted)}."
        names = hash((names, *(each for each in wanted if isinstance(each, str))))
        return _first(
            _json_difference(a, wanted[i], numbers, f"{path}[{i}]", names, (*indices, (i, len(wanted))))
            for i, a in enumerate(found)
        )
    if {type(found), type(wanted)} <= {int, float}:
        axes = column_axes([length for _, length in indices])
        numbers.add(place, found, wanted, [(names, indices[:axis], indices[axis + 1 :]) for axis in axes])
        return None
    return None if type(found) is type(wanted) and found == wanted else _mismatch(place, found, wanted)


def _table_difference(found: CsvTable, wanted: CsvTable, numbers: _Numbers) -> str | None:
    if found.width == 1:
        wanted = wanted.as_one_column()
    rows = list(zip(found.rows.items(), wanted.rows.items(), strict=False))
    cells = (pair for (_, ours), (_, theirs) in rows for pair in zip(ours, theirs, strict=False))
    # Trying each decimal mark on every number is slow, and is not needed if both files are plain CSV.
    is_formatted = not (found.is_plain and wanted.is_plain)
    formatted = {(a, b) for a, b in cells if is_formatted and _are_numbers(a, b, found.separator)}
    our_marks, their_marks = decimal_marks(a for a, _ in formatted), decimal_marks(b for _, b in formatted)
    for (row, ours), (their_row, theirs) in rows:
        aside = "" if row == their_row else f" (row {their_row} of the reference)"
        # A spreadsheet pads a short row with empty cells.
        shared = min(len(ours), len(theirs))
        if "".join(ours[shared:] + theirs[shared:]).strip():
            counts = f"{len(ours)} columns where the reference{aside} has {len(theirs)}"
            return f"Row {row} of the output has {counts}."
        words = _words(" ".join(theirs))
        for column, (a, b) in enumerate(zip(ours, theirs, strict=False), 1):
            place = f"row {row}, column {column}{aside}"
            if (a, b) in formatted:
                a, *other_a = meanings(a, our_marks, found.separator)
                b, *other_b = meanings(b, their_marks, wanted.separator)
                if other_a or other_b:
                    return _ambiguous_number(
                        place, *(("output", a, *other_a) if other_a else ("reference", b, *other_b))
                    )
            elif a.lower() == b.lower() and a.lower() in ("true", "false"):  # a spreadsheet writes TRUE
                continue
            if difference := _line_difference(place, a, b, numbers, (words, column)):
                return difference
    return _length_difference("rows", len(found.rows), len(wanted.rows))


def _are_numbers(found: str, wanted: str, separator: str) -> bool:
    """Whether two cells each hold one number. `3,4` could be a list, unless the other cell is plain."""
    ours, theirs = readings(found), readings(wanted)
    has_plain = ours.get(".") == found.strip() or theirs.get(".") == wanted.strip()
    return bool(ours and theirs) and (has_plain or (separator != "," and found != wanted))


def _ambiguous_number(place: str, side: str, *numbers: str) -> str:
    return (
        f"At {place} the {side} may mean {' or '.join(numbers)}, as nothing in it shows which mark is the "
        "decimal one. Save it with decimal points and no thousands separators."
    )


def _text_difference(found: str, wanted: str, numbers: _Numbers) -> str | None:
    ours, theirs = found.split("\n"), wanted.split("\n")
    lines = enumerate(zip(ours, theirs, strict=False), 1)
    difference = _first(_line_difference(f"line {n}", a, b, numbers, _words(b)) for n, (a, b) in lines)
    return difference or _length_difference("lines", len(ours), len(theirs))


def _words(line: str) -> str:
    """Return a line's words. Lines with different words, as `ms 5` and `watts 1e-9`, share no scale."""
    return " ".join(each[0] for each in TOKEN.finditer(line) if not each["number"] and each[0][0].isalnum())


def _line_difference(place: str, found: str, wanted: str, numbers: _Numbers, column: Hashable) -> str | None:
    """Compare word by word. Spacing is ignored, since aligned columns shift with their numbers."""
    for position, (a, b) in enumerate(zip_longest(TOKEN.finditer(found), TOKEN.finditer(wanted))):
        if a and b and a["number"] and b["number"]:
            numbers.add(place, _number(a[0]), _number(b[0]), [(column, position)])
        elif not (a and b and a[0] == b[0]):
            return _mismatch(place, a and a[0], b and b[0])
    return None


def _length_difference(unit: str, found: int, wanted: int) -> str | None:
    return None if found == wanted else f"The output has {found:,} {unit} where the reference has {wanted:,}."


def _byte_difference(found: bytes, wanted: bytes, tolerance: float) -> str | None:
    if len(found) != len(wanted):
        return _length_difference("bytes", len(found), len(wanted))
    unequal = np.frombuffer(found, np.uint8) != np.frombuffer(wanted, np.uint8)
    if not unequal.any():
        return None
    aside = (
        " The tolerance does not apply to this kind of file: save numbers as .npy or .csv."
        if tolerance
        else ""
    )
    return (
        f"The files differ in {np.count_nonzero(unequal):,} of {len(found):,} bytes, "
        f"first at offset {unequal.argmax():,}.{aside}"
    )
