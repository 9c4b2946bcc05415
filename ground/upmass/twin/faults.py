"""Faults that a test can inject between a client and orbit.

Examples:
    twin.faults.add(LostReply(), match="POST /tasking/window")
    twin.faults.on_upload = lambda upload: Damaged() if rng.random() < 0.1 else None
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from upmass.tasking import WindowRequest
from upmass.twin.history import FileRecord, UploadRecord, WindowRecord


class RequestFault:
    """A fault in one request to the Tasking API. `match` is a part of `METHOD /path?query`."""


@dataclass(frozen=True)
class LostRequest(RequestFault):
    """The connection drops before the request takes effect."""


@dataclass(frozen=True)
class LostReply(RequestFault):
    """The request takes effect, then the connection drops."""


@dataclass(frozen=True)
class Throttled(RequestFault):
    """The API answers 429, and the request has no effect.

    Attributes:
        retry_after: The Retry-After header, as seconds or an HTTP date. None leaves it out.
    """

    retry_after: int | str | None = 1


@dataclass(frozen=True)
class ServerError(RequestFault):
    """The API answers with an error in JSON.

    Attributes:
        status: The HTTP status.
        after_effect: Whether the request takes effect all the same.
    """

    status: int = 500
    after_effect: bool = False


@dataclass(frozen=True)
class HtmlPage(RequestFault):
    """A gateway answers with an HTML error page that, like some real ones, echoes the token.

    Attributes:
        status: The HTTP status.
        after_effect: Whether the request takes effect all the same.
    """

    status: int = 502
    after_effect: bool = False


@dataclass(frozen=True)
class Slow(RequestFault):
    """The request is delayed, and takes effect even if the client has stopped waiting.

    Attributes:
        seconds: The delay, in real seconds.
    """

    seconds: float


@dataclass(frozen=True)
class RefusedSlot:
    """The API answers 409 for a window that would have fitted. `match` is a part of `SATELLITE TYPE`."""


class UploadFault:
    """A fault in an accepted upload. `match` is a part of `SATELLITE PAYLOAD PATH`."""


@dataclass(frozen=True)
class HeldBack(UploadFault):
    """The upload stays PENDING for a time, while later ones go ahead.

    Attributes:
        seconds: How long it is held, in simulated seconds.
    """

    seconds: float


@dataclass(frozen=True)
class Reordered(UploadFault):
    """The upload is sent after every other upload in the queue."""


@dataclass(frozen=True)
class NeverDelivered(UploadFault):
    """The upload stays PENDING for ever."""


@dataclass(frozen=True)
class Failed(UploadFault):
    """The upload never arrives, and from the next contact is listed in a state that Spire does not document.

    Attributes:
        status: That state.
    """

    status: str = "FAILED"


@dataclass(frozen=True)
class LostOnBoard(UploadFault):
    """The upload is listed as UPLOADED, but never reaches the payload's disk."""


@dataclass(frozen=True)
class Damaged(UploadFault):
    """The upload arrives with one byte inverted, or truncated.

    Attributes:
        at: Where the damage is, as a fraction of the file's length.
        truncated: Cut the file off there, instead of inverting a byte.
    """

    at: float = 0.5
    truncated: bool = False

    def apply(self, data: bytes) -> bytes:
        """Return `data` with the damage done."""
        index = min(int(len(data) * self.at), len(data) - 1)
        if self.truncated or not data:
            return data[:index]
        return data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :]


class WindowFault:
    """A fault in a synced payload window as it comes due. `match` is a part of `SATELLITE TYPE ID`."""


@dataclass(frozen=True)
class Skipped(WindowFault):
    """The payload is never powered on, so nothing runs and its uploads stay on the bus."""


@dataclass(frozen=True)
class PowerCut(WindowFault):
    """The payload loses power during the window.

    Attributes:
        seconds: When, in real seconds after the command starts.
    """

    seconds: float


class FileFault:
    """A fault in a file's downlink. `match` is a part of `SATELLITE NAME`."""


@dataclass(frozen=True)
class Late(FileFault):
    """The file comes down at a later contact.

    Attributes:
        seconds: The least delay after its window's end, in simulated seconds.
    """

    seconds: float


@dataclass(frozen=True)
class Repeated(FileFault):
    """The file comes down again at the following contact, under a new time stamp."""


