"""Sets the emulator up for one window, and starts its server when a process of the job first calls."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from upmass.core.errors import InputError
from upmass.emulator.meter import GpuMemory, Meter
from upmass.emulator.options import Caches, WorkLimits, machine_code_folder

# The on-board runtime looks for client/hook.py under this name. Stored releases do too, so it cannot change.
HOOK = "stand_in.py"
CLIENT = Path(__file__).parent / "client"


class Emulator:
    """The GPU's emulator, as a context manager that serves one window.

    Args:
        folder: Where to put the client and its socket. The job finds it through UPMASS_REHEARSAL.
        cache: The cache for translated kernels. Line maps and checked builds are looked for there too.
        limits: How much work it may do, if not the documented amounts.
    """

    def __init__(self, folder: Path, cache: Path, limits: WorkLimits | None = None) -> None:
        self._folder = folder
        caches = Caches(str(cache.resolve()), str(machine_code_folder(cache)))
        self._options = {"caches": asdict(caches), "limits": asdict(limits or WorkLimits())}
        self._meter: Meter | None = None
        self._final_seconds = 0.0

    @property
    def paused_seconds(self) -> float:
        """The time spent starting, compiling and running kernels so far, which the job's clock leaves out."""
        return self._meter.paused_seconds if self._meter else self._final_seconds

    @property
    def memory(self) -> GpuMemory:
        """What the job holds for the GPU now."""
        return self._meter.memory if self._meter else GpuMemory()

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        # The job can put symbolic links in this folder, so every file is opened now, before it runs.
        package = self._folder / "upmass_emulator"
        shutil.rmtree(package, ignore_errors=True)
        for name in ("socket", "meter", HOOK, package.name):
            (self._folder / name).unlink(missing_ok=True)
        package.mkdir()
        for file in CLIENT.glob("*.py"):
            shutil.copyfile(file, self._folder / HOOK if file.stem == "hook" else package / file.name)
        with ExitStack() as stack:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            try:
                listener.bind(str(self._folder / "socket"))
            except OSError as error:
                raise InputError(
                    f"The emulator cannot make a socket in {self._folder}: {error}.",
                    "Set TMPDIR to a local folder with a short path.",
                ) from None
            listener.listen()
            private = stack.enter_context(TemporaryFile())
            public = stack.enter_context((self._folder / "meter").open("xb"))
            self._meter = meter = Meter(private.fileno(), public.fileno())
            meter.reset()
            stack.callback(self._close_meter)

            # The server's stdin. It exits when the other end closes, which also happens if this process dies.
            lifeline, held = socket.socketpair()
            stack.enter_context(lifeline)
            supervisor = threading.Thread(
                target=self._supervise, args=(listener, lifeline, meter), daemon=True
            )
            supervisor.start()
            stack.callback(supervisor.join)
            stack.enter_context(held)
            stack.callback(
                held.shutdown, socket.SHUT_RDWR
            )  # closing is not enough if this process has forked
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _close_meter(self) -> None:
        self._final_seconds, self._meter = self.paused_seconds, None

    def _supervise(self, listener: socket.socket, lifeline: socket.socket, meter: Meter) -> None:
        """Start a server when a process connects, and again after a crash, until the context closes."""
        while lifeline not in select.select([listener, lifeline], [], [])[0]:
            meter.set_exit_reason("")
            with meter.paused():
                ending = self._run_server(listener, lifeline, meter)
            meter.set_memory(GpuMemory())
            meter.set_exit_reason(ending)
            # Drop the waiting connections, or a server that cannot start would be restarted for ever.
            while select.select([listener], [], [], 0)[0]:
                listener.accept()[0].close()

    def _run_server(self, listener: socket.socket, lifeline: socket.socket, meter: Meter) -> str:
        """Run the server until it exits, and describe how it ended."""
        options = {"listener": listener.fileno(), "files": meter.files, **self._options}
        # numba compiles the runtime, and the user's own settings for it must not change that.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        with TemporaryFile() as errors:
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server", json.dumps(options)],
                stdin=lifeline.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=(listener.fileno(), *meter.files),
                env=environment | {"NUMBA_OPT": "0"},  # native.py optimises it
                start_new_session=True,
            )
            status = server.wait()
            errors.seek(0)
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"{signal.strsignal(-status) if status < 0 else f'exit status {status}'} {last_line}".strip()
