"""Explains a step that failed in a rehearsal because this machine lacks a tool that the board has.

This only adds causes. The verdict becomes `unknown` if the missing tools explain every other cause.
"""

import re
from collections.abc import Iterator

from upmass.core.board import BOARD
from upmass.results.report import Cause, Report
from upmass.results.result import Result, ResultStep

KIND = "lacking_tool"
INSTALL_CUDA = "Run `upmass install-cuda`, and rehearse again."
_FROM_INSTALL_CUDA = {"nvcc", "ptxas", "nvlink", "make", "gcc", "g++", "cc", "c++"}
_PATH_FROM_INSTALL_CUDA = re.compile(r"/usr/local/cuda(-10\.0)?(/bin/nvcc|/samples|/include|/lib64)?/?")

# The kinds of failure that a missing command can lead to.
_CONSEQUENCES = {
    "missing_file",
    "missing_upload",
    "missing_command",
    "make",
    "step",
    "error",
    "unsupported",
    KIND,
}
_KNOCK_ON_ERROR = re.compile(
    r"CalledProcessError: .* exit status (?:127|2)\b|CMake Error|\bCUDA_ERROR_NOT_SUPPORTED"
)

# Only the compiler's message shows which header or library it lacked.
_LIBRARIES = (
    r"(?:cudnn|cusparse|cusolver|npp|nvrtc|nvgraph|nvml|nvToolsExt|nvtx|Nv[A-Z]|nvinfer|nvparsers|opencv)"
)
_LACKING_LIBRARY = re.compile(
    rf"error: ({_LIBRARIES}[\w/.]*|arm_neon\.h|thrust/\S*/pinned_allocator\.h): No such file"
    rf"|cannot find -l({_LIBRARIES}(?:_\w+|(?<=npp)\w+)?)\b"
    r"|error: (texture|surface) is not a template|nvlink error.*'__cuda(CDP)"
)
_COMPILE_ERROR = re.compile(r"(?:\(\d+\)|:\d+): (?:fatal )?error")
_FEATURES = {"texture": "texture references", "surface": "surface references", "CDP": "dynamic parallelism"}
_LACKING_PART = {
    "samples": re.compile(
        r"/usr/local/cuda(?:-10\.0)?/samples\S*: No such file|can't cd to /usr/local/cuda\S*/samples"
    ),
    "include": re.compile(r"error: (?:cuda|cublas|cufft|curand)\w*\.h: No such file"),
}


def explain_lacking_tools(report: Report, result: Result) -> None:
    """Add a cause for each thing that a failed step lacked. If they explain all, the verdict is unknown."""
    if not (result.rehearsal and report.verdict == "fail"):
        return
    explained: list[Cause] = []
    untested = None
    all_explained = True
    for step in _steps_to_explain(report, result):
        if step.status == "fail" and step.reason and step.exit_code is not None:
            all_explained = False  # the emulator found a fault
        elif step.status == "fail":
            own = [cause for cause in report.causes if cause.step == step.name or cause.file]
            lacked = [_lacking_command(step, name) for name in step.lacking]
            for cause in own:
                if found := list(_lacking_files(step, cause, result)):
                    lacked += found
                    explained += [] if _shows_another_error(cause) else [cause]
            explained += (
                cause for cause in own if cause.kind in _CONSEQUENCES or _KNOCK_ON_ERROR.search(cause.message)
            )
            if untested and not lacked and all(cause in explained for cause in own):
                message = (
                    f"Step {step.name} may have failed only because step {untested.name} was not tested."
                )
                lacked = [Cause(kind=KIND, step=step.name, message=message, hint=_hint_for_skip(untested))]
            report.causes += lacked
            explained += lacked
            all_explained &= bool(lacked)
            untested = untested or (step if lacked else None)
        elif step.status == "skipped" or step.lacking:
            untested = untested or step
    if untested:
        explained += (cause for cause in report.causes if cause.kind == "missing_output")
    if all_explained and all(cause in explained or cause.kind == "unsupported" for cause in report.causes):
        report.verdict = "unknown"
        report.causes.sort(key=lambda cause: cause.kind != KIND)


def _shows_another_error(cause: Cause) -> bool:
    """Whether the cause has a compile error besides a missing header.

    A missing header stops its file's compilation, so any other error is a real one in another file.
    """
    lines = [line.text for line in cause.lines]
    lacks_header = any("No such file" in text for text in lines)
    return lacks_header and any(_COMPILE_ERROR.search(text) and "No such file" not in text for text in lines)


def _steps_to_explain(report: Report, result: Result) -> list[ResultStep]:
    """Return the steps. If only the job's own log file shows the failure, merge them into a failed one."""
    if any(step.status == "fail" for step in result.steps) or not any(cause.file for cause in report.causes):
        return result.steps
    ran = [step for step in result.steps if step.status == "pass"]
    lacking = sorted({name for step in ran for name in step.lacking})
    blamed = next((step for step in ran if step.lacking), ran[-1])
    skipped = [step for step in result.steps if step.status == "skipped"]
    return [*skipped, ResultStep(name=blamed.name, status="fail", lacking=lacking)]


def lacks_library(output: str) -> bool:
    """Whether a compiler's output shows that it lacks something that the board's has."""
    return bool(_LACKING_LIBRARY.search(output))


def _how_to_get(name: str) -> str:
    """Return advice on how to make this command available to a rehearsal."""
    if name in _FROM_INSTALL_CUDA:
        return INSTALL_CUDA
    if name in BOARD.cuda_commands:
        return "Rehearse with --cuda DIR, a toolkit that has it."
    return "Install it in /usr/bin, and rehearse again."


def ways_to_close_gaps(result: Result) -> Iterator[str]:
    """Yield a sentence on each gap of a rehearsal that an installation would close."""
    for step in result.steps if result.rehearsal else ():
        if step.status == "skipped" and (hint := _hint_for_skip(step)):
            yield f"Steps that need nvcc or NVIDIA's samples were skipped. {hint}"
        for name in step.lacking if step.status == "pass" else ():
            yield f"Step {step.name} went on without {name}, which the board has. {_how_to_get(name)}"


def _hint_for_skip(step: ResultStep) -> str:
    return INSTALL_CUDA if _PATH_FROM_INSTALL_CUDA.fullmatch(step.unmet_need or "") else ""


def _lacking_command(step: ResultStep, name: str) -> Cause:
    message = f"The board has {name}, and this rehearsal does not, so the step is untested."
    return Cause(kind=KIND, step=step.name, message=message, hint=_how_to_get(name))


def _lacking_files(step: ResultStep, cause: Cause, result: Result) -> Iterator[Cause]:
    text = "\n".join(line.text for line in cause.lines)
    if found := _LACKING_LIBRARY.search(text):
        what = found[1] or _FEATURES.get(found[3] or found[4]) or f"lib{found[2]}"
        message = f"The board has {what}, and this rehearsal's compiler does not, so the step is untested."
        hint = "To skip the step here, give it `needs` with a path that only the board has."
        yield Cause(kind=KIND, step=step.name, message=message, hint=hint)
    for part, pattern in _LACKING_PART.items():
        if part not in result.cuda and pattern.search(text):
            message = (
                f"The board has /usr/local/cuda/{part}, and this rehearsal does not, so the step is untested."
            )
            yield Cause(kind=KIND, step=step.name, message=message, hint=INSTALL_CUDA)
