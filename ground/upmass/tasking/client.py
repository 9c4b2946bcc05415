"""One method for each documented endpoint."""

import json
import posixpath
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from upmass.core.errors import InputError
from upmass.tasking.limits import MAX_UPLOAD_BYTES
from upmass.tasking.models import Availability, Booked, Satellite, Span, Upload, Window, WindowRequest
from upmass.tasking.transport import Transport

T = TypeVar("T")

_SATELLITES = TypeAdapter(list[Satellite])
_AVAILABILITY = TypeAdapter(Availability)
_UPLOADS = TypeAdapter(list[Upload])
_WINDOWS = TypeAdapter(list[Window])
_BOOKED = TypeAdapter(Booked)


class TaskingClient:
    """Safe to share between threads.

    Reads are retried. A POST is repeated only when it surely had no effect (a 429, or no connection);
    in any doubt it raises `Unconfirmed`. `warn` hears of a reply with keys beside `data`, once for each
    endpoint: they may mean paging, and so a list that is not whole.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 15.0,
        sleep: Callable[[float], object] = time.sleep,
        warn: Callable[[str], object] = lambda text: None,
    ) -> None:
        self._transport = Transport(url, token, timeout, sleep)
        self._warn = warn
        self._warned: set[str] = set()

    def __repr__(self) -> str:
        return f"TaskingClient({self.url!r})"

    @property
    def url(self) -> str:
        return self._transport.url

    def now(self) -> float:
        """The time by the latest reply's Date header, else by the local clock.

        Before any call and after `sleep`, it asks the service, once. It never raises.
        """
        return self._transport.now()

    def sleep(self, seconds: float) -> None:
        self._transport.sleep(seconds)

    def satellites(self) -> list[Satellite]:
        """What the token may task."""
        return self._call("GET", "/tasking/satellites", _SATELLITES)

    def availability(
        self,
        satellite_id: str,
        window_type: str,
        start: float,
        duration: float,
        paired_satellite_id: str | None = None,
    ) -> list[Span]:
        """Where such a window may be placed. `duration` is the period searched, not the window's."""
        query = {
            "satellite_id": satellite_id,
            "window_type": window_type,
            "start": int(start),
            "duration": int(duration),
            "paired_satellite_id": paired_satellite_id,
        }
        return self._call("GET", "/tasking/availability", _AVAILABILITY, params=query).available

    def uploads(self) -> list[Upload]:
        """The uploads of every satellite."""
        return self._call("GET", "/tasking/uploads", _UPLOADS)

    def upload(
        self,
        satellite_id: str,
        payload: str,
        destination_path: str,
        data: bytes,
        executable: bool,
        itar: bool = False,
    ) -> str:
        """Queue a file for a payload (such as SABERTOOTH, with no PAYLOAD_ prefix), and return its id."""
        if len(data) > MAX_UPLOAD_BYTES:
            raise InputError(
                f"{destination_path} has {len(data):,} bytes; an upload may have {MAX_UPLOAD_BYTES:,}.",
                "Make it smaller, or split it.",
            )
        query = {
            "satellite_id": satellite_id,
            "payload": payload,
            "destination_path": destination_path,
            "executable": "true" if executable else "false",
            "itar": "true" if itar else None,
        }
        files = {"file": (posixpath.basename(destination_path) or "file", data)}
        return self._call("POST", "/tasking/upload", _BOOKED, params=query, files=files).id

    def windows(self, satellite_id: str) -> list[Window]:
        """The satellite's upcoming windows. Absence proves neither that one ran nor that it was cancelled."""
        return self._call("GET", "/tasking/windows", _WINDOWS, params={"satellite_id": satellite_id})

    def book(self, request: WindowRequest) -> Booked:
        return self._call("POST", "/tasking/window", _BOOKED, json=request.model_dump(mode="json"))

    def cancel(self, window_id: str) -> None:
        """Ask for a window's removal. Confirm it by listing; a synced window may still run.

        It is retried like a read, so `Refused` can also mean that an earlier try worked.
        """
        if not window_id:
            raise InputError("No window id was given.", "`upmass windows SAT_ID` lists them.")
        # A GUESS, never checked against the service: Spire documents that this endpoint exists,
        # but neither how the id is passed nor the reply. This line is the only place to mend.
        self._transport.call("DELETE", "/tasking/window", lambda text: None, params={"id": window_id})

    def _call(self, method: str, path: str, shape: TypeAdapter[T], **arguments: Any) -> T:
        def read(text: str) -> T:
            try:
                return shape.validate_python(self._unwrap(path, json.loads(text)))
            except json.JSONDecodeError:
                raise ValueError("the reply is not JSON") from None
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, ("data", *first["loc"])))
                raise ValueError(f"the reply is not as documented at {place}: {first['msg']}") from None

        result: T = self._transport.call(method, path, read, **arguments)
        return result

    def _unwrap(self, path: str, document: Any) -> Any:
        # One of Spire's examples shows a single bare object where the others show a list of uploads.
        lists_uploads = path == "/tasking/uploads"
        if lists_uploads and isinstance(document, dict) and "destination_path" in document:
            return [document]
        if not isinstance(document, dict) or document.get("data") is None:
            raise ValueError("the reply has no `data`")
        if len(document) > 1 and path not in self._warned:
            self._warned.add(path)
            keys = self._transport.token.excerpt(", ".join(sorted(document.keys() - {"data"})))
            self._warn(
                f"The reply from {path} has undocumented keys ({keys}); a list in it may not be whole."
            )
        data = document["data"]
        if lists_uploads and isinstance(data, dict):
            return [data] if data else []
        return data
