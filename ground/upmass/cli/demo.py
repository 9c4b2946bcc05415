"""The demo's report in one screen: the verdict, each stage of the flight, and what to type next."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from rich.console import Console

from upmass.cli.report import bullets, headline, show_section, text_grid
from upmass.core.times import span
from upmass.operations import SECONDS_PER_BYTE
from upmass.results import Report, formatting, layout

_MAX_FIGURES = 4


def show_demo(report: Report, console: Console) -> None:
    console.print(headline(report), soft_wrap=True)
    answer = [(item.name, f"{formatting.cell(item.value)} {item.unit}") for item in report.figures]
    del answer[_MAX_FIGURES:]
    if report.samples:
        outcomes = dict.fromkeys(f"{sample.name} {sample.verdict}" for sample in report.samples)
        answer.append(("NVIDIA's samples", ", ".join(outcomes)))
    if report.estimate:
        answer.append(("GPU time", formatting.least_gpu_time(report.estimate)))
    show_section(console, "", text_grid(answer))
    todo = list(report.alerts)
    if lacking := ", ".join(condition.name for condition in layout.fixable_differences(report)):
        todo.append(f"This rehearsal lacked some of the board's conditions ({lacking}). Run `upmass doctor`.")
    if todo:
        show_section(console, "Needs attention", bullets(todo, "yellow"))
    console.print()
    show_section(
        console, "What happened, on a simulated satellite on this machine", text_grid(_stages(report))
    )
    console.print()
    commands = [
        (f"upmass review {report.run_id} -v", "each step, table and file"),
        ("upmass init my-job", "start a job of your own"),
        ("deploy TOKEN SAT_ID", "fly this demo in orbit"),
    ]
    activate = Path(sys.prefix, "bin", "activate")
    if activate.exists() and not shutil.which("upmass"):  # as after `make demo`
        commands.insert(0, (f". {shlex.quote(os.path.relpath(activate))}", "put upmass on your PATH"))
    show_section(console, "Next", text_grid(commands, labels="cyan"))


def _stages(report: Report) -> list[tuple[str, str]]:
    sent = report.uplink_bytes or 0
    opened = "".join(
        f" at {formatting.utc(event.time)}" for event in report.timeline if event.label == "Window opened"
    )
    ran = [step.name for step in report.steps if step.status == "pass"]
    where = (
        "this machine's GPU"
        if report.engine == "cuda"
        else "the emulator, which runs the GPU's code on the CPU"
    )
    story = [
        ("built", f"{report.job}, as release {report.release}"),
        ("uploaded", f"{sent:,} bytes, about {span(sent * SECONDS_PER_BYTE)} of a real uplink"),
        ("booked", f"{report.window_seconds:g} s on {report.satellite_id}{opened}"),
        ("flown", f"{', '.join(ran)} passed on {where}"),
    ]
    if skipped := sum(step.status == "skipped" for step in report.steps):
        story.append(("", f"{skipped} steps were skipped"))
    whole = sum(file.state == "whole" for file in report.files)
    return [
        *story,
        ("pulled", f"the result and {whole} {'file' if whole == 1 else 'files'} from S3, verified"),
    ]
