"""Jobs that build on board, for the tests of the checks."""

import json

from support.job_folders import job_file, write_job
from upmass.builder.preflight import check_job
from upmass.core.errors import JobError


def job(folder, run=("make",), files='["*"]', rest="", **contents):
    contents = {"a.cu": "", **{name.replace("_", "."): text for name, text in contents.items()}}
    return write_job(folder / "job", job_file(run=json.dumps(run), files=files, rest=rest), contents)


def problems(folder, tools=None):
    try:
        return check_job(folder, folder.parent, tools=tools).warnings
    except JobError as error:
        return error.problems
