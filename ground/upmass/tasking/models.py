"""The Tasking API's requests and replies. Times are Unix seconds, ids are opaque, and states are text."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class WireModel(BaseModel):
    """A model that keeps unknown fields in `model_extra`, so that new ones do not break the client."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Satellite(WireModel):
    """A satellite that the token may task.

    Attributes:
        id: Spire's name for it, such as `FM1`.
        norad_id: Its NORAD catalogue number, if the service gives one.
        supported_windows: The window types that it accepts, such as `PAYLOAD_SABERTOOTH`.
        supported_payloads: The payloads that accept uploads, such as `SABERTOOTH`.
    """

    id: str
    norad_id: str | None = None
    supported_windows: list[str] = []
    supported_payloads: list[str] = []


class Span(WireModel):
    """A period of time.

    Attributes:
        start: When it begins, in Unix seconds.
        end: When it ends, in Unix seconds.
    """

    start: int
    end: int


class AvailabilityReply(WireModel):
    """The reply of the availability endpoint."""

    available: list[Span] = []


class Upload(WireModel):
    """A file that was queued for a satellite.

    Attributes:
        id: The service's id for the upload.
        satellite_id: The satellite that it goes to.
        payload: The payload that it goes to, such as `SABERTOOTH`.
        destination_path: Its absolute path on that payload.
        executable: Whether it is made executable.
        status: `PENDING`, `UPLOADING`, `UPLOADED` (it has reached the satellite's bus), or an undocumented
            value.
    """

    id: str
    satellite_id: str
    payload: str
    destination_path: str
    executable: bool = False
    status: str


class WindowRequest(WireModel):
    """A window to book: a period in which a payload is powered and runs a command.

    Attributes:
        type: The kind of window, such as `PAYLOAD_SABERTOOTH`.
        satellite_id: The satellite, such as `FM1`.
        start: When it begins, in Unix seconds.
        duration: Its length in seconds, without the padding around it.
        parameters: What it does. `WindowParameters(...).to_wire()` builds and checks this.
    """

    type: str
    satellite_id: str
    start: int
    duration: int
    parameters: dict[str, Any] = {}

    @property
    def end(self) -> int:
        """When the window ends, in Unix seconds."""
        return self.start + self.duration


class Window(WindowRequest):
    """A booked window.

    Attributes:
        type, satellite_id, start, duration, parameters: As in the `WindowRequest` that booked it.
        id: The service's id for the window.
        state: `PENDING_SYNC`, `SYNCED` (the satellite has it), or an undocumented value.
    """

    id: str
    state: str


class Booked(WireModel):
    """The service's reply to a booking or an upload.

    Attributes:
        id: The id of the new window or upload.
        paired_id: For a `LEASE_ISL`, the id of the receiving satellite's window.
    """

    id: str = Field(min_length=1)
    paired_id: str | None = None
