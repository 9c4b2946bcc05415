"""The job's connection to the server. session.py describes the protocol."""

import atexit
import json
import os
import socket
import sys
import threading
import time
from typing import Any, List, Optional, Set, Tuple

from upmass_onboard import REHEARSAL
from upmass_onboard.record import emit

EXIT_REASON_AT = 24
NOT_INITIALIZED, NOT_SUPPORTED = 3, 801
AFTER_FORK = (
    "the GPU was opened before a fork, so the child process cannot use it. Fork before the first GPU call"
)


class CallError(Exception):
    """A CUDA call failed. Creating one records it in the run's result, even if the job catches it."""

    def __init__(self, code: int = NOT_SUPPORTED, **record: str) -> None:
        emit(**record)
        self.code = code
        self.text = record.get("fault") or "the emulator cannot run this: " + record["unsupported"]


class Connection:
    """This process's connection, opened at the first request. Closing it frees its device memory."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.lock = threading.Lock()
        self.socket: Optional[socket.socket] = None
        self.lost = ""
        self.to_free: List[int] = []
        self.started: Set[str] = set()

    def start(self, library: str) -> None:
        """Have the server count the memory that CUDA or one of its libraries takes for itself."""
        if library not in self.started:
            self.ask("start", library)
            self.started.add(library)

    def ask(self, *request: Any, host: Any = None) -> Any:
        """Send a request and return its value. `host` is the host buffer of a read or a write."""
        if os.getpid() != self.process:
            raise CallError(NOT_INITIALIZED, fault=AFTER_FORK)
        with self.lock:
            while self.to_free:
                self._exchange(("free", self.to_free.pop()))
            return self._exchange(request, host)

    def free(self, address: int) -> None:
        """Free device memory, or defer that: the garbage collector may call this during a request."""
        if self.lost or sys.is_finalizing() or os.getpid() != self.process:
            return
        if self.lock.locked():
            self.to_free.append(address)
        else:
            self.ask("free", address)

    def finish(self) -> None:
        """Fetch the last of the estimates, unless another thread is still in a call."""
        if self.socket and not self.lost and os.getpid() == self.process and not self.lock.locked():
            for record in self.ask("finish"):
                emit(**record)

    def _exchange(self, request: Tuple[Any, ...], host: Any = None) -> Any:
        if self.lost:
            raise CallError(unsupported=self.lost)
        self.lost = "a call to the GPU after one that was interrupted"
        try:
            reply = self._talk(request, host)
        except (ConnectionError, EOFError):
            self.lost = "the emulator crashed during a %s (%s)" % (request[0], _exit_reason())
            raise CallError(unsupported=self.lost) from None
        self.lost = ""
        sys.stdout.write(reply.pop("printed"))
        for record in reply.pop("records"):
            emit(**record)
        if "code" in reply:
            raise CallError(**reply)
        return reply["value"]

    def _talk(self, request: Tuple[Any, ...], host: Any) -> Any:
        if not self.socket:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(None)
            self.socket.connect(REHEARSAL + "/socket")
            self.reader = self.socket.makefile("rb")
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        reply = json.loads(line.decode())
        if host and "code" not in reply:
            if request[0] == "write":
                self.socket.sendall(host)
            elif self.reader.readinto(host) != len(host):
                raise EOFError
        return reply


def _exit_reason() -> str:
    for _ in range(100):
        with open(REHEARSAL + "/meter", "rb") as meter:
            words = meter.read()[EXIT_REASON_AT:].partition(b"\n")[0]
        if words:
            return words.decode(errors="replace")
        time.sleep(0.05)
    return "cause unknown"


server = Connection()
atexit.register(server.finish)
