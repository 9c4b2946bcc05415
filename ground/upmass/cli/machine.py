"""The commands that check this machine, install tools on it, and run a twin on it."""

import shlex
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import upmass
from upmass.cli import options
from upmass.cli.options import Flags, flag, keywords, switch, takes
from upmass.cli.output import TERMINAL, note, print_json, show, show_list
from upmass.core.times import parse_duration

_SERVICE = {"rich_help_panel": "How the real service may differ"}
# Each is named after the field of `Quirks` that it sets.
_QUIRKS = [
    flag("--list-lag", str, "TIME", "Changes show in the lists this much later, such as 5s.", **_SERVICE),
    flag("--list-limit", int, "N", "The lists stop after this many entries.", min=1, **_SERVICE),
    switch("--omit-parameters", "Windows are listed without their parameters.", **_SERVICE),
    switch("--null-when-empty", "An empty list is null.", **_SERVICE),
    switch("--list-cancelled", "A cancelled window stays listed until the next contact.", **_SERVICE),
    flag("--cancelled-state", str, "STATE", "It stays listed in this state, such as DELETING.", **_SERVICE),
    switch("--cancelled-blocks", "A cancelled window keeps its slot until the next contact.", **_SERVICE),
    flag("--fail-every", int, "N", "Every Nth upload ends as FAILED.", min=1, **_SERVICE),
    flag(
        "--pending-status", str, "STATE", "What a waiting upload is called, instead of PENDING.", **_SERVICE
    ),
    flag("--availability-cap", str, "TIME", "Refuse to search a longer period, such as 1d.", **_SERVICE),
    switch("--clip-availability", "Cut such a search short, instead of refusing it.", **_SERVICE),
    switch("--no-upload-list", "Uploads cannot be listed.", **_SERVICE),
    switch("--no-upload", "Nothing can be uploaded.", **_SERVICE),
    flag(
        "--keys",
        str,
        "PATTERN",
        "Deliver files to keys made of {satellite}, {date}, {stamp} and {name}.",
        **_SERVICE,
    ),
]


def _take_quirks(flags: Flags) -> "upmass.Quirks":
    given = {each.name: value for each in _QUIRKS if (value := flags.pop(each.name))}
    if "clip_availability" in given and "availability_cap" not in given:
        raise upmass.InputError("--clip-availability needs a cap.", "Add --availability-cap 1d.")
    for name in given.keys() & {"list_lag", "availability_cap"}:
        given[name] = parse_duration(given[name], f"--{name.replace('_', '-')}")
    return upmass.Quirks(**given)


@takes(*options.BOARD_INPUTS, *options.BOARD, *_QUIRKS, options.HOME)
def twin(
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The Tasking API's port; 0 picks one.")
    ] = 0,
    satellites: Annotated[str, Option(metavar="IDS", help="The satellites, with commas.")] = "FM1,FM2,FM3",
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="Keep the payloads' disks here.")
    ] = None,
    store: Annotated[bool, Option("--store", help="Also set UPMASS_STORE, to try a team's store.")] = False,
    **flags: Any,
) -> None:
    """Start the twin, a local simulation of Spire's service, and print the variables for using it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    ids = satellites.replace(",", " ").split()
    quirks = _take_quirks(flags)
    with upmass.start_twin(ids, port=port, folder=folder, quirks=quirks, **keywords(flags)) as served:
        if flags["json"]:
            print_json(served.environment(store))
        else:
            for name, value in served.environment(store).items():
                print(f"export {name}={shlex.quote(value)}", flush=True)
        note(
            "\nThe twin is running. Paste those lines into another shell, and use upmass there.\n"
            "Its clock stands still until you move it. To fly everything that is booked:\n"
            '  curl -X POST -H "Authorization: Bearer $UPMASS_TOKEN"'
            ' "$UPMASS_API_URL/twin/advance?until=idle"\n'
            "Use ?seconds=3600 instead to move it by an hour.\n"
            "Ctrl-C stops the twin, which then forgets everything.",
            "",
        )
        printed = 0
        while True:
            for event in served.board.events[printed:]:
                note(event)
                printed += 1
            time.sleep(0.5)


@takes(options.API_URL, options.DOWNLINK, options.HOME)
def doctor(**flags: Any) -> None:
    """Check the token, the bucket, the store, the compiler and the tools for rehearsals."""
    findings = upmass.doctor(**keywords(flags))
    rows = [(each.name, each.state, f"{each.detail}\n{each.hint}".strip()) for each in findings]
    show_list(flags, {"findings": findings}, ["part", "state", ""], rows)
    raise typer.Exit(max(finding.exit_status for finding in findings))


@takes(options.HOME)
def install_python36(**flags: Any) -> None:
    """Fetch the board's Python 3.6 and bash for rehearsals, and bubblewrap if there is none."""
    python = upmass.install_python36(progress=TERMINAL, **keywords(flags))
    show(flags, {"python36": python}, f"Python 3.6 is installed: {python}")


@takes(options.HOME)
def install_cuda(**flags: Any) -> None:
    """Fetch nvcc, gcc 7, make and NVIDIA's samples, for rehearsals."""
    installed = upmass.install_cuda(progress=TERMINAL, **keywords(flags))
    text = f"nvcc is installed: {installed.cuda}\nNVIDIA's samples are installed: {installed.samples}"
    show(flags, installed, text)
