"""The twin's payloads, which run a window's command under conditions like the board's."""

from upmass.twin.payload.board import BoardOptions, NoSandboxError, WindowRunner
from upmass.twin.payload.gpu import has_gpu

__all__ = ["BoardOptions", "NoSandboxError", "WindowRunner", "has_gpu"]
