"""The server's process: `python -m upmass.emulator.server OPTIONS`. It ends when its input closes."""

import json
import os
import socket
import sys
import threading
from pathlib import Path

from upmass.emulator.meter import Meter


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def serve(listener: int, files: list[int], cache: str, launch_seconds: float, total_seconds: float) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from upmass.emulator.device import EmulatedDevice
    from upmass.emulator.session import ClientSession

    meter = Meter(*files)
    device = EmulatedDevice(Path(cache), meter, launch_seconds, total_seconds)
    meter.resume()
    with socket.socket(fileno=listener) as server:
        while True:
            threading.Thread(target=ClientSession(server.accept()[0], device).serve, daemon=True).start()


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
