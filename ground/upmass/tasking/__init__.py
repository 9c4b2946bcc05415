"""A typed client for Spire's Tasking API. It knows nothing of jobs."""

from upmass.core.window_parameters import AdcsConfig, CopyFrom
from upmass.tasking.client import TaskingClient
from upmass.tasking.errors import Refused, Unauthorized, Unconfirmed, Unreachable
from upmass.tasking.exchange import NoReply, exchange as send_request
from upmass.tasking.limits import CONTACT_SECONDS, MAX_UPLOAD_BYTES, PADDING, UPLINK_BYTES_PER_DAY, Padding
from upmass.tasking.models import Booked, Satellite, Span, Upload, Window, WindowRequest
from upmass.tasking.parameters import UserCommand, WindowParameters
from upmass.tasking.transport import TWIN_HEADER

__all__ = [
    "CONTACT_SECONDS",
    "MAX_UPLOAD_BYTES",
    "PADDING",
    "TWIN_HEADER",
    "UPLINK_BYTES_PER_DAY",
    "AdcsConfig",
    "Booked",
    "CopyFrom",
    "NoReply",
    "Padding",
    "Refused",
    "Satellite",
    "Span",
    "TaskingClient",
    "Unauthorized",
    "Unconfirmed",
    "Unreachable",
    "Upload",
    "UserCommand",
    "Window",
    "WindowParameters",
    "WindowRequest",
    "send_request",
]
