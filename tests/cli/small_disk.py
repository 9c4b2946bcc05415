"""Runs commands beside a small disk, `small/`, which is first filled until a given number of bytes is free.

It reads a JSON list of `[free, variables, arguments]`, and prints each one's exit status and output.
"""

import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from upmass.cli import app
from upmass.cli.exits import guarded


def run(free, variables, arguments):
    filler = Path("small/filler")
    filler.unlink(missing_ok=True)
    filler.write_bytes(bytes(max(0, shutil.disk_usage("small").free - free)))
    sys.argv, tempfile.tempdir = ["upmass", *arguments], None
    said = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with (
        mock.patch.dict(os.environ, variables),
        contextlib.redirect_stdout(said),
        contextlib.redirect_stderr(said),
    ):
        try:
            status = guarded(app)
        except SystemExit as ended:
            status = ended.code
    return status, said.buffer.getvalue().decode()


if __name__ == "__main__":
    print(json.dumps([run(*each) for each in json.load(sys.stdin)]))
