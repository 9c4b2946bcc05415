"""The demo's story in one screen: each stage of the loop, the verdict, and what to type next."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from rich.console import Console

from upmass.cli.report import headline, show_section, text_grid
from upmass.core.times import span
from upmass.operations import SECONDS_PER_BYTE
from upmass.results import Report, formatting

_MAX_FIGURES = 4


def show_demo(report: Report, console: Console) -> None:
    show_section(
        console, "The CUDA demo, on a twin of Spire's service on this machine", text_grid(_story(report))
    )
    console.print()
    console.print(headline(report), soft_wrap=True)
    figures = [(item.name, f"{formatting.cell(item.value)} {item.unit}") for item in report.figures]
    facts = [("estimate", formatting.floor(report.estimate))] if report.estimate else []
    # One of these two is always lacking, since only the emulator counts the GPU's memory.
    unheld = [item for item in report.conditions if not item.held and item.name not in ("real GPU", "memory")]
    if unheld:
        lacking = ", ".join(item.name for item in unheld)
        facts.append(("rehearsed without", f"{lacking}; `upmass doctor` says how to fix that"))
    show_section(
        console, "", text_grid([*figures[:_MAX_FIGURES], *facts, *(("!", a) for a in report.alerts)])
    )
    console.print()
    commands = [
        (f"upmass review {report.run_id}", "each step, table and file"),
        ("upmass init my-job", "start a job of your own"),
        ("deploy TOKEN SAT_ID", "fly this demo in orbit"),
    ]
    activate = Path(sys.prefix, "bin", "activate")
    if activate.exists() and not shutil.which("upmass"):  # as after `make demo`
        commands.insert(0, (f". {shlex.quote(os.path.relpath(activate))}", "put upmass on your PATH"))
    show_section(console, "Next", text_grid(commands, labels="cyan"))


def _story(report: Report) -> list[tuple[str, str]]:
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
    if report.compiler:
        story.append(("", f"{report.compiler} built the samples, in place of the board's 10.0 and 7.4"))
    whole = sum(file.state == "whole" for file in report.files)
    return [
        *story,
        ("pulled", f"the result and {whole} {'file' if whole == 1 else 'files'} from S3, verified"),
    ]
