"""Job folders for tests."""

import pytest

from upmass.core.errors import JobError


def job_file(top="", run='["python3", "main.py"]', files='["main.py"]', rest=""):
    """Line 1 is `name`, 2 `files`, 3 `top`, 4 `[[steps]]`, 6 `run`, and `rest` starts on 7."""
    return f'name = "trial"\nfiles = {files}\n{top}\n[[steps]]\nname = "main"\nrun = {run}\n{rest}\n'


def write_job(folder, toml=None, files=None):
    for name, content in {
        "upmass.toml": toml or job_file(),
        "main.py": "print(1)\n",
        **(files or {}),
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def refusal(call, *arguments):
    """The problems that a call must raise. Each has a fix."""
    with pytest.raises(JobError) as raised:
        call(*arguments)
    assert all(problem.fix for problem in raised.value.problems)
    return raised.value.problems
