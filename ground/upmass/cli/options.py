"""The flags that commands share or pass on to the library, and how they become a call's arguments.

A command lists its flags in `@takes`, receives them as `**flags`, and calls with `**keywords(flags)`. So a
new flag is declared here alone, under the name of the argument that it sets.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import upmass

Flags = dict[str, Any]
Command = Callable[..., None]


def flag(name: str, kind: Any, metavar: str, text: str, default: Any = None, **extra: Any) -> Parameter:
    """An option with a value. `name` is its spelling, or several with spaces between."""
    spellings = name.split()
    annotation = Annotated[kind, Option(*spellings, metavar=metavar, help=text, **extra)]
    argument = spellings[0].removeprefix("--").replace("-", "_")
    return Parameter(argument, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def switch(name: str, text: str, **extra: Any) -> Parameter:
    """An option with no value."""
    return flag(name, bool, "", text, False, **extra)


def takes(*flags: Parameter) -> Callable[[Command], Command]:
    """Show typer these flags, and `--json`, in place of a command's `**flags`."""

    def decorate(command: Command) -> Command:
        written = signature(command)
        *named, _ = written.parameters.values()
        command.__signature__ = written.replace(parameters=[*named, *flags, JSON])  # type: ignore[attr-defined]
        return command

    return decorate


def keywords(flags: Flags) -> dict[str, Any]:
    """The library's keyword arguments for these flags. Those that only affect the output are left out."""
    settings = {name: flags[name] for name in ("token", "api_url", "downlink", "home") if name in flags}
    call: dict[str, Any] = {"settings": upmass.Settings(**settings)}
    for name, value in flags.items():
        if name == "set":
            call["parameters"] = _parameters(value or [])
        elif name.startswith("no_"):
            call |= {name.removeprefix("no_"): False} if value else {}
        elif name not in (*settings, "json", "html", "csv", "geojson", "yes", "version", "verbose"):
            call[name] = value
    return call


def _parameters(pairs: list[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise upmass.InputError("--set takes KEY=VALUE.", "For example: --set threshold=0.5")
    return unrepeated([(key.strip(), value) for key, _, value in (p.partition("=") for p in pairs)], "--set")


def unrepeated(pairs: list[tuple[str, Any]], spelling: str) -> dict[str, Any]:
    """Return a flag's pairs as a dict. A repeated name is refused, as the dict would keep only its last."""
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise upmass.InputError(f"{spelling} gives {twice[0]} more than once.", "Give each name one value.")
    return dict(pairs)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"upmass {upmass.__version__}")
        raise Exit


JOB_HELP = "A job folder or one script. Default: ./upmass.toml, else the demo."
SatelliteId = Annotated[str, Argument(metavar="SAT_ID", help="As `upmass satellites` lists it.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run id, or its last 8 characters.")]
JobPath = Annotated[Path | None, Argument(metavar="[JOB]", help=JOB_HELP)]
Version = Annotated[
    bool, Option("--version", help="Print upmass's version.", callback=_print_version, is_eager=True)
]

JSON = switch("--json", "Print one JSON document.")
VERSION = Parameter("version", Parameter.KEYWORD_ONLY, default=False, annotation=Version)

_SETTINGS = {"rich_help_panel": "Settings (else UPMASS_* variables, else the config file)"}
API_URL = flag("--api-url", str, "URL", "The Tasking API's address.", **_SETTINGS)
DOWNLINK = flag("--downlink", str, "S3_URL", "Where results arrive: s3://bucket/prefix.", **_SETTINGS)
HOME = flag("--home", Path, "DIR", "The folder for the ledger and caches.", **_SETTINGS)

START = flag("--start", str, "TIME", "Start exactly then: ISO 8601 with a zone, epoch seconds, or +36h.")
DURATION = flag("--duration", str, "TIME", "The window's length: 180 or 3m.")
SET = flag("--set", list[str], "KEY=VALUE", "A parameter for this run. It may be repeated, for other names.")
AGAIN = switch("--again", "Book another window, even if one that meets this request is or may be booked.")
REPLACE = switch("--replace", "Move the job's booked windows to this release.")
RESEND = switch("--resend", "Send everything again, whatever is believed to be on board.")
LONG_UPLINK = switch("--accept-long-uplink", "Accept more than 7 days of uplink.")
DESPITE_REHEARSAL = switch("--despite-rehearsal", "Book the release although its latest rehearsal failed.")
ALLOW_SECRETS = switch("--allow-secrets", "Send it although it looks like a key or a credential.")
PASS_SEARCH = [
    flag("--min-elevation", float, "DEGREES", "The lowest pass that counts.", 10),
    switch("--daylight", "Only passes with the sun up at the target."),
    flag("--tle", Path, "FILE", "The orbit, instead of Spire's: a TLE, or an OMM in CSV, JSON or XML."),
]
POINTING = [
    flag(
        "--over", list[str], "LAT,LON", "Fly on a pass over this place. East is positive. It may be repeated."
    ),
    flag("--aperture", str, "NAME", "Point this antenna or camera at the target, such as SBAND_SDR."),
]
DEPLOY = [
    flag("--job", Path, "PATH", JOB_HELP),
    *[START, DURATION, SET, AGAIN, REPLACE],
    flag("--every", str, "TIME", "A series: the time between windows, such as 12h."),
    flag("--count", int, "N", "A series: how many windows."),
    flag(
        "--until", str, "TIME", "Keep booked up to then, such as +7d: every pass, or one window each --every."
    ),
    *POINTING,
    # It has no default here, so that the library can refuse it when it is given without --over.
    flag("--min-elevation", float, "DEGREES", "The lowest pass that counts. Default: 10."),
    *PASS_SEARCH[1:],
    flag("--input-from", str, "RUN", "Work on that run's capture instead of taking a new one."),
    RESEND,
    LONG_UPLINK,
    DESPITE_REHEARSAL,
]
BOOKING = [
    switch("--dry-run", "Show the plan; send and book nothing."),
    switch("--yes -y", "Do not ask first."),
    *[API_URL, DOWNLINK, HOME],
]

SELECTION = [
    flag("--job", str, "NAME", "Only this job's runs."),
    flag("--campaign", str, "NAME", "Only this campaign's runs."),
]

OUT = flag("--out", Path, "DIR", "Keep the downlinked files here.")
REPORT = [
    switch("--verbose -v", "Also show what is true of most runs, such as the emulator's limits."),
    flag("--html", Path, "FILE", "Also write the report as one self-contained page."),
    flag("--csv", Path, "FILE", "Also write the figures as CSV."),
]

_BOARD = {"rich_help_panel": "The twin's payload"}
BOARD_INPUTS = [
    flag("--inbox", list[Path], "PATH", "A file or folder for /inbox. It may be repeated.", **_BOARD),
    flag("--capture", Path, "FILE", "A file to use as what the sensor recorded.", **_BOARD),
]
BOARD = [
    switch("--no-sandbox", "Let the job reach your files and the network.", **_BOARD),
    switch("--no-gpu", "Run kernels on the emulator even if this machine has a GPU.", **_BOARD),
    flag("--python36", Path, "PATH", "The Python 3.6 that runs the job.", **_BOARD),
    flag("--cuda", Path, "DIR", "A CUDA toolkit.", **_BOARD),
    flag("--samples", Path, "DIR", "NVIDIA's CUDA samples.", **_BOARD),
]
