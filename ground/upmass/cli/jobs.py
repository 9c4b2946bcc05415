"""The commands that work on a job on the ground."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.output import TERMINAL, note, print_json, say, table
from upmass.cli.results import finish_with

if TYPE_CHECKING:
    from upmass import Built


def demo(
    out: options.Out = None,
    json: options.Json = False,
    html: options.Html = None,
    csv: options.Csv = None,
    no_sandbox: options.NoSandbox = False,
    no_gpu: options.NoGpu = False,
    python36: options.Python36 = None,
    cuda: options.Cuda = None,
    samples: options.Samples = None,
    home: options.Home = None,
) -> None:
    """Fly the CUDA demo on a private twin. It needs no account and no GPU."""
    report = upmass.demo(
        out=out,
        sandbox=False if no_sandbox else None,
        gpu=False if no_gpu else None,
        python36=python36,
        cuda=cuda,
        samples=samples,
        settings=options.settings(home=home),
        progress=TERMINAL,
    )
    finish_with(report, json, html, csv)


def rehearse(
    job: options.JobPath = None,
    parameters: options.Parameters = None,
    duration: options.Duration = None,
    no_references: Annotated[
        bool, Option("--no-references", help="Do not compare outputs with references.")
    ] = False,
    accept_long_uplink: options.LongUplink = False,
    out: options.Out = None,
    json: options.Json = False,
    html: options.Html = None,
    csv: options.Csv = None,
    inbox: options.Inbox = None,
    capture: options.Capture = None,
    no_sandbox: options.NoSandbox = False,
    no_gpu: options.NoGpu = False,
    python36: options.Python36 = None,
    cuda: options.Cuda = None,
    samples: options.Samples = None,
    home: options.Home = None,
) -> None:
    """Fly a job on a private twin, under the board's conditions."""
    report = upmass.rehearse(
        job,
        out=out,
        parameters=options.parameters(parameters),
        duration=duration,
        references=not no_references,
        accept_long_uplink=accept_long_uplink,
        inbox=inbox,
        capture=capture,
        sandbox=not no_sandbox,
        gpu=False if no_gpu else None,
        python36=python36,
        cuda=cuda,
        samples=samples,
        settings=options.settings(home=home),
        progress=TERMINAL,
    )
    finish_with(report, json, html, csv)


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write it.")], json: options.Json = False
) -> None:
    """Write a small working job to start from."""
    files = upmass.init(folder)
    if json:
        print_json({"files": files})
    else:
        say("\n".join(f"Wrote {file}" for file in files))
        say(f"\nNext: upmass rehearse {shlex.quote(str(folder))}")


def check(
    job: options.JobPath = None,
    accept_long_uplink: options.LongUplink = False,
    json: options.Json = False,
    home: options.Home = None,
) -> None:
    """List all that would fail in orbit."""
    _summarise(
        upmass.check(job, accept_long_uplink=accept_long_uplink, settings=options.settings(home=home)), json
    )


def build(
    job: options.JobPath = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write them.")] = Path("build"),
    json: options.Json = False,
    home: options.Home = None,
) -> None:
    """Write the files as the job will see them on board."""
    built = upmass.build(job, out, settings=options.settings(home=home))
    if not json:
        table(["file", ">bytes", ">uplinked"], [(f.path, f"{f.size:,}", f"{f.sent:,}") for f in built.files])
        say()
        rows = [
            (k.name, k.signature, k.registers, f"{k.shared_bytes:,}", f"{k.bytes:,}") for k in built.kernels
        ]
        table(["kernel", "signature", ">registers", ">shared memory", ">bytes"], rows, "No kernels.")
        say(f"\nWrote {out}.")
    _summarise(built, json)


def _summarise(built: "Built", json: bool) -> None:
    from upmass.core.times import span
    from upmass.operations import SECONDS_PER_BYTE

    for warning in built.warnings:
        note(str(warning))
    if json:
        print_json(built)
    else:
        say(f"{built.job} is fit to fly, as release {built.release}.", "green")
        wait = span(built.uplink_bytes * SECONDS_PER_BYTE)
        say(f"To a new satellite it uplinks {built.uplink_bytes:,} bytes, about {wait}.")
