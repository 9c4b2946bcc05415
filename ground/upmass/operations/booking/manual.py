"""Uploads and windows that belong to no job: `upmass upload` and `upmass book`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from upmass.builder import secret_in_file, secrets_in_values
from upmass.core.errors import InputError, ServiceError
from upmass.core.times import Duration, Time, When, parse_duration, span, utc
from upmass.operations.booking.posting import post_once, post_window
from upmass.operations.known_windows import KnownWindows
from upmass.operations.leases import leased_ledger
from upmass.operations.ledger import UploadEntry, WindowEntry
from upmass.operations.satellites import find_satellite
from upmass.operations.scheduling import LEAD_SECONDS, Availability, Calendar, WindowShape, padding
from upmass.operations.secret_checks import refusal
from upmass.operations.session import Session
from upmass.operations.uplink import SECONDS_PER_BYTE, list_uploads
from upmass.tasking import MAX_UPLOAD_BYTES, PADDING, Refused, Upload, Window, WindowRequest

_SECRET_HINT = "If it may fly, add --allow-secrets."


def upload_file(
    session: Session,
    satellite: str,
    file: Path,
    destination: str,
    payload: str,
    *,
    executable: bool,
    itar: bool,
    anywhere: bool,
    allow_secrets: bool,
) -> Upload:
    is_folder = destination.endswith("/") or destination == "/persist"
    path = PurePosixPath(destination, file.name if is_folder else "")
    if not path.is_absolute() or ".." in path.parts or not (anywhere or path.parts[1:2] == ("persist",)):
        raise InputError(
            "The destination is not a path under /persist, and system folders take no uploads.",
            "Write it as /persist/bin/job.py, or insist on another absolute path with --anywhere.",
        )
    try:
        with file.open("rb") as source:
            data = source.read(MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.", "Check the path.") from None
    if not 0 < len(data) <= MAX_UPLOAD_BYTES:
        raise InputError(f"{file} is empty or too large.", f"An upload has 1 to {MAX_UPLOAD_BYTES:,} bytes.")
    if executable and re.match(rb"#!.*\r\n", data):
        raise InputError(
            f"{file} has Windows line endings, so the board could not start it.", "Save it with LF endings."
        )
    for name in (file.name, str(path)):
        if secret := secret_in_file(name, data, session.own_secrets, allow_secrets):
            raise refusal(
                f"{file}:{secret.line}" if secret.line else name, secret, session.own_secrets, _SECRET_HINT
            )
    client, payload = session.client, payload.strip().upper().removeprefix("PAYLOAD_")
    satellite_id = find_satellite(client, satellite).id
    before = {each.id for each in list_uploads(client)}

    def check() -> Upload | None:
        new = (each for each in list_uploads(client) if each.id not in before)
        return next(
            (u for u in new if (u.satellite_id, u.destination_path) == (satellite_id, str(path))), None
        )

    def post() -> Upload:
        return Upload(
            id=client.upload(satellite_id, payload, str(path), data, executable, itar),
            satellite_id=satellite_id,
            payload=payload,
            destination_path=str(path),
            executable=executable,
            status="PENDING",
        )

    # Record the size, which the service does not list, so that a later deploy can estimate the queue.
    sent = UploadEntry(
        satellite_id=satellite_id,
        payload=payload,
        name=str(path),
        size=len(data),
        gives={},
        posted_at=client.now(),
    )
    with leased_ledger(session) as ledger:
        ledger.save_uploads(sent)
    queued = post_once(client, post, check, seems_done=lambda: True)
    session.progress.note(f"{len(data):,} bytes take about {span(len(data) * SECONDS_PER_BYTE)} of uplink.")
    return queued


def book_window(
    session: Session,
    satellite: str,
    window_type: str,
    duration: Duration,
    start: Time | None,
    command: Sequence[str],
    parameters: Mapping[str, Any] | None,
    again: bool,
    allow_secrets: bool,
) -> Window:
    window_type = window_type.strip().upper()
    window_type = f"PAYLOAD_{window_type}" if f"PAYLOAD_{window_type}" in PADDING else window_type
    seconds, when = parse_duration(duration, "--duration"), None if start is None else When.parse(start)
    if seconds < padding(window_type).minimum:
        raise InputError(
            f"--duration is {seconds} s.", f"{window_type} takes {padding(window_type).minimum} s or more."
        )
    asked = dict(parameters or {})
    if command and "user_command" in asked:
        raise InputError("The window has a command, and another in --parameters.", "Give one of them.")
    if command:
        asked["user_command"] = {"executable": command[0], "executable_arguments": list(command[1:])}
        asked.setdefault("downlink_budget", 1)
    typed = {"command": command, "parameters": parameters}
    for key, secret in secrets_in_values(typed, session.own_secrets, allow_secrets):
        subject = "The command" if key[0] == "command" else "--parameters"
        raise refusal(subject, secret, session.own_secrets, _SECRET_HINT)
    client = session.client
    satellite_id = find_satellite(client, satellite, [window_type]).id
    request = WindowRequest(
        type=window_type, satellite_id=satellite_id, start=0, duration=seconds, parameters=asked
    )
    with leased_ledger(session) as ledger:
        known = KnownWindows(client, ledger, satellite_id)
        slack = WindowShape.of(request).length if when and when.relative else 1

        def is_in_time(window: Window) -> bool:
            return window.start > known.now and (not when or abs(window.start - when.at(known.now)) < slack)

        for window in [] if again else filter(is_in_time, known.active):
            if _runs_the_same(known, window, request):
                session.progress.note("This window is already booked. --again books another.")
                if warning := known.uncertainty(window):
                    session.progress.note(warning)
                return window
        unanswered = [e for e in known.unanswered if is_in_time(e.window) and _is_alike(e.window, request)]
        if unanswered and not again:
            return _post_manual(known, unanswered[0], in_doubt=True)
        for window in [] if again or not command else filter(is_in_time, known.active):
            if known.is_anonymous(window) and (window.type, window.duration) == (window_type, seconds):
                raise InputError(
                    f"upmass cannot tell whether window {window.id} at {utc(window.start)} runs this command:"
                    " the list has no parameters, and this machine did not book it.",
                    "To book all the same, add --again.",
                )
        fields = request.model_dump() | {"start": _choose_start(known, request, when), "id": "", "state": ""}
        return _post_manual(known, WindowEntry(window=Window(**fields)), in_doubt=False)


def _is_alike(window: Window, request: WindowRequest) -> bool:
    asked = request.parameters
    # The list may leave out `downlink_budget`.
    same = all(window.parameters.get(key) == asked[key] for key in asked.keys() - {"downlink_budget"})
    return same and WindowShape.of(window) == WindowShape.of(request)


def _runs_the_same(known: KnownWindows, window: Window, request: WindowRequest) -> bool:
    """Compare by the ledger's copy of the window if there is one, since the list may omit its parameters."""
    entry = known.entries.get(window.id)
    return _is_alike(entry.window if entry else window, request)


