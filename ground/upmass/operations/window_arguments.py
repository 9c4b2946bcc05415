"""Turns a run into the windows that the service is asked for, and listed windows back into runs.

A window's arguments describe its whole run, so a machine with no ledger can rebuild it from the list.
"""

import contextlib
import functools
import re
from typing import Any, get_origin
from urllib.parse import parse_qsl, quote, unquote, urlencode

from pydantic import TypeAdapter, ValidationError

from upmass.builder import Release
from upmass.core.board import CAPTURE_MARGIN_SECONDS
from upmass.core.ids import RUN_ID, job_of
from upmass.operations.names import short_name
from upmass.operations.runs import TAGS, Run, Slot, SourceCapture
from upmass.operations.uplink import FOLDER, reads_inbox
from upmass.tasking import Window, WindowRequest

_adapter: Any = functools.cache(TypeAdapter)
# The value of a field whose tag is absent, where that differs from the field's default.
_IMPLIED: dict[str, object] = {"every": 0}


def encode_parameters(parameters: dict[str, str]) -> str:
    """The parameters as a URL's query, which holds no blanks or wildcards whatever the user typed."""
    return urlencode(sorted(parameters.items()), quote_via=quote)


def _as_text(value: object) -> str:
    match value:
        case float():
            return str(value).removesuffix(".0")
        case dict():
            return encode_parameters(value)
        case list():
            return ",".join(quote(str(each), safe="") for each in value)
    return quote(str(int(value) if isinstance(value, bool) else value), safe=",")


def tags_of(run: Run) -> dict[str, str]:
    """The tags that carry the run's own fields."""
    tags = {}
    for name, tag in TAGS.items():
        value = getattr(run, name)
        if tag.name and Run.is_set(name, value) and (name, value) not in _IMPLIED.items():
            tags[tag.name] = _as_text(short_name(value) if tag.is_users_name else value)
    return tags


def _fields_in(tags: dict[str, str]) -> dict[str, Any]:
    fields = {}
    for name, tag in TAGS.items():
        if (text := tags.get(tag.name or "")) is None:
            continue
        kind = Run.model_fields[name].annotation
        value: object = unquote(text)
        if get_origin(kind) is dict:
            value = dict(parse_qsl(text, keep_blank_values=True))
        elif get_origin(kind) is list:
            value = [unquote(each) for each in text.split(",")]
        # Skip a value that this version cannot parse, so that the run is still recognised.
        with contextlib.suppress(ValidationError):
            fields[name] = _adapter(kind).validate_python(value)
    return fields


def _capture_copies(run: Run, release: Release) -> list[dict[str, str]]:
    """The `copy_from` entries that bring a capture from the sensor's payload to the GPU's."""
    if not run.capture:
        return []
    folder = "/inbox/" if reads_inbox(release) else f"{FOLDER}inputs/"
    return [
        {
            "src_payload": run.capture.type.removeprefix("PAYLOAD_"),
            "src_path": f"{FOLDER}captures/{run.run_id}.{kind}",
            "dst_path": f"{folder}{run.run_id}.{kind}",
        }
        for kind in ("log", "bin")
    ]


def window_request(run: Run, slot: Slot, release: Release, attitude: dict[str, Any] | None) -> WindowRequest:
    settings = release.plan
    parameters: dict[str, Any] = {"downlink_budget": settings.downlink_budget}
    if attitude:
        parameters["adcs_config"] = attitude
    if slot is run.capture:
        assert settings.capture
        words = settings.capture.command(settings.parameters | run.parameters)
        arguments = [run.run_id, str(slot.duration - CAPTURE_MARGIN_SECONDS), *words]
    else:
        options = tags_of(run)
        if capture := run.capture or run.source_capture:
            options["capture"] = f"{capture.start},{capture.end}"
        if run.source_capture and run.source_capture.target:
            options["target"] = _as_text(run.source_capture.target)
        arguments = [run.release, run.run_id, str(slot.duration)]
        arguments += [f"{tag}:{value}" for tag, value in options.items()]
        arguments += [f"await:{name}" for name in run.awaits]
        if copies := [*settings.copy_from, *_capture_copies(run, release)]:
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


def _slot(window: Window) -> Slot:
    program = _our_command(window)[0]
    return Slot(
        type=window.type, start=window.start, duration=window.duration, program=program, window_id=window.id
    )


def run_in(window: Window, captures: list[Window]) -> Run | None:
    """The run that a GPU window describes, if it is one of ours. `captures` are the run's other windows."""
    arguments = _our_command(window)[1]
    if not (run_id := run_id_of(window)):
        return None
    options = [word.partition(":")[::2] for word in arguments[3:]]
    tags = dict(options)
    given: dict[str, Any] = _IMPLIED | {"job": job_of(run_id)} | _fields_in(tags)
    if "input" in tags and (times := re.fullmatch(r"(\d{1,12}),(\d{1,12})", tags.get("capture", ""))):
        start, end = map(int, times.groups())
        given["source_capture"] = SourceCapture(start=start, end=end, target=tags.get("target"))
    return Run(
        **given,
        run_id=run_id,
        satellite_id=window.satellite_id,
        release=arguments[0],
        window=_slot(window),
        capture=_slot(captures[0]) if captures else None,
        awaits=[value for tag, value in options if tag == "await"],
        state="booked",
    )
