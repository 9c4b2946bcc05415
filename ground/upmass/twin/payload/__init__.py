"""The twin's payloads, which run a window's command under conditions like the board's."""

from upmass.twin.payload.board import BoardOptions, NoSandboxError, WindowRunner
from upmass.twin.payload.gpu import has_gpu
from upmass.twin.payload.limits import WindowLimits

__all__ = ["BoardOptions", "NoSandboxError", "WindowLimits", "WindowRunner", "has_gpu"]
