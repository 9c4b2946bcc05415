"""A twin, a job, and a user who types commands on one of several machines."""

import contextlib
import functools
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import boto3

from campaign.faults import CUT_MARK, Faults, Killed
from upmass import Deployment, deploy, status
from upmass.builder import assemble_release
from upmass.core.errors import UpmassError
from upmass.core.progress import Progress
from upmass.job import load_job
from upmass.operations.uplink import pack
from upmass.twin import BoardOptions, Twin
from upmass.twin.payload import Board

START = 1_900_000_000
GPU = "PAYLOAD_SABERTOOTH"

# It leaves its own evidence on the payload's disk: every file that it ran with, then how it ended.
SCRIPT = """#!/bin/sh
# version {version}
cat main.sh data.txt ../lib/upmass_onboard/runner.py $CAPTURE > "$PERSIST/seen.tmp"
mv "$PERSIST/seen.tmp" "$PERSIST/$UPMASS_RUN_ID.seen"
if [ -e "$PERSIST/{cut}" ]; then kill -9 $PPID; exit; fi
echo {status} > "$PERSIST/$UPMASS_RUN_ID.ended"
exit {status}
"""
JOB = """name = "trial"
duration = 60
files = ["main.sh", "data.txt"]
[[steps]]
name = "main"
run = ["sh", "main.sh"]
"""
CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-w", "{output}"]\n'
SIGNAL = b"what the radio heard\n"

# These only save time, as does leaving out the GPU's stand-in, which the job never calls.
_SESSION = functools.cache(boto3.Session)
_BOARD = functools.cache(Board)
_COMPRESS = functools.lru_cache(1000)(pack._compress)


@dataclass
class Typed:
    """What the user has in front of them after one command."""

    value: object = None
    error: UpmassError | None = None
    announced: Deployment | None = None
    killed: bool = False

    @property
    def succeeded(self):
        """As far as the user can tell: a kill after the announcement changes nothing for them."""
        return not self.announced.failures if self.announced else not (self.killed or self.error)


class World(Progress):
    def __init__(self, folder, twin, seed, capture):
        self.folder, self.twin, self.capture = folder, twin, capture
        self.faults = Faults(twin, seed)
        self.machine = "first"
        self._settings = functools.cache(twin.settings)
        self.heard = []
        """All that the user was told."""
        self.booked_from = {}
        """The machine that booked each window."""
        self.releases = {}
        """What a step of each release must find, by the job's folder as it was."""
        self.job = folder / "job"
        self.job.mkdir()
        (self.job / "upmass.toml").write_text(JOB + CAPTURE * capture)
        self._lines = [f"{n} {hash((n, 7)) % 10**12}\n" for n in range(100)]
        self.edit()

    @property
    def settings(self):
        return self._settings(self.folder / "homes" / self.machine)

    def edit(self, passes=True, data=False):
        """`data` changes that file too. Otherwise later releases lean on an earlier one's upload."""
        version = len(self.releases)
        script = SCRIPT.format(version=version, cut=CUT_MARK, status=0 if passes else 3)
        self._lines += [f"added in {version}\n"] * data
        (self.job / "main.sh").write_text(script)
        (self.job / "data.txt").write_text("".join(self._lines))
        release = assemble_release(load_job(self.job), [])
        runner = release.files["lib/upmass_onboard/runner.py"].data
        self.releases[release.id] = (script + "".join(self._lines)).encode() + runner + SIGNAL * self.capture
        self.release, self.passes = release.id, passes

    def note(self, text):
        self.faults.check_alive()
        self.heard.append(text)

    def type(self, call, *arguments, **options):
        """One run of one command, in a process of its own."""
        typed = Typed()

        def announce(deployment):
            self.note(deployment.model_dump_json())
            typed.announced = deployment

        if call.__module__.startswith("upmass.api.flying") and call.__name__ != "cancel":
            options["announce"] = announce
        self.faults.new_process()
        try:
            typed.value = call(*arguments, settings=self.settings, progress=self, **options)
            self.note(repr(typed.value))
        except Killed:
            pass
        except UpmassError as error:
            if not self.faults.dead:
                typed.error = error
                self.note("".join(traceback.format_exception(error)))
        typed.killed = self.faults.dead
        self.faults.kill_at = None
        for window in self.twin.history.windows:
            self.booked_from.setdefault(window.id, self.machine)
        return typed

    def deploy(self, satellites="FM1", **options):
        return self.type(deploy, satellites, self.job, **options)

    def status(self):
        """By run id."""
        typed = self.type(status)
        assert typed.succeeded, typed.error
        return {run.run_id: run for run in typed.value.runs}

    def wait(self, seconds):
        self.faults.sleep(seconds)
        for window in self.twin.history.windows:
            self.booked_from.setdefault(window.id, self.machine)
        self.twin.advance(seconds)

    def standing(self, kind=GPU):
        """The windows that were booked and not cancelled, by the twin's own history."""
        return [w for w in self.twin.history.windows if w.cancelled_at is None and kind in (None, w.type)]

    def ahead(self, kind=GPU):
        return [window for window in self.standing(kind) if window.start > self.twin.now]


def run_id_of(window):
    return window.parameters["user_command"]["executable_arguments"][window.type == GPU]


def release_of(window):
    return window.parameters["user_command"]["executable_arguments"][0]


def _one_session():
    """In place of boto3.Session: the real one, with one real client for all the commands of a world."""
    clients = []

    def session(**keys):
        def client(*arguments, **options):
            if not clients:
                clients.append(_SESSION(**keys).client(*arguments, **options))
            return clients[0]

        return mock.Mock(wraps=_SESSION(**keys), client=client)

    return session


@contextlib.contextmanager
def new_world(cache, python36=None, *, seed=0, satellites=("FM1",), capture=False):
    """`cache` is a folder that worlds may share."""
    signal = cache / "signal"
    if not signal.exists():
        signal.write_bytes(SIGNAL)
    # Always in the sandbox: a damaged shell script may do anything.
    board = BoardOptions(cache=cache, sandbox=True, python36=python36, gpu=False, capture=signal)
    with (
        tempfile.TemporaryDirectory(prefix="campaign-") as name,
        Twin(board, folder=Path(name) / "orbit", satellites=satellites, start=START) as twin,
    ):
        twin.board = _BOARD(board)
        world = World(Path(name), twin, seed, capture)
        with (
            world.faults.installed(),
            mock.patch("boto3.Session", _one_session()),
            mock.patch("upmass.twin.payload.board.StandIn", lambda *_: contextlib.nullcontext()),
            mock.patch.object(pack, "_compress", _COMPRESS),
        ):
            yield world
