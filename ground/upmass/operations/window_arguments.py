"""Turns a run into the windows that the service is asked for, and listed windows back into runs.

A window's arguments describe its whole run, so a machine with no ledger can rebuild it from the list.
"""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from upmass.builder import Release
from upmass.core.board import GPU_WINDOW
from upmass.core.ids import RUN_ID, job_of
from upmass.operations.capture_copies import capture_copies
from upmass.operations.runs import Run, Slot
from upmass.operations.uplink import FOLDER
from upmass.tasking import Window, WindowRequest

# The sensor's command is stopped this long before its window ends, so that its log can say so.
_CAPTURE_MARGIN = 5


def encode_parameters(parameters: dict[str, str]) -> str:
    """The parameters as a URL's query, which holds no blanks or wildcards whatever the user typed."""
    return urlencode(sorted(parameters.items()), quote_via=quote)


def window_request(run: Run, slot: Slot, release: Release, attitude: dict[str, Any] | None) -> WindowRequest:
    settings = release.plan
    parameters: dict[str, Any] = {"downlink_budget": settings.downlink_budget}
    if attitude:
        parameters["adcs_config"] = attitude
    if slot is run.capture:
        assert settings.capture
        # The script on the sensor's payload fills in {output}.
        values = {**settings.parameters, **run.parameters, "output": "{output}"}
        words = [
            re.sub(r"{(\w+)}", lambda name: values.get(name[1], name[0]), w) for w in settings.capture.run
        ]
        arguments = [run.run_id, str(slot.duration - _CAPTURE_MARGIN), *words]
    else:
        options = {"set": encode_parameters(run.parameters), "over": run.target, "input": run.input_from}
        options["job"] = run.job_hash
        arguments = [run.release, run.run_id, str(slot.duration)]
        arguments += [f"{tag}:{value}" for tag, value in options.items() if value]
        arguments += [f"await:{name}" for name in run.awaits]
        if copies := [*settings.copy_from, *capture_copies(run, release)]:
            parameters["copy_from"] = copies
    parameters["user_command"] = {"executable": FOLDER + slot.program, "executable_arguments": arguments}
    return WindowRequest(
        type=slot.type,
        satellite_id=run.satellite_id,
        start=slot.start,
        duration=slot.duration,
        parameters=parameters,
    )


def _our_command(window: Window) -> tuple[str, list[str]]:
    """The program's name and its arguments; nothing for a window that is not ours."""
    match window.parameters.get("user_command"):
        case {"executable": str(path), "executable_arguments": list(arguments)} if path.startswith(FOLDER):
            return path.removeprefix(FOLDER), [str(word) for word in arguments]
    return "", []


def run_id_of(window: Window) -> str | None:
    arguments = _our_command(window)[1]
    return next((word for word in arguments[:2] if RUN_ID.fullmatch(word)), None)


def windows_of(windows: Iterable[Window], run_id: str, window_type: str | None = None) -> list[Window]:
    return [w for w in windows if run_id_of(w) == run_id and window_type in (None, w.type)]


def _slot(window: Window) -> Slot:
    program = _our_command(window)[0]
    return Slot(
        type=window.type, start=window.start, duration=window.duration, program=program, window_id=window.id
    )


def runs_in(windows: list[Window]) -> list[Run]:
    """The runs that have their GPU window among these, soonest first."""
    runs: dict[str, Run] = {}
    for window in sorted(windows, key=lambda window: window.start):
        run_id = run_id_of(window)
        if run_id and window.type == GPU_WINDOW and run_id not in runs:
            arguments = _our_command(window)[1]
            options = [word.partition(":")[::2] for word in arguments[3:]]
            captures = [other for other in windows_of(windows, run_id) if other.type != GPU_WINDOW]
            runs[run_id] = Run(
                run_id=run_id,
                satellite_id=window.satellite_id,
                job=job_of(run_id),
                release=arguments[0],
                job_hash=dict(options).get("job"),
                window=_slot(window),
                capture=_slot(captures[0]) if captures else None,
                parameters=dict(parse_qsl(dict(options).get("set", ""), keep_blank_values=True)),
                target=dict(options).get("over"),
                input_from=dict(options).get("input"),
                awaits=[value for tag, value in options if tag == "await"],
                state="booked",
            )
    return list(runs.values())
