"""A twin, a job, and a user who types commands on one of several machines."""

import contextlib
import dataclasses
import functools
import tempfile
import traceback
from pathlib import Path
from unittest import mock

from campaign.faults import CUT_MARK, Faults, Killed
from campaign.service import plain_service
from campaign.shortcuts import shared_board, shortcuts
from upmass import Deployment, deploy, status
from upmass.builder import assemble_release
from upmass.core.errors import UpmassError
from upmass.core.progress import Progress
from upmass.job import load_job
from upmass.operations import inject
from upmass.operations.store.objects import Objects
from upmass.twin import BoardOptions, Twin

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
duration = {}
files = ["main.sh", "data.txt"]
[[steps]]
name = "main"
run = ["sh", "main.sh"]
"""
CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-S", "0", "-w", "{output}"]\n'
SIGNAL = b"what the radio heard\n"


@dataclasses.dataclass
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
    def __init__(self, folder, job, twin, seed, capture, store):
        self.folder, self.twin, self.capture = folder, twin, capture
        self.faults = Faults(twin, seed)
        self.dependencies = self.faults.dependencies()
        self.machine = "first"
        self.store = store
        """With a store the team is one machine to the judge, who then excuses no ignorance of a teammate."""
        self.choose_home = lambda: self.machine
        self._settings = functools.cache(self._new_settings)
        self.heard = []
        """All that the user was told."""
        self.warnings = []
        """The part of it that was a note, a warning or an error."""
        self.booked_from, self.cancelled_from = {}, {}
        """The machine that booked or cancelled each window."""
        self.reserved = []
        self.begin_task()
        self.releases = {}
        """What a step of each release must find, by the job's folder as it was."""
        self.job = job
        self.job.mkdir(exist_ok=True)
        self.job_tables = ""
        self.lengths = {}
        """By release, the seconds that its job file asks for the GPU's window and for the capture's."""
        self._lines = [f"{n} {hash((n, 7)) % 10**12}\n" for n in range(100)]
        self.edit(lengths=(60, 60))

    @property
    def settings(self):
        return inject(self._settings(self.folder / "homes" / self.choose_home()), self.dependencies)

    def use(self, **dependencies):
        self.dependencies = dataclasses.replace(self.dependencies, **dependencies)

    def _new_settings(self, home):
        settings = self.twin.settings(home, self.store)
        if self.twin.quirks.keys.startswith("ops/"):
            return settings
        # The user knows the bucket, and no more of where Spire puts files in it.
        return settings.model_copy(update={"downlink": settings.downlink.removesuffix("/ops")})

    def begin_task(self):
        """The user sets out to do something, which may take several tries of one command."""
        self._warned_before_task = len(self.warnings)
        self.ahead_at_task = self.ahead(None)
        self.faults.cut_off.clear()

    @property
    def warnings_of_task(self):
        return self.warnings[self._warned_before_task :]

    def reserve(self, satellite, begin, end):
        self.reserved.append((begin, end))
        self.twin.reserve(satellite, begin, end)

    def edit(self, passes=True, data=False, lengths=None):
        """`data` changes that file too. Otherwise later releases lean on an earlier one's upload."""
        version, lengths = len(self.releases), lengths or self.lengths[self.release]
        sensor = f"{CAPTURE}duration = {lengths[1]}\n"
        (self.job / "upmass.toml").write_text(
            JOB.format(lengths[0]) + sensor * self.capture + self.job_tables
        )
        script = SCRIPT.format(version=version, cut=CUT_MARK, status=0 if passes else 3)
        self._lines += [f"added in {version}\n"] * data
        (self.job / "main.sh").write_text(script)
        (self.job / "data.txt").write_text("".join(self._lines))
        release = assemble_release(load_job(self.job), [])
        runner = release.files["lib/upmass_onboard/runner.py"].data
        self.releases[release.id] = (script + "".join(self._lines)).encode() + runner + SIGNAL * self.capture
        self.release, self.passes, self.lengths[release.id] = release.id, passes, lengths

    def note(self, text):
        self.faults.check_alive()
        self.heard.append(text)
        self.warnings.append(text)

    def _show(self, value):
        self.faults.check_alive()
        self.heard.append(repr(value))
        self.warnings += [*getattr(value, "notes", ()), *getattr(value, "warnings", ())]
        self.warnings += [f"{each.message} {each.hint}" for each in getattr(value, "failures", ())]

    def type(self, call, *arguments, **options):
        """One run of one command, in a process of its own."""
        typed = Typed()

        def announce(deployment):
            self._show(deployment)
            typed.announced = deployment

        if call.__name__ in ("deploy", "move", "rollback", "apply"):
            options["announce"] = announce
        self.faults.new_process()
        try:
            typed.value = call(*arguments, settings=self.settings, progress=self, **options)
            if typed.value is not typed.announced:
                self._show(typed.value)
        except Killed:
            pass
        except UpmassError as error:
            if not self.faults.dead:
                typed.error = error
                self.heard.append("".join(traceback.format_exception(error)))
                self.note(f"{error.message} {error.hint}")
        typed.killed = self.faults.dead
        self.faults.kill_at = self.faults.rival_at = None
        self._note_machine()
        return typed

    def _note_machine(self):
        for window in self.twin.history.windows:
            self.booked_from.setdefault(window.id, self.machine)
            if window.cancelled_at is not None:
                self.cancelled_from.setdefault(window.id, self.machine)

    def deploy(self, satellites="FM1", **options):
        return self.type(deploy, satellites, self.job, **options)

    def status(self):
        """By run id."""
        typed = self.type(status)
        assert typed.succeeded, typed.error
        return {run.run_id: run for run in typed.value.runs}

    def wait(self, seconds):
        self.faults.sleep(seconds)
        self._note_machine()

    def stored(self):
        """The content of each object in the team's store."""
        if not self.store:
            return []
        objects = Objects(self.twin.settings(self.folder, store=True))
        return [objects.get(name).data for name in objects.names("")]

    def standing(self, kind=GPU):
        """The windows that were booked and not cancelled, by the twin's own history."""
        return [w for w in self.twin.history.windows if w.cancelled_at is None and kind in (None, w.type)]

    def is_same_slot(self, one, other):
        """They have one start; or, if their runs' lengths differ, one place in the calendar."""
        if (one.satellite_id, one.type) != (other.satellite_id, other.type):
            return False
        own, others = (
            {w.type: w.duration for w in self.twin.history.windows if run_id_of(w) == run_id_of(each)}
            for each in (one, other)
        )
        is_resized = any(others.get(kind, seconds) != seconds for kind, seconds in own.items())
        return one.start == other.start or (is_resized and one.start <= other.end and other.start <= one.end)

    def ahead(self, kind=GPU):
        return [window for window in self.standing(kind) if window.start > self.twin.now]


