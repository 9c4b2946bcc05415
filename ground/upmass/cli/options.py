"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from upmass.core.settings import Settings

_SETTINGS = "Settings (else UPMASS_* variables, else the config file)"
_BOARD = "The twin's payload"

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
ApiUrl = Annotated[str | None, Option(metavar="URL", help="The Tasking API.", rich_help_panel=_SETTINGS)]
Bucket = Annotated[
    str | None, Option("--downlink", metavar="S3_URL", help="s3://bucket/prefix", rich_help_panel=_SETTINGS)
]
Home = Annotated[Path | None, Option(metavar="DIR", help="The ledger and caches.", rich_help_panel=_SETTINGS)]

SatelliteId = Annotated[str, Argument(metavar="SAT_ID", help="As `upmass satellites` lists it.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run id, or its last 8 digits.")]
JobPath = Annotated[
    Path | None,
    Argument(metavar="[JOB]", help="A job folder or one script. Default: ./upmass.toml, else the demo."),
]

Start = Annotated[
    str | None, Option(metavar="TIME", help="ISO 8601 with a zone, epoch seconds, or +36h. Never moved.")
]
Duration = Annotated[str | None, Option(metavar="TIME", help="The window's length: 180 or 3m.")]
Parameters = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter for this run.")
]
Again = Annotated[bool, Option("--again", help="Book another window, even if a like one is ahead.")]
Replace = Annotated[bool, Option("--replace", help="Move the job's booked windows to this release.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the plan; send and book nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
LongUplink = Annotated[bool, Option("--accept-long-uplink", help="Accept more than 7 days of uplink.")]

Tle = Annotated[Path | None, Option(metavar="FILE", help="An element set to use instead of Spire's.")]
MinElevation = Annotated[float, Option(metavar="DEGREES", help="The lowest pass that counts.")]
Daylight = Annotated[bool, Option("--daylight", help="Only passes with the sun up at the target.")]

Html = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the report as one self-contained page.")
]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write the figures as CSV.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Keep the downlinked files here.")]

NoSandbox = Annotated[
    bool, Option("--no-sandbox", help="Let the job reach your files and the network.", rich_help_panel=_BOARD)
]
NoGpu = Annotated[
    bool, Option("--no-gpu", help="Use the CPU stand-in even beside a GPU.", rich_help_panel=_BOARD)
]
Python36 = Annotated[Path | None, Option(metavar="PATH", help="A Python 3.6.", rich_help_panel=_BOARD)]
Cuda = Annotated[Path | None, Option(metavar="DIR", help="A CUDA toolkit.", rich_help_panel=_BOARD)]
Samples = Annotated[Path | None, Option(metavar="DIR", help="NVIDIA's CUDA samples.", rich_help_panel=_BOARD)]
Inbox = Annotated[
    Path | None, Option(metavar="PATH", help="A file or folder for /inbox.", rich_help_panel=_BOARD)
]
Capture = Annotated[
    Path | None, Option(metavar="FILE", help="Stands in for the sensor.", rich_help_panel=_BOARD)
]


def settings(**values: object) -> "Settings":
    from upmass.core.settings import Settings

    return Settings(**values)


def parameters(pairs: list[str] | None) -> dict[str, str]:
    from upmass.core.errors import InputError

    if not all("=" in pair for pair in pairs or ()):
        raise InputError("--set takes KEY=VALUE.", "For example: --set threshold=0.5")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs or ())}
