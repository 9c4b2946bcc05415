"""Records of everything that the twin was asked and did. They are updated as the simulation goes on.

Times are simulated Unix seconds. A record's `fault` is the fault that was injected into it, or None.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from upmass.tasking import PADDING


@dataclass
class RequestRecord:
    """One request to the Tasking API."""

    time: float
    method: str
    path: str
    query: dict[str, str]
    fault: object = None
    status: int | None = None  # what the API itself answered; None if the request never reached it


@dataclass
class UploadRecord:
    """One accepted upload, with its content and its progress towards the payload's disk."""

    id: str
    satellite_id: str
    payload: str
    destination_path: str
    executable: bool
    data: bytes = field(repr=False)
    posted_at: float
    fault: object = None
    sent_bytes: int = 0
    uploaded_at: float | None = None
    placed_at: float | None = None  # when it left the bus's holding area for the payload's disk
    failed_as: str | None = None  # its status, once the service has given up on it

    @property
    def status(self) -> str:
        if self.failed_as is not None:
            return self.failed_as
        if self.uploaded_at is not None:
            return "UPLOADED"
        return "UPLOADING" if self.sent_bytes else "PENDING"


@dataclass
class WindowRecord:
    """One booked window. `outcome` says what became of it."""

    id: str
    type: str
    satellite_id: str
    start: int
    duration: int
    parameters: dict[str, Any]
    booked_at: float
    paired_id: str | None = None
    fault: object = None
    synced_at: float | None = None
    cancelled_at: float | None = None  # on the ground; the satellite learns of it at the next contact
    outcome: Literal["ahead", "starting", "ran", "unsynced", "skipped", "cancelled"] = "ahead"
    cancel_synced_at: float | None = None  # the first contact after its cancellation

    @property
    def is_being_cancelled(self) -> bool:
        """Whether it is cancelled on the ground, and no contact has come since."""
        return self.cancelled_at is not None and self.cancel_synced_at is None

    @property
    def state(self) -> str:
        return "PENDING_SYNC" if self.synced_at is None else "SYNCED"

    @property
    def payload(self) -> str | None:
        return self.type.removeprefix("PAYLOAD_") if self.type.startswith("PAYLOAD_") else None

    @property
    def end(self) -> int:
        return self.start + self.duration

    @property
    def power_on(self) -> int:
        """When the padding before the window begins."""
        return self.start - PADDING[self.type].before

    @property
    def power_off(self) -> int:
        """When the padding after the window ends."""
        return self.end + PADDING[self.type].after


@dataclass
class FileRecord:
    """A file taken from an outbox. `keys` are where it landed in the bucket."""

    window: WindowRecord = field(repr=False)
    name: str
    size: int
    fault: object = None
    keys: list[str] = field(default_factory=list)
    delivered_at: float | None = None


@dataclass
class TwinHistory:
    """What a twin has seen, as `Twin.history`. Each list is in order of arrival.

    Attributes:
        requests: Every request to the Tasking API.
        uploads: Every accepted upload.
        windows: Every booked window, including cancelled ones.
        files: Every file taken from an outbox.
        notes: What the satellite's bus failed to do. The real service would not report these.
    """

    requests: list[RequestRecord] = field(default_factory=list)
    uploads: list[UploadRecord] = field(default_factory=list)
    windows: list[WindowRecord] = field(default_factory=list)
    files: list[FileRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
