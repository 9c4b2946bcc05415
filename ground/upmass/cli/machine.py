"""The commands about this machine: check it, equip it, and run a twin on it."""

import shlex
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import upmass
from upmass.cli import options
from upmass.cli.output import note, print_json, say, table


def twin(
    port: Annotated[int, Option(min=0, max=65535, help="Of the Tasking API. Default: a free one.")] = 0,
    satellites: Annotated[str, Option(metavar="IDS", help="Comma-separated.")] = "FM1,FM2,FM3",
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="Keep the payloads' disks here.")
    ] = None,
    json: options.Json = False,
    inbox: options.Inbox = None,
    capture: options.Capture = None,
    no_sandbox: options.NoSandbox = False,
    no_gpu: options.NoGpu = False,
    python36: options.Python36 = None,
    cuda: options.Cuda = None,
    samples: options.Samples = None,
    home: options.Home = None,
) -> None:
    """Serve the twin on loopback, and print the variables that point any client at it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with upmass.start_twin(
        satellites.replace(",", " ").split(),
        port=port,
        folder=folder,
        inbox=inbox,
        capture=capture,
        sandbox=not no_sandbox,
        gpu=False if no_gpu else None,
        python36=python36,
        cuda=cuda,
        samples=samples,
        settings=options.settings(home=home),
    ) as served:
        if json:
            print_json(served.environment())
        else:
            print(
                "\n".join(
                    f"export {name}={shlex.quote(value)}" for name, value in served.environment().items()
                ),
                flush=True,
            )
        note(
            "\nPaste those into another shell. The clock moves only when told; to play all that is booked:\n"
            '  curl -X POST -H "Authorization: Bearer $UPMASS_TOKEN"'
            ' "$UPMASS_API_URL/twin/advance?until=idle"\n'
            "or ?seconds=3600 for an hour. Ctrl-C stops the twin, which then forgets everything.",
            "",
        )
        told = 0
        while True:
            for event in served.board.events[told:]:
                note(event)
                told += 1
            time.sleep(0.5)


def doctor(
    json: options.Json = False,
    api_url: options.ApiUrl = None,
    downlink: options.Bucket = None,
    home: options.Home = None,
) -> None:
    """Check the token, the bucket, the compiler and the sandbox."""
    findings = upmass.doctor(settings=options.settings(api_url=api_url, downlink=downlink, home=home))
    if json:
        print_json({"findings": findings})
    else:
        table(["part", "state", ""], [(f.name, f.state, f"{f.detail}\n{f.hint}".strip()) for f in findings])
    raise typer.Exit(max(finding.exit_status for finding in findings))


def install_python36(json: options.Json = False, home: options.Home = None) -> None:
    """Fetch the board's Python 3.6 and bash from conda-forge, for rehearsals."""
    python = upmass.install_python36(settings=options.settings(home=home))
    if json:
        print_json({"python36": python})
    else:
        say(f"Rehearsals now use {python}.")
