"""Small jobs, and a payload's disk that runs them with no twin in between."""

import json
import subprocess
from pathlib import Path

from upmass.builder import assemble_release
from upmass.job import load_job
from upmass.operations.uplink import Packer

RUN = "job-0123abcd"


def write_job(folder, files=None, steps=None, top="", name="job", duration=60):
    """`steps` are tables, or shell lines; by default there is one, which runs main.py."""
    folder.mkdir(parents=True, exist_ok=True)
    files = files or {}
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    lines = [f'name = "{name}"', f"duration = {duration}", f"files = {json.dumps(list(files))}", top]
    for number, step in enumerate(steps or [{"run": ["python3", "main.py"]}], 1):
        step = {"run": ["sh", "-c", step]} if isinstance(step, str) else step
        lines.append("[[steps]]")
        for key, value in {"name": f"step{number}", **step}.items():
            table = isinstance(value, dict) and ", ".join(f"{k} = {json.dumps(v)}" for k, v in value.items())
            lines.append(f"{key} = {{ {table} }}" if table else f"{key} = {json.dumps(value)}")
    (folder / "upmass.toml").write_text("\n".join(lines) + "\n")
    return folder


class Disk:
    def __init__(self, root: Path, python: Path):
        self.root, self.python = root, python
        self.store, self.outbox = root / "persist/upmass", root / "outbox"
        self.store.mkdir(parents=True)
        (root / "usr/bin").mkdir(parents=True)
        (root / "usr/bin/python3").symlink_to(python)

    def load(self, job):
        self.release = assemble_release(load_job(job), [])
        self.upload_plan = Packer(self.release).plan(None, capture=False)
        for upload in self.upload_plan.new:
            (self.store / upload.name).write_bytes(upload.data)
        return self

    def command(self, seconds=60, run=RUN, options=()):
        awaits = [f"await:{name}" for name in self.upload_plan.packs]
        return [
            str(self.store / self.upload_plan.loader),
            self.release.id,
            run,
            str(seconds),
            *options,
            *awaits,
        ]

    def start(self, env=None, **arguments):
        """As the bus does: from /, with nothing in the environment."""
        return subprocess.Popen([self.python, *self.command(**arguments)], cwd="/", env=env or {})

    def fly(self, **arguments):
        assert self.start(**arguments).wait(120) == 0
        return self.result(arguments.get("run", RUN))

    def result(self, run=RUN):
        return json.loads((self.outbox / f"{run}.result.json").read_text())

    def log(self, run=RUN):
        return (self.outbox / f"{run}.log").read_text()

    def outputs(self):
        return {path.name.removeprefix(f"{RUN}_"): path for path in self.outbox.glob(f"{RUN}_*")}
