"""The Tasking API's endpoints. They refuse whatever Spire does not document, to expose a client's bugs."""

import re
import uuid
from collections.abc import Callable, Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from werkzeug import Request
from werkzeug.exceptions import BadRequest, Conflict, NotFound, RequestEntityTooLarge, UnsupportedMediaType

from upmass.tasking import MAX_UPLOAD_BYTES, PADDING, WindowParameters, WindowRequest
from upmass.twin.faults import Failed
from upmass.twin.history import UploadRecord, WindowRecord
from upmass.twin.listing import Listing
from upmass.twin.satellite import PAYLOADS, WINDOW_TYPES, SimulatedSatellite
from upmass.twin.simulation import Simulation

FIRST_WINDOW_ID = 4100200


class _WindowBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: str
    satellite_id: str
    start: int
    duration: int
    parameters: WindowParameters


def _query(request: Request, *required: str, optional: Collection[str] = ()) -> dict[str, str]:
    for name in required:
        if name not in request.args:
            raise BadRequest(f"the query lacks {name}")
    for name, values in request.args.lists():
        if len(values) > 1 or name not in (*required, *optional):
            raise BadRequest(f"the argument {name} is unknown or repeated")
    return request.args.to_dict()


def _one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise BadRequest(f"{name} must be one of {', '.join(choices)}")
    return value


def _seconds(query: dict[str, str], name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,11}", query[name]):
        raise BadRequest(f"{name} must be whole seconds")
    return int(query[name])


def _check_path(name: str, path: str) -> None:
    if not path.startswith("/") or path.endswith("/") or ".." in path.split("/") or "\0" in path:
        raise BadRequest(f"{name} must be the absolute path of a file")


