"""Compiles a job that is one .cu file, so that `check` and `deploy` refuse one that would not build."""

import re
from pathlib import Path

from upmass.builder import BuiltJob
from upmass.core.board import BOARD, GPU_PAYLOAD
from upmass.core.disk import scratch_folder
from upmass.core.errors import JobError, Problem
from upmass.core.text import clipped, printable
from upmass.host import find_tools, sandbox_problem
from upmass.operations import Session
from upmass.results import lacks_library
from upmass.twin import BoardOptions, WindowRunner

_SECONDS = 120
_SCRIPT = """cd /persist; export PATH=/usr/local/cuda/bin:/usr/bin TMPDIR=/persist
"$@" >/outbox/log 2>&1 && >/outbox/built
# If nvcc warns about a sign, see whether it still does with a PC's signed char.
if grep -Eq '#(68|186|514)-D' /outbox/log; then
    "$@" -Xcudafe=--signed_chars -Xcicc=--signed_chars >/outbox/signed 2>&1
fi"""
_SIGN_WARNING = re.compile(r"(?m)^(.+?)\((\d+)\): warning #(?:68|186|514)-D: (.*)")
# Matches an error message from nvcc, gcc or the linker.
_ERROR = re.compile(
    r"(?m)^(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:(?:fatal |catastrophic )?error: |(?=undefined ref))(.*)"
)


def try_building(session: Session, built: BuiltJob) -> None:
    """Raise JobError with the compiler's errors. If nvcc cannot be run here, add a warning to `built`."""
    if built.job.source.suffix != ".cu":
        return
    ((name, file),) = built.job.files.items()
    tools = find_tools(session.settings)
    if not tools.cuda or sandbox_problem(tools.bubblewrap):
        fix = "`upmass doctor` says what the sandbox needs." if tools.cuda else "Run `upmass install-cuda`."
        built.warnings.append(
            Problem(name, None, "It was not compiled, so it may not build.", fix, "warning")
        )
        return
    options = BoardOptions(
        session.settings.cache, True, tools.python36, tools.cuda, gpu=False, bubblewrap=tools.bubblewrap
    )
    with scratch_folder() as scratch:
        root = Path(scratch)
        (root / "persist").mkdir()
        (root / "persist" / name).write_bytes(file.data)
        WindowRunner(options).run(
            root, GPU_PAYLOAD, ["/bin/sh", "-c", _SCRIPT, "sh", *built.job.spec.steps[0].run], _SECONDS
        )
        logs = {log.name: printable(log.read_text(errors="replace")) for log in (root / "outbox").glob("*")}
    log = logs.get("log", "")
    if "built" in logs:
        built.warnings.extend(_char_warnings(name, log, logs.get("signed", "")))
        return
    fix = f"Fix it for CUDA {BOARD.cuda} and {BOARD.nvcc_standards[-1].upper()}."
    problems = [
        Problem(name, int(found[2] or found[3]), f"nvcc says: {clipped(found[4], 300)}", fix)
        for found in _ERROR.finditer(log)
        if Path(found[1]).name == name
    ]
    if not problems and re.search("undefined reference|ptxas (error|fatal)", log):
        problems = [Problem(name, None, f"nvcc says:\n{clipped(log.strip(), 2000)}", fix)]
    if problems and not lacks_library(log):
        raise JobError([*problems[:20], *built.warnings])
    message = "It did not build here, perhaps only because this machine's CUDA is not the board's."
    built.warnings.append(Problem(name, None, message, "`upmass rehearse` shows why.", "warning"))


def _char_warnings(name: str, log: str, with_signed_char: str) -> list[Problem]:
    """Return nvcc's warnings that come only from plain char being unsigned, as it is on the board."""
    fix = "Write signed char for a PC's result, or int for what getchar returns."
    found = set(_SIGN_WARNING.findall(log)) - set(_SIGN_WARNING.findall(with_signed_char))
    return [
        Problem(name, int(line), f"char is unsigned on the board, so nvcc says: {text}", fix, "warning")
        for file, line, text in sorted(found, key=lambda each: (int(each[1]), each))
        if Path(file).name == name
    ]
