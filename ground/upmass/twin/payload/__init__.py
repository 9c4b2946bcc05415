"""The twin's payloads, which run a window's command under conditions like the board's."""

from upmass.twin.payload.board import Board, BoardOptions, NoSandboxError
from upmass.twin.payload.gpu import has_gpu

__all__ = ["Board", "BoardOptions", "NoSandboxError", "has_gpu"]
