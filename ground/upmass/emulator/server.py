"""The server's process: `python -m upmass.emulator.server OPTIONS`. It ends when its input closes."""

import json
import os
import resource
import socket
import sys
import threading
from typing import Any

from upmass.emulator.meter import Meter
from upmass.emulator.options import Caches, WorkLimits


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def serve(listener: int, files: list[int], caches: dict[str, str], limits: dict[str, Any]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from upmass.emulator.device import EmulatedDevice
    from upmass.emulator.programs.session import ProgramSession
    from upmass.emulator.session import ClientSession

    # Each allocation of pinned or managed memory holds a file descriptor.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    meter = Meter(*files)
    device = EmulatedDevice(Caches(**caches), meter, WorkLimits(**limits))
    meter.resume()

    def serve_one(connection: socket.socket) -> None:
        # A program that nvcc built identifies itself by sending a space first.
        is_program = connection.recv(1, socket.MSG_PEEK) == b" "
        (ProgramSession if is_program else ClientSession)(connection, device).serve()

    with socket.socket(fileno=listener) as server:
        while True:
            threading.Thread(target=serve_one, args=server.accept()[:1], daemon=True).start()


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
