import dataclasses
import functools
import os
import threading
import time
from types import SimpleNamespace

import boto3
import pytest

import upmass
from support.jobs import write_job
from upmass.core.clock import Clock
from upmass.operations import Dependencies, inject
from upmass.tasking import TaskingClient
from upmass.twin import BoardOptions

START = 1_900_000_000


def skipping_clock(on_sleep):
    """A clock whose pauses take no real time."""
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        on_sleep(seconds)

    return Clock(monotonic=lambda: time.monotonic() + sum(pauses), sleep=sleep)


class Desk:
    """One user's machine, with the twin as its service."""

    def __init__(self, twin, folder):
        self.twin, self.folder = twin, folder
        self.settings, self.dependencies = twin.settings(folder / "home"), Dependencies()
        self.job = folder / "job"
        self.notes = []
        self.progress = upmass.Progress()
        self.progress.note = self.notes.append

    def use(self, **dependencies):
        """Give this desk, and its later teammates, another clock, client or store."""
        self.dependencies = dataclasses.replace(self.dependencies, **dependencies)
        self.settings = inject(self.settings, self.dependencies)
        return self

    def override_client(self, **methods):
        return self.use(client=type("Client", (TaskingClient,), methods))

    def write(self, *arguments, **keywords):
        write_job(self.job, *arguments, **keywords)
        return self

    def says(self, text, **keywords):
        """A job whose log shows which version ran."""
        # The padding makes a delta worth sending. As comments, it costs the pre-flight checks no time.
        padding = "".join(f"# value_{n} = {n * n % 997}\n" for n in range(300))
        return self.write({"main.py": f"{padding}print('said', {text!r})\n"}, **keywords)

    def deploy(self, satellites="FM1", **options):
        return self.call(upmass.deploy, satellites, self.job, **options)

    def run(self, **options):
        return self.deploy(**options).runs[0]

    def call(self, function, *arguments, **options):
        return function(*arguments, settings=self.settings, progress=self.progress, **options)

    def stage(self, run):
        return self.call(upmass.status, run.run_id).runs[0]

    def land(self, run):
        self.twin.advance_until_idle()
        return self.call(upmass.review, run.run_id)

    def heard(self, run):
        report = self.land(run)
        assert report.verdict == "pass", report.causes
        return report.log.read_text().split("\nsaid ")[1].splitlines()[0]

    def teammate(self):
        other = Desk(self.twin, self.folder / f"teammate{len(os.listdir(self.folder))}")
        other.job, other.dependencies = self.job, self.dependencies
        other.folder.mkdir()
        return other.with_store() if self.settings.store else other.use()

    def with_store(self):
        self.settings = self.twin.settings(self.settings.home, store=True)
        return self.use()

    def windows(self):
        return [window for window in self.twin.history.windows if window.cancelled_at is None]


_session, _making_client = functools.cache(boto3.Session), threading.Lock()


@pytest.fixture(autouse=True)
def _one_boto_session(monkeypatch):
    """A new session reads S3's description from disk, which takes longer than most commands here."""

    def client(*arguments, **options):
        with _making_client:
            return _session().client(*arguments, **options)

    monkeypatch.setattr("boto3.Session", lambda: SimpleNamespace(client=client))


@pytest.fixture
def twin(tmp_path):
    (tmp_path / "sensor.bin").write_bytes(b"0123456789" * 3000)
    python36 = upmass.Settings().python36
    options = BoardOptions(tmp_path / "cache", python36=python36, gpu=False, capture=tmp_path / "sensor.bin")
    with upmass.Twin(options, start=START) as twin:
        yield twin


@pytest.fixture
def desk(twin, tmp_path):
    return Desk(twin, tmp_path).says("one")


@pytest.fixture
def simulated_pauses(desk, twin):
    """The desk's pauses pass on the twin's clock, which alone then ends a list's lag."""
    twin.quirks.real_time = False
    desk.use(clock=skipping_clock(twin.advance))