def words_of(window):
    return window.parameters["user_command"]["executable_arguments"]


def run_id_of(window):
    return words_of(window)[window.type == GPU]


def source_of(window):
    """The run whose capture this window works on, if it has none of its own."""
    return next((word.removeprefix("input:") for word in words_of(window) if word.startswith("input:")), None)


def place_of(window):
    """The place that a GPU window tells its job."""
    tags = (word.removeprefix("over:") for word in words_of(window) if word.startswith("over:"))
    return next((tuple(map(float, tag.split(","))) for tag in tags), None)


def release_of(window):
    return words_of(window)[0]


@contextlib.contextmanager
def new_world(cache, python36=None, *, seed=0, satellites=("FM1",), capture=False, quirks=None, store=False):
    """`cache` is a folder that worlds may share, one at a time."""
    signal = cache / "signal"
    if not signal.exists():
        signal.write_bytes(SIGNAL)
    # Always in the sandbox: a damaged shell script may do anything.
    board = BoardOptions(cache=cache, sandbox=True, python36=python36, gpu=False, capture=signal)
    with (
        tempfile.TemporaryDirectory(prefix="campaign-") as name,
        mock.patch("upmass.twin.twin.WindowRunner", shared_board),
        Twin(
            board,
            folder=Path(name) / "orbit",
            satellites=satellites,
            start=START,
            quirks=quirks or plain_service(),
        ) as twin,
        shortcuts(),
    ):
        yield World(Path(name), cache / "job", twin, seed, capture, store)
