"""The commands that work on a job on the ground."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.options import keywords, takes
from upmass.cli.output import TERMINAL, console, note, print_json, say, show, table
from upmass.cli.results import (
    FOR_CI,
    check_report_files,
    errors_in_junit,
    finish_with,
    report_keywords,
    save_report,
)

if TYPE_CHECKING:
    from upmass import Built, ModelFacts


@takes(options.OUT, *options.REPORT, *options.BOARD, options.HOME)
def demo(**flags: Any) -> None:
    """Fly the CUDA demo on a simulated satellite. It needs no account and no GPU."""
    from upmass.cli.demo import show_demo

    check_report_files(flags)
    report = upmass.demo(progress=TERMINAL, **keywords(flags))
    if flags["json"] or flags["verbose"] or not report.passed():
        finish_with(report, flags)
    save_report(report, flags)
    show_demo(report, console())


@takes(
    *[options.SET, options.DURATION, options.LONG_UPLINK],
    options.switch("--no-references", "Do not compare outputs with references."),
    options.flag("--over", str, "LAT,LON", "Fly it over this place, which its steps can read."),
    *[options.OUT, *FOR_CI, *options.REPORT, *options.BOARD_INPUTS, *options.BOARD, options.HOME],
)
def rehearse(job: options.JobPath = None, **flags: Any) -> None:
    """Fly a job on a simulated satellite, under the board's conditions."""
    with errors_in_junit(flags):
        _note_if_demo(job)
        report = upmass.rehearse(job, **report_keywords(flags))
    finish_with(report, flags)


@takes(options.switch("--cuda-c", "Write the kernel in CUDA C, not numba."))
def init(folder: Annotated[Path, Argument(metavar="DIR", help="Where to write it.")], **flags: Any) -> None:
    """Write a small working job to start from."""
    files = upmass.init(folder, cuda_c=flags["cuda_c"])
    written = "".join(f"Wrote {file}\n" for file in files)
    show(flags, {"files": files}, f"{written}\nNext: upmass rehearse {shlex.quote(str(folder))}")


@takes(options.LONG_UPLINK, options.HOME)
def check(job: options.JobPath = None, **flags: Any) -> None:
    """List everything in a job that would fail in orbit."""
    _note_if_demo(job)
    _summarise(upmass.check(job, progress=TERMINAL, **keywords(flags)), flags["json"])


@takes(options.HOME)
def build(
    job: options.JobPath = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write them.")] = Path("build"),
    **flags: Any,
) -> None:
    """Write the files as the job will see them on board."""
    _note_if_demo(job)
    built = upmass.build(job, out, progress=TERMINAL, **keywords(flags))
    if not flags["json"]:
        table(["file", ">bytes", ">uplinked"], [(f.path, f"{f.size:,}", f"{f.sent:,}") for f in built.files])
        say()
        rows = [
            (k.name, k.signature, k.registers, f"{k.shared_bytes:,}", f"{k.bytes:,}") for k in built.kernels
        ]
        table(["kernel", "signature", ">registers", ">shared memory", ">bytes"], rows, "No kernels.")
        say(f"\nWrote {out}.")
    _summarise(built, flags["json"])


def _note_if_demo(job: Path | None) -> None:
    if job is None and not os.path.lexists("upmass.toml"):
        note("This folder has no upmass.toml, so the job is the CUDA demo. For your own, name its folder.")


def _uplink_cost(size: int) -> str:
    from upmass.core.times import span
    from upmass.operations import SECONDS_PER_BYTE

    return f"{size:,} bytes, about {span(size * SECONDS_PER_BYTE)}"


def _show_model(model: "ModelFacts") -> None:
    from upmass.results import formatting

    uplink = f"{_uplink_cost(model.bytes)} ({model.days:.2f} days)"
    if updates := model.update_bytes:
        uplink = f"update {len(updates)} is {_uplink_cost(updates[-1])}; a new satellite needs {uplink}"
    shapes = " and ".join(" x ".join(map(str, shape)) for shape in model.input_shapes)
    say(f"\nModel {model.name}", "bold")
    say(f"  uplink   {uplink}")
    say(f"  match    {formatting.match(model)}")
    say(f"  work     {model.multiply_adds:,} multiply-adds for an input of {shapes}")
    say(f"  memory   {model.memory_bytes / 1e6:,.1f} MB on board for that input, besides cuDNN's own")


def _summarise(built: "Built", json: bool) -> None:
    if json:
        print_json(built)
    else:
        count = len(built.warnings)
        warned = f", with {count} warning{'s' * (count > 1)} (below)" if count else ""
        if built.deployable:
            say(f"{built.job} is fit to fly, as release {built.release}{warned}.", "green")
        else:
            say(
                f"{built.job} can be rehearsed, but not deployed until its capture command is filled in.",
                "yellow",
            )
        say(f"Its first upload to a satellite takes {_uplink_cost(built.uplink_bytes)}.")
        for model in built.models:
            _show_model(model)
    for warning in built.warnings:
        note(str(warning))
