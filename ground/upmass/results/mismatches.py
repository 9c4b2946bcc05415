"""Stores which outputs of a rehearsal differed from their reference files.

The comparison happens on the ground after the run, so it cannot be part of the run's result file.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from upmass.core.disk import write_whole
from upmass.results.files import REFERENCES, RunFiles, check_size
from upmass.results.report import Cause, Report
from upmass.results.result import MAX_RESULT_BYTES


class _Saved(BaseModel):
    format: Literal[1]
    causes: list[Cause]


def save_mismatches(folder: Path, run_id: str, causes: list[Cause]) -> None:
    """Save the mismatches beside the run's result, so that a later review gives the same verdict."""
    saved = _Saved(format=1, causes=causes).model_dump_json(indent=1)
    write_whole({folder / (run_id + REFERENCES): saved.encode()})


def apply_mismatches(report: Report, files: RunFiles) -> None:
    """Add the saved mismatches to the report's causes, and fail the run if there are any."""
    for path in files.copies(REFERENCES)[-1:]:
        check_size(path, MAX_RESULT_BYTES, "list of mismatches")
        try:
            causes = _Saved.model_validate_json(path.read_bytes()).causes
        except ValidationError:
            message = f"{path.name}, which lists the references that failed, is damaged or of a newer format."
            causes = [Cause(kind="bad_result", message=message, hint="Rehearse again, or upgrade upmass.")]
            if report.verdict == "pass":
                report.verdict = "unknown"
            report.causes += causes
        else:
            fail_for(report, causes)


def fail_for(report: Report, causes: list[Cause]) -> None:
    """Fail a run for causes found on the ground. They replace any `cut_off` cause, which they explain."""
    if causes:
        report.verdict = "fail"
        report.causes = [cause for cause in report.causes if cause.kind != "cut_off"] + causes
