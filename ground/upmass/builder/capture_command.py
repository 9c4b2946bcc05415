"""Finds capture commands that are sure to fail. No rehearsal runs them, and a failure wastes two windows."""

import re
from collections.abc import Mapping
from posixpath import basename

from upmass.core.board import CAPTURE_MARGIN_SECONDS, SENSOR_COMMANDS
from upmass.core.spelling import nearest
from upmass.job import Capture, Job


def capture_fault(job: Job, parameters: Mapping[str, str]) -> tuple[str, str] | None:
    """Return a cause and a fix if the command cannot work. `parameters` override the job's defaults."""
    if not (capture := job.spec.capture):
        return None
    values = {**job.spec.parameters, **parameters}
    program = capture.command(values)[0]
    public = SENSOR_COMMANDS[capture.payload]
    if not program.startswith("/") and program not in public and program not in job.spec.installed.commands:
        if program.removeprefix("./") in job.files:
            return (
                f"{program} is one of the job's files, and those do not reach the {capture.payload} payload.",
                f"Send it with `upmass upload --payload {capture.payload}`, and give its full path here.",
            )
        if meant := nearest(program, public, cutoff=0.9):
            return f"{program} looks like a misspelling of {meant}.", "Correct it, or give its full path."
    return _too_long(capture, values)


def recording_fault(capture: Capture, values: Mapping[str, str]) -> tuple[str, str] | None:
    """Return a cause and a fix if the command cannot work in a run whose parameters are `values`."""
    if unfilled := re.search(
        r"(?m)(?:^|=)\{(?!output\})([A-Za-z_]\w*)\}$", "\n".join(capture.command(values))
    ):
        return (
            f"The command under [capture] needs the parameter {unfilled[1]}, which has no value.",
            f"Add --set {unfilled[1]}=VALUE, or a default under [parameters].",
        )
    return _too_long(capture, values)


def _too_long(capture: Capture, values: Mapping[str, str]) -> tuple[str, str] | None:
    program, *arguments = capture.command(values)
    if basename(program) == "rfcollect" and (asked := re.search(r"(?:^| )-d ?(\d+)\b", " ".join(arguments))):
        allowed = capture.duration - CAPTURE_MARGIN_SECONDS
        if int(asked[1]) > allowed:
            return (
                f"rfcollect is to record for {asked[1]} s, and would be stopped after {allowed} s.",
                "Lengthen `duration` under [capture], or record for less.",
            )
    return None
