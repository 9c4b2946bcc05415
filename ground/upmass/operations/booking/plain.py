"""Uploads and windows that belong to no job: `upmass upload` and `upmass book`."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from upmass.core.errors import InputError, ServiceError
from upmass.core.times import Duration, Time, When, parse_duration, span
from upmass.operations.booking.posting import post_once
from upmass.operations.ledger import Ledger, UploadEntry
from upmass.operations.satellites import find_satellite
from upmass.operations.scheduling import LEAD_SECONDS, Calendar, WindowShape, padding
from upmass.operations.session import Session
from upmass.operations.uplink import SECONDS_PER_BYTE
from upmass.tasking import MAX_UPLOAD_BYTES, PADDING, Upload, Window, WindowRequest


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
    client, payload = session.client, payload.strip().upper().removeprefix("PAYLOAD_")
    satellite_id = find_satellite(client, satellite).id
    before = {each.id for each in client.uploads()}

    def look() -> Upload | None:
        new = (each for each in client.uploads() if each.id not in before)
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

    # The service lists no sizes, and a later deploy must know how long the queue is.
    sent = UploadEntry(
        satellite_id=satellite_id,
        payload=payload,
        name=str(path),
        size=len(data),
        gives={},
        posted_at=client.now(),
    )
    with Ledger(session.settings) as ledger:
        ledger.save_uploads(sent)
    queued = post_once(client, post, look)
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
) -> Window:
    window_type = window_type.strip().upper()
    window_type = f"PAYLOAD_{window_type}" if f"PAYLOAD_{window_type}" in PADDING else window_type
    seconds, when = parse_duration(duration, "--duration"), None if start is None else When.parse(start)
    if seconds < padding(window_type).minimum:
        raise InputError(
            f"--duration is {seconds} s.", f"{window_type} takes {padding(window_type).minimum} s or more."
        )
    asked = dict(parameters or {})
    if command:
        asked["user_command"] = {"executable": command[0], "executable_arguments": list(command[1:])}
        asked.setdefault("downlink_budget", 1)
    client = session.client
    satellite_id = find_satellite(client, satellite, [window_type]).id
    listed, now = client.windows(satellite_id), client.now()
    request = WindowRequest(
        type=window_type, satellite_id=satellite_id, start=0, duration=seconds, parameters=asked
    )
    shape = WindowShape.of(request)

    def is_identical(window: Window, at: int | None, within: int = 1) -> bool:
        # The list may leave out `downlink_budget`.
        same = all(window.parameters.get(key) == asked[key] for key in asked.keys() - {"downlink_budget"})
        return same and WindowShape.of(window) == shape and (at is None or abs(window.start - at) < within)

    slack = shape.length if when and when.relative else 1
    for window in [] if again else listed:
        if window.start > now and is_identical(window, when.at(now) if when else None, slack):
            session.progress.note("This window is already booked. --again books another.")
            return window
    paired = asked.get("isl_receive_satellite_id")
    calendar = Calendar(client, satellite_id, listed, paired and str(paired))
    if when:
        calendar.require(shape, when.at(now), now)
    chosen = when.at(now) if when else calendar.first_fit(shape, now + LEAD_SECONDS)
    if chosen is None:
        raise ServiceError(
            f"{satellite_id} has no room for that window.", "Try a shorter one, or give --start."
        )
    request = request.model_copy(update={"start": chosen})
    return post_once(
        client,
        lambda: Window(
            **request.model_dump(), **client.book(request).model_dump(exclude_none=True), state="PENDING_SYNC"
        ),
        lambda: next(
            (window for window in client.windows(satellite_id) if is_identical(window, chosen)), None
        ),
    )
