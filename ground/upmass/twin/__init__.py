"""A simulation of Spire's service on loopback: the Tasking API, S3, a clock, and payloads that run jobs."""

from upmass.twin.inbox import Inbox
from upmass.twin.payload import BoardOptions, NoSandboxError, WindowRunner, has_gpu
from upmass.twin.quirks import Quirks
from upmass.twin.twin import Twin

__all__ = ["BoardOptions", "Inbox", "NoSandboxError", "Quirks", "Twin", "WindowRunner", "has_gpu"]
