"""A threaded web server that logs nothing and listens on 127.0.0.1 only."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from upmass.core.errors import InputError

HOST = "127.0.0.1"


def hang_up(environ: WSGIEnvironment) -> None:
    """Drop a request's connection, so that no reply reaches its client."""
    with contextlib.suppress(OSError):
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)


class _SilentServer(ThreadedWSGIServer):
    def log(self, type: str, message: str, *args: Any) -> None:
        pass


class LoopbackServer:
    """Serves `app` from construction until `close`. `clock` gives each reply's Date header."""

    def __init__(self, app: WSGIApplication, port: int = 0, clock: Callable[[], float] = time.time) -> None:
        class Handler(WSGIRequestHandler):
            disable_nagle_algorithm = True

            def log(self, type: str, message: str, *args: Any) -> None:
                pass

            def date_time_string(self, timestamp: float | None = None) -> str:
                return super().date_time_string(clock())

        # Bind the socket here, because werkzeug would print a message and exit if the port were busy.
        try:
            listener = socket.create_server((HOST, port), backlog=256)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"The twin cannot listen on port {port}: {error}.", "Choose another, or 0 for any free port."
            ) from None
        with listener:
            port = listener.getsockname()[1]
            self._server = _SilentServer(HOST, port, app, Handler, fd=listener.fileno())
        self.url = f"http://{HOST}:{port}"
        self._address = (HOST, port)
        self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        # Wake the server with a connection. `serve_forever` polls instead, which makes every close slow.
        self._closed = True
        socket.create_connection(self._address).close()
        self._thread.join()
        self._server.server_close()

    def _serve(self) -> None:
        while not self._closed:
            self._server.handle_request()