class TaskingApi:
    """Each endpoint returns what goes under `data`, and is called with the simulation's lock held."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._history = simulation.history
        self._quirks = simulation.quirks
        self._listing = Listing(simulation)
        self.endpoints: dict[tuple[str, str], Callable[[Request], Any]] = {
            ("GET", "/tasking/satellites"): self._satellites,
            ("GET", "/tasking/availability"): self._availability,
            ("GET", "/tasking/uploads"): self._uploads,
            ("POST", "/tasking/upload"): self._upload,
            ("GET", "/tasking/windows"): self._windows,
            ("POST", "/tasking/window"): self._book,
            ("DELETE", "/tasking/window"): self._cancel,
        }

    def _satellite(self, id: str) -> SimulatedSatellite:
        if id not in self._simulation.satellites:
            raise NotFound("there is no such satellite")
        return self._simulation.satellites[id]

    def _satellites(self, request: Request) -> Any:
        _query(request)
        return [
            {
                "id": satellite.id,
                "norad_id": satellite.norad_id,
                "supported_windows": WINDOW_TYPES,
                "supported_payloads": PAYLOADS,
            }
            for satellite in self._simulation.satellites.values()
        ]

    def _availability(self, request: Request) -> Any:
        query = _query(
            request, "satellite_id", "window_type", "start", "duration", optional=["paired_satellite_id"]
        )
        window_type = _one_of("window_type", query["window_type"], WINDOW_TYPES)
        start = _seconds(query, "start")
        duration = _seconds(query, "duration")
        cap = self._quirks.availability_cap or duration
        if duration > cap and not self._quirks.clip_availability:
            raise BadRequest("the period is too long")
        end = start + min(duration, cap)
        calendar = self._satellite(query["satellite_id"]).calendar
        spans = calendar.available(window_type, max(start, int(self._simulation.now)), end)
        if "paired_satellite_id" in query:
            _one_of("window_type, with a paired satellite,", window_type, ["LEASE_ISL"])
            paired = self._satellite(query["paired_satellite_id"]).calendar
            spans = [part for span in spans for part in paired.available(window_type, span.start, span.end)]
        return {"available": self._listing.or_null([span.model_dump() for span in spans])}

    def _uploads(self, request: Request) -> Any:
        if self._quirks.no_upload_list:
            raise NotFound("there is no such path")
        _query(request)
        return self._listing.uploads()

    def _upload(self, request: Request) -> Any:
        if self._quirks.no_upload:
            raise NotFound("there is no such path")
        query = _query(
            request, "satellite_id", "payload", "destination_path", "executable", optional=["itar"]
        )
        satellite = self._satellite(query["satellite_id"])
        payload = _one_of("payload", query["payload"], PAYLOADS)
        executable = _one_of("executable", query["executable"], ("true", "false")) == "true"
        _one_of("itar", query.get("itar", "false"), ("true", "false"))
        path = query["destination_path"]
        _check_path("destination_path", path)
        if request.form or [name for name, _ in request.files.items(multi=True)] != ["file"]:
            raise BadRequest("the body must be multipart, with one part named file")
        data = request.files["file"].read()
        if len(data) > MAX_UPLOAD_BYTES:
            raise RequestEntityTooLarge(f"a file may have {MAX_UPLOAD_BYTES} bytes at most")
        now = self._simulation.now
        upload = UploadRecord(str(uuid.uuid4()), satellite.id, payload, path, executable, data, now)
        upload.fault = self._simulation.faults.for_upload(upload)
        if self._quirks.fail_every and (len(self._history.uploads) + 1) % self._quirks.fail_every == 0:
            upload.fault = upload.fault or Failed()
        self._listing.changed("added", upload.id)
        satellite.uploads.append(upload)
        self._history.uploads.append(upload)
        return {"id": upload.id}

    def _windows(self, request: Request) -> Any:
        satellite = self._satellite(_query(request, "satellite_id")["satellite_id"])
        return self._listing.windows(satellite)

    def _book(self, request: Request) -> Any:
        _query(request)
        wanted = self._read_window(request)
        satellites = [self._satellite(wanted.satellite_id)]
        if wanted.type == "LEASE_ISL":
            satellites.append(self._satellite(wanted.parameters["isl_receive_satellite_id"]))
        for satellite in satellites:
            if obstacle := satellite.calendar.conflict(wanted):
                raise Conflict(f"the window, with its padding, overlaps {obstacle} on {satellite.id}")
        if self._simulation.faults.for_booking(wanted):
            raise Conflict("the slot is no longer available")
        first, *others = [self._add_window(satellite, wanted) for satellite in satellites]
        if not others:
            return {"id": first.id}
        first.paired_id, others[0].paired_id = others[0].id, first.id
        return {"id": first.id, "paired_id": first.paired_id}

    def _read_window(self, request: Request) -> WindowRequest:
        if request.mimetype != "application/json":
            raise UnsupportedMediaType("Content-Type must be application/json")
        try:
            body = _WindowBody.model_validate_json(request.get_data(), strict=True)
        except ValidationError as error:
            found = (f"{'.'.join(map(str, item['loc'])) or 'body'}: {item['msg']}" for item in error.errors())
            raise BadRequest("; ".join(found)) from None
        padding = PADDING[_one_of("type", body.type, WINDOW_TYPES)]
        if body.duration < padding.minimum:
            raise BadRequest(f"a {body.type} window lasts at least {padding.minimum} s")
        if body.start - padding.before < int(self._simulation.now):
            raise BadRequest("the window, with its padding, starts in the past")
        parameters = body.parameters
        command = parameters.user_command
        if command and "\0" in "".join([command.executable, *command.executable_arguments]):
            raise BadRequest("user_command holds a NUL character")
        if body.type.startswith("LEASE_") and (command or parameters.copy_from):
            raise BadRequest("a lease takes neither user_command nor copy_from")
        receiver = parameters.isl_receive_satellite_id
        if (body.type == "LEASE_ISL") != (receiver is not None) or receiver == body.satellite_id:
            raise BadRequest(
                "a LEASE_ISL, and no other window, names another satellite in isl_receive_satellite_id"
            )
        for copy in parameters.copy_from or []:
            _one_of("src_payload", copy.src_payload, PAYLOADS)
            _check_path("src_path", copy.src_path)
            _check_path("dst_path", copy.dst_path)
        return WindowRequest(**request.get_json())

    def _add_window(self, satellite: SimulatedSatellite, wanted: WindowRequest) -> WindowRecord:
        id = str(FIRST_WINDOW_ID + len(self._history.windows))
        fields: dict[str, Any] = wanted.model_dump() | {"satellite_id": satellite.id}
        window = WindowRecord(id, booked_at=self._simulation.now, **fields)
        self._listing.changed("added", id)
        satellite.calendar.windows.append(window)
        self._history.windows.append(window)
        return window

    def _cancel(self, request: Request) -> Any:
        # The real form is undocumented: this only mirrors the guess in TaskingClient.cancel.
        id = _query(request, "id")["id"]
        now = self._simulation.now
        pair = [w for w in self._history.windows if id in (w.id, w.paired_id) and w.end > now]
        if pair and pair[0].is_being_cancelled and self._quirks.keeps_cancelled:
            return {"id": id}  # the window is still listed, so a 404 would contradict the list
        if not pair or pair[0].cancelled_at is not None:
            raise NotFound("there is no such upcoming window")
        for window in pair:
            window.cancelled_at = now
            self._listing.changed("cancelled", window.id)
            if window.synced_at is None:
                window.outcome = "cancelled"
        return {"id": id}
