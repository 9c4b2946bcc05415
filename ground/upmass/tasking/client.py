"""The Tasking API client, with one method for each documented endpoint."""

import json
import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from upmass.core.clock import SYSTEM_CLOCK, Clock
from upmass.core.errors import InputError
from upmass.tasking.exchange import NoReply, Reply, exchange
from upmass.tasking.limits import MAX_UPLOAD_BYTES
from upmass.tasking.models import AvailabilityReply, Booked, Satellite, Span, Upload, Window, WindowRequest
from upmass.tasking.transport import Transport

T = TypeVar("T")

_EMPTY: dict[str, object] = {
    "/tasking/satellites": [],
    "/tasking/availability": {},
    "/tasking/uploads": [],
    "/tasking/windows": [],
}


def _refuse_web_page(text: str) -> None:
    """Reject HTML as the reply to a cancellation, as it may come from a proxy that dropped the request.

    Spire does not document this reply, so any other text is accepted.
    """
    if text.lstrip().startswith("<"):
        raise ValueError("the reply is a web page")


class TaskingClient:
    """A client for Spire's Tasking API. It is safe to share between threads.

    Reads are retried. A POST is repeated only if it certainly had no effect (HTTP 429, or no connection).
    Besides the errors that each method lists, any request can raise `Unauthorized` if the token is rejected,
    `Refused` for another 4xx reply, and `Unreachable` if the service stays down.

    Args:
        url: The service's address. It must use https, unless it is on this machine.
        token: The bearer token.
        timeout: How many seconds to wait for each reply.
        sleep: The function that waits between retries. Pass a twin's to use its simulated clock.
        warn: Called once for each endpoint whose reply has keys besides `data`. Such keys may mean that the
            reply is paged, and so that a list is incomplete.
        clock: For tests: the clock that times requests and pauses.
        send: For tests: the function that sends one HTTP request.

    Raises:
        InputError: The address or the token is malformed.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 15.0,
        sleep: Callable[[float], object] | None = None,
        warn: Callable[[str], object] = lambda text: None,
        clock: Clock = SYSTEM_CLOCK,
        send: Callable[..., Reply | NoReply] = exchange,
    ) -> None:
        self._transport = Transport(url, token, timeout, replace(clock, sleep=sleep or clock.sleep), send)
        self._warn = warn
        self._warned: set[str] = set()

    def __repr__(self) -> str:
        return f"TaskingClient({self.url!r})"

    @property
    def url(self) -> str:
        """The service's address, with no trailing slash."""
        return self._transport.url

    @property
    def is_twin(self) -> bool:
        """Whether the replies so far have said that they come from a twin, and not from Spire."""
        return self._transport.is_twin

    def now(self) -> float:
        """Return the service's time in Unix seconds, from the Date header of its latest reply.

        Before the first request and after `sleep`, this sends one request to read the time. It never raises:
        if the service has never answered, it returns the local time.
        """
        return self._transport.now()

    def monotonic(self) -> float:
        """Return the seconds on this machine's monotonic clock, for timing a request."""
        return self._transport.clock.monotonic()

    def sleep(self, seconds: float) -> None:
        """Wait for `seconds` with the client's sleep function, so that `now` follows a simulated clock."""
        self._transport.sleep(seconds)

    def satellites(self) -> list[Satellite]:
        """Return the satellites that the token may task."""
        return self._call("GET", "/tasking/satellites", list[Satellite])

    def availability(
        self,
        satellite_id: str,
        window_type: str,
        start: float,
        duration: float,
        paired_satellite_id: str | None = None,
    ) -> list[Span]:
        """Find the periods in which a window can be booked.

        Args:
            satellite_id: The satellite, such as `FM1`.
            window_type: The kind of window, such as `PAYLOAD_SABERTOOTH`.
            start: The start of the period to search, in Unix seconds.
            duration: The length of the period to search, in seconds. It is not the window's length.
            paired_satellite_id: For a `LEASE_ISL`, the receiving satellite.

        Returns:
            The free periods.
        """
        query = {
            "satellite_id": satellite_id,
            "window_type": window_type,
            "start": int(start),
            "duration": int(duration),
            "paired_satellite_id": paired_satellite_id,
        }
        return self._call("GET", "/tasking/availability", AvailabilityReply, params=query).available

    def uploads(self) -> list[Upload]:
        """Return the uploads of every satellite, both pending and finished."""
        return self._call("GET", "/tasking/uploads", list[Upload])

    def upload(
        self,
        satellite_id: str,
        payload: str,
        destination_path: str,
        data: bytes,
        executable: bool,
        itar: bool = False,
    ) -> str:
        """Queue a file for upload to a payload.

        Args:
            satellite_id: The satellite, such as `FM1`.
            payload: The payload, such as `SABERTOOTH`, with no `PAYLOAD_` prefix.
            destination_path: The file's absolute path on the payload.
            data: The file's contents.
            executable: Whether to make the file executable.
            itar: Whether the file is subject to ITAR.

        Returns:
            The upload's id.

        Raises:
            InputError: `data` is longer than `MAX_UPLOAD_BYTES`, or holds the token.
            Unconfirmed: The upload may or may not be queued. Check `uploads` before sending it again.
        """
        self._transport.token.keep_out_of(destination_path + data.decode("latin-1"))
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
        return self._call("POST", "/tasking/upload", Booked, params=query, files=files).id

    def windows(self, satellite_id: str) -> list[Window]:
        """List a satellite's upcoming windows.

        Args:
            satellite_id: The satellite, such as `FM1`.

        Returns:
            The windows. One that is not listed may have run or been cancelled, or the list may be incomplete.
        """
        return self._call("GET", "/tasking/windows", list[Window], params={"satellite_id": satellite_id})

    def book(self, request: WindowRequest) -> Booked:
        """Book a window.

        Args:
            request: The window's satellite, type, time and parameters.

        Returns:
            The new window's id.

        Raises:
            InputError: The request holds the token.
            Refused: The service rejected the window, for example because the time is taken.
            Unconfirmed: The window may or may not be booked. Check `windows` before booking it again.
        """
        self._transport.token.keep_out_of(request.model_dump_json())
        return self._call("POST", "/tasking/window", Booked, json=request.model_dump(mode="json"))

    def cancel(self, window_id: str) -> None:
        """Ask the service to remove a window.

        Confirm the removal with `windows`. A window that the satellite already has may still run.

        Args:
            window_id: The id that `book` or `windows` returned.

        Raises:
            InputError: `window_id` is empty.
            Refused: The service rejected the request. As it is retried, an earlier try may have succeeded.
        """
        if not window_id:
            raise InputError("No window id was given.", "`upmass windows SAT_ID` lists them.")
        # This call is a guess, never checked against the service. Spire documents that this endpoint exists,
        # but neither how the id is passed nor the reply. This line is the only place to fix.
        self._transport.call("DELETE", "/tasking/window", _refuse_web_page, params={"id": window_id})

    def _call(self, method: str, path: str, shape: type[T], **arguments: Any) -> T:
        def read(text: str) -> T:
            try:
                return TypeAdapter(shape).validate_python(self._unwrap(path, json.loads(text)))
            except json.JSONDecodeError:
                raise ValueError("the reply is not JSON") from None
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, ("data", *first["loc"])))
                raise ValueError(f"the reply is not as documented at {place}: {first['msg']}") from None

        return self._transport.call(method, path, read, **arguments)

    def _unwrap(self, path: str, document: Any) -> Any:
        # One of Spire's examples shows a single bare object where the others show a list of uploads.
        lists_uploads = path == "/tasking/uploads"
        if lists_uploads and isinstance(document, dict) and "destination_path" in document:
            return [document]
        # Some servers write an empty list as null. That is accepted only if `data` is the only key, because
        # other keys may describe an error.
        if document == {"data": None} and path in _EMPTY:
            return _EMPTY[path]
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