@dataclass(frozen=True)
class Denied(FileFault):
    """The file is delivered and listed, but S3 answers 403 to every attempt to read it.

    Attributes:
        code: S3's error code. An archived object gives `InvalidObjectState`.
    """

    code: str = "AccessDenied"


class S3Fault:
    """A fault in one request to the bucket. `match` is a part of `LIST PREFIX` or `METHOD KEY`."""


@dataclass(frozen=True)
class S3Error(S3Fault):
    """S3 answers with an error.

    Attributes:
        status: The HTTP status.
        code: S3's error code.
    """

    status: int = 500
    code: str = "InternalError"


@dataclass(frozen=True)
class SlowDown(S3Error):
    """S3 asks for fewer requests."""

    status: int = 503
    code: str = "SlowDown"


@dataclass(frozen=True)
class S3Dropped(S3Fault):
    """The connection to S3 drops.

    Attributes:
        midway: It drops after half of the reply's body, instead of before the reply. A write then
            takes effect, and gets no reply.
    """

    midway: bool = False


Fault = RequestFault | RefusedSlot | UploadFault | WindowFault | FileFault | S3Fault
F = TypeVar("F", bound=Fault)


class Faults:
    """The faults to inject into a twin, as `Twin.faults`.

    Each request, booking, upload, window and file gets the first queued fault that matches it. If none does,
    the callback for its kind is asked, and returns a fault or None. Callbacks are called one at a time, so
    they may share a seeded random generator.

    Attributes:
        queued: The faults that have not been injected yet, each with its `match` text.
        latency: Real seconds added to each request to the Tasking API.
        on_request: Called with the method and path of each request.
        on_booking: Called with each request for a window that would fit.
        on_upload: Called with each accepted upload.
        on_window: Called with each synced payload window as it comes due.
        on_file: Called with each file that leaves an outbox.
        on_s3: Called with the method and key of each request to the bucket, or with `LIST` and the prefix.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.clear()

    def clear(self) -> None:
        """Remove the queued faults, callbacks and latency. Faults already injected keep their effect."""
        self.queued: list[tuple[Fault, str]] = []
        self.latency = 0.0
        self.on_request: Callable[[str, str], RequestFault | None] = lambda method, path: None
        self.on_booking: Callable[[WindowRequest], RefusedSlot | None] = lambda request: None
        self.on_upload: Callable[[UploadRecord], UploadFault | None] = lambda upload: None
        self.on_window: Callable[[WindowRecord], WindowFault | None] = lambda window: None
        self.on_file: Callable[[FileRecord], FileFault | None] = lambda file: None
        self.on_s3: Callable[[str, str], S3Fault | None] = lambda method, key: None

    def add(self, fault: Fault, match: str = "", times: int = 1) -> None:
        """Queue a fault.

        Args:
            fault: The fault. Its class decides whether it hits a request, booking, upload, window or file.
            match: Apply it only to what has this text in its description, such as `POST /tasking/window`.
            times: How many times to inject it.
        """
        with self._lock:
            self.queued += [(fault, match)] * times

    def for_request(self, method: str, path: str, query: str) -> RequestFault | None:
        return self._pick(RequestFault, f"{method} {path}?{query}", self.on_request, method, path)

    def for_booking(self, request: WindowRequest) -> RefusedSlot | None:
        return self._pick(RefusedSlot, f"{request.satellite_id} {request.type}", self.on_booking, request)

    def for_upload(self, upload: UploadRecord) -> UploadFault | None:
        description = f"{upload.satellite_id} {upload.payload} {upload.destination_path}"
        return self._pick(UploadFault, description, self.on_upload, upload)

    def for_window(self, window: WindowRecord) -> WindowFault | None:
        description = f"{window.satellite_id} {window.type} {window.id}"
        return self._pick(WindowFault, description, self.on_window, window)

    def for_file(self, file: FileRecord) -> FileFault | None:
        return self._pick(FileFault, f"{file.window.satellite_id} {file.name}", self.on_file, file)

    def for_s3(self, method: str, key: str) -> S3Fault | None:
        return self._pick(S3Fault, f"{method} {key}", self.on_s3, method, key)

    def _pick(
        self, kind: type[F], description: str, ask: Callable[..., F | None], *about: object
    ) -> F | None:
        """Take the first queued fault of this kind that matches `description`, else ask the callback."""
        with self._lock:
            for index, (fault, match) in enumerate(self.queued):
                if isinstance(fault, kind) and match in description:
                    del self.queued[index]
                    return fault
            return ask(*about)
