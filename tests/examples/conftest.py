import itertools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import upmass
import upmass_onboard
from support.emulator import link_image_libraries
from upmass.emulator import Emulator
from upmass.job import load_job


@pytest.fixture(scope="session")
def example_settings(tmp_path_factory):
    """One cache for all, so that the emulator compiles each kernel once."""
    return upmass.Settings(home=tmp_path_factory.mktemp("examples"))


@pytest.fixture(scope="session")
def rehearse(example_settings, python36, bubblewrap, tmp_path_factory):
    """Through the twin, in the sandbox. Returns the report and the folder of downlinked files."""

    def rehearse(job, **options):
        out = tmp_path_factory.mktemp("down")
        report = upmass.rehearse(
            job, out=out, settings=example_settings, python36=python36, gpu=False, **options
        )
        assert report.partly_checked == []
        held = {condition.name for condition in report.conditions if condition.held}
        assert {"Python 3.6", "read-only system"} <= held
        return report, out

    return rehearse


@pytest.fixture(scope="session")
def run_step(example_settings, python36, tmp_path_factory):
    """A job's one step alone, as built, on an emulator that stays up: for cases too many to rehearse each.

    Returns a folder like a run's, or raises RuntimeError with the step's last words.
    """
    top, numbers, built = tmp_path_factory.mktemp("steps"), itertools.count(), set()

    def run_step(job, capture="", inbox="", **parameters):
        if job not in built:
            upmass.build(job, top / job.name, settings=example_settings)
            built.add(job)
        spec, folder = load_job(job).spec, shutil.copytree(top / job.name, top / str(next(numbers)))
        records = folder / "records"
        env = {f"PARAM_{name}": value for name, value in (spec.parameters | parameters).items()}
        env |= {"CAPTURE": capture, "INBOX": inbox, "UPMASS_RECORDS": records, "UPMASS_REHEARSAL": meeting}
        env |= {"PYTHONPATH": Path(upmass_onboard.__file__).parents[1], "PYTHONDONTWRITEBYTECODE": 1}
        done = subprocess.run(
            [python36, *spec.steps[0].run[1:]],
            cwd=folder,
            env={name: str(value) for name, value in env.items()},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        lines = [json.loads(line) for line in records.read_text().splitlines()]
        result = {kind: [line[kind] for line in lines if kind in line] for kind in ("figures", "tables")}
        (folder / "step.result.json").write_text(json.dumps({"run_id": "step", "verdict": "pass", **result}))
        for output in [path for pattern in spec.outputs for path in folder.glob(pattern)]:
            output.rename(folder / f"step_{output.name}")
        return folder

    # Not under pytest's folders, whose paths are too long for a socket.
    with tempfile.TemporaryDirectory() as meeting, Emulator(Path(meeting), example_settings.cache):
        link_image_libraries(meeting)
        yield run_step