def _choose_start(known: KnownWindows, request: WindowRequest, when: When | None) -> int:
    shape, paired = WindowShape.of(request), request.parameters.get("isl_receive_satellite_id")
    calendar = Calendar(Availability(known.client, known.satellite_id, paired and str(paired)), known.active)
    if when:
        calendar.require(shape, when.at(known.now), known.now)
    chosen = when.at(known.now) if when else calendar.first_fit(shape, known.now + LEAD_SECONDS)
    if chosen is None:
        raise ServiceError(
            f"{known.satellite_id} has no room for that window.", "Try a shorter one, or give --start."
        )
    return chosen


def _post_manual(known: KnownWindows, entry: WindowEntry, in_doubt: bool) -> Window:
    """Book a window, recording the intent first and the id afterwards, in case the service never lists it."""
    request = WindowRequest(**entry.window.model_dump(include=set(WindowRequest.model_fields)))

    def find() -> Window | None:
        there = (
            w for w in known.active if (w.type, w.start, w.end) == (request.type, request.start, request.end)
        )
        return next((w for w in there if known.is_anonymous(w) or _is_alike(w, request)), None)

    known.ledger.save_window(entry)
    try:
        window = post_window(known, request, find, in_doubt)
    except Refused:
        known.ledger.forget_window(entry)
        raise
    entry.window = window.model_copy(update={"parameters": request.parameters})
    entry.booked_at = known.client.now()
    known.ledger.save_window(entry)
    return entry.window
