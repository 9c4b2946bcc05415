"""A job's kernels and its steps on the emulator, with no twin around them."""

import json
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

import upmass_onboard
from upmass.core.images import image_libraries
from upmass.job import load_job
from upmass.kernels import compile_kernels

PREAMBLE = "from array import array\nfrom upmass_onboard import gpu\n"


@dataclass
class Step:
    status: int
    output: str
    records: list

    def said(self, key):
        return [record[key] for record in self.records if key in record]

    @property
    def value(self):
        """What a step that passed printed last, as JSON."""
        assert (self.status, self.said("fault"), self.said("unsupported")) == (0, [], []), self.output
        return json.loads(self.output.splitlines()[-1])


def build_job(folder, cache, signatures=None, library=(), files=None):
    """Writes the job, and its PTX where the board would have it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    lines = ['name = "test"', "duration = 60", "[[steps]]", 'name = "step"', 'run = ["true"]', "[kernels]"]
    lines.append(f"library = {json.dumps(list(library))}")
    if signatures:
        lines += ['module = "kernels.py"', "[kernels.signatures]"]
        lines += [f"{name} = {json.dumps(signature)}" for name, signature in signatures.items()]
    (folder / "upmass.toml").write_text("\n".join(lines))
    return stage_kernels(folder, cache)


def stage_kernels(folder, cache):
    kernels = compile_kernels(load_job(folder), cache)
    for kernel in kernels:
        (folder / kernel.path).parent.mkdir(exist_ok=True)
        (folder / kernel.path).write_bytes(kernel.ptx)
    return kernels


def link_image_libraries(rehearsal):
    """As the twin does for each window."""
    for name, library in image_libraries().items():
        Path(rehearsal, name).symlink_to(library)


class Steps:
    """Runs scripts in Python 3.6, with the variables that the runner would give them."""

    def __init__(self, python, job, emulator_folder):
        self.python, self.job, self.folder = python, job, emulator_folder
        self.count = 0

    def start(self, script):
        self.count += 1
        records = self.job / f"records-{self.count}"
        records.write_text("")
        process = subprocess.Popen(
            [self.python, "-B", "-u", "-c", PREAMBLE + "import json\n" + textwrap.dedent(script)],
            cwd=self.job,
            env={
                "PYTHONPATH": str(Path(upmass_onboard.__file__).parents[1]),
                "UPMASS_REHEARSAL": str(self.folder),
                "UPMASS_JOB": str(self.job),
                "UPMASS_RECORDS": str(records),
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        process.records = records
        return process

    def finish(self, process):
        try:
            output = process.communicate(timeout=300)[0]
        finally:
            process.kill()
        return Step(
            process.returncode, output, list(map(json.loads, process.records.read_text().splitlines()))
        )

    def run(self, script):
        return self.finish(self.start(script))
