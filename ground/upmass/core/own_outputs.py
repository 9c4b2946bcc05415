"""Recognises what upmass's commands leave in the user's folders: reports, builds, and the files of runs."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from upmass.core import ids
from upmass.core.user_files import is_aside

ReportKind = Literal["html", "csv", "geojson", "junit"]

FETCHED_FOLDER = "fetched"
FETCHED_PART = "_upmass-fetched"

# How each kind of report begins, in every version of upmass.
_BEGINNINGS: dict[ReportKind, re.Pattern[bytes]] = {
    "html": re.compile(rb"(?s)\s*<!doctype html>.*?<header>.*?[> ]upmass (?:review|history|plan|evaluate)"),
    "junit": re.compile(rb'(?s)<\?xml .{,200}?<testsuites name="upmass"'),
    "csv": re.compile(rb"table,step,name,value,unit[,\r\n]|run_id,satellite_id,job,start,duration,release,"),
    "geojson": re.compile(rb'{"type": "FeatureCollection", "generator": "upmass"'),
}
_BEGINNING_BYTES = 50_000


def report_kind(file: Path) -> ReportKind | None:
    with file.open("rb") as content:
        beginning = content.read(_BEGINNING_BYTES)
    return next((kind for kind, pattern in _BEGINNINGS.items() if pattern.match(beginning)), None)


def is_exported_model(file: Path) -> bool:
    """Whether `evaluate --onnx` saved this file. An ONNX file begins with its version and its producer."""
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return bool(re.match(rb"(?s)\x08.\x12\x06upmass", content.read(10)))


def is_build(folder: Path) -> bool:
    return (folder / "upmass_onboard/runner.py").is_file()


def is_own_output(path: Path, names_beside: Collection[str]) -> bool:
    """Whether a command wrote this file or folder. `names_beside` has all the names in its folder.

    A run's file counts only if it is next to that run's result, or in a folder that `pull` made. Anywhere
    else, it is taken to be the user's own copy.
    """
    if is_aside(path):
        return True
    if path.is_dir():
        is_joined = path.name == FETCHED_FOLDER and any(path.parent.glob(f"*/*/*/*{FETCHED_PART}*"))
        return is_joined or is_build(path)
    if run_id := ids.run_of(path.name):
        was_pulled = path.parent.name.isdecimal() and ids.delivery_time(path.name)
        if was_pulled or run_id + ids.RESULT in names_beside:
            return True
    try:
        return path.is_file() and (report_kind(path) is not None or is_exported_model(path))
    except OSError:
        return False
