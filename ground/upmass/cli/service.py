"""The commands that talk to the service with no job, so that nobody needs curl."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.options import flag, keywords, switch, takes, unrepeated
from upmass.cli.output import TERMINAL, show, show_list


@takes(options.API_URL)
def satellites(**flags: Any) -> None:
    """List the satellites that the token may task."""
    found = upmass.satellites(progress=TERMINAL, **keywords(flags))
    columns = ["satellite", "NORAD id", "window types"]
    rows = [(each.id, each.norad_id or "", ", ".join(each.supported_windows)) for each in found]
    show_list(flags, {"satellites": found}, columns, rows, "The token may task no satellite.")


@takes(options.API_URL)
def windows(satellite: options.SatelliteId, **flags: Any) -> None:
    """List a satellite's upcoming windows."""
    from upmass.core.times import utc
    from upmass.operations import run_id_of

    found = upmass.windows(satellite, progress=TERMINAL, **keywords(flags))
    columns = ["window", "on", "type", "start", ">seconds", "state", "run"]
    rows = [
        (w.id, w.satellite_id, w.type, utc(w.start), w.duration, w.state, run_id_of(w) or "") for w in found
    ]
    show_list(flags, {"windows": found}, columns, rows, "No windows ahead.")


@takes(options.API_URL)
def uploads(
    satellite: Annotated[str | None, Argument(metavar="[SAT_ID]", help="Default: every satellite.")] = None,
    **flags: Any,
) -> None:
    """List the uploads that the service has."""
    found = upmass.uploads(satellite, progress=TERMINAL, **keywords(flags))
    rows = [(each.satellite_id, each.payload, each.status, each.destination_path) for each in found]
    show_list(flags, {"uploads": found}, ["on", "payload", "status", "path"], rows, "No uploads.")


@takes(
    flag("--start", str, "TIME", "Search from this time. Default: now."),
    flag("--days", float, "N", "How many days to search.", 7),
    *[*options.PASS_SEARCH, options.API_URL],
)
def passes(
    satellite: options.SatelliteId,
    over: Annotated[str, Option(metavar="LAT,LON", help="The place, in degrees. East is positive.")],
    **flags: Any,
) -> None:
    """List a satellite's passes over a place."""
    from upmass.core.times import utc

    found = upmass.passes(satellite, over, progress=TERMINAL, **keywords(flags))
    columns = ["rise", "peak", ">seconds", ">elevation", ">off nadir", ">sun", "light"]
    rows = [
        (
            utc(p.rise),
            utc(p.peak),
            round(p.set - p.rise),
            *(f"{degrees:.1f}" for degrees in (p.elevation, p.off_nadir, p.sun_elevation)),
            "day" if p.daylight else "night",
        )
        for p in found
    ]
    show_list(flags, {"passes": found}, columns, rows, "No such pass in that time.")


@takes(
    flag("--payload", str, "NAME", "SABERTOOTH, SDR, IPI, ...", "SABERTOOTH"),
    switch("--executable", "Mark it executable on board."),
    switch("--itar", "Use US ground stations only."),
    switch("--anywhere", "Allow a path outside /persist."),
    options.ALLOW_SECRETS,
    options.API_URL,
)
def upload(
    satellite: options.SatelliteId,
    file: Annotated[Path, Argument(metavar="FILE", help="Sent as it is.")],
    destination: Annotated[str, Argument(metavar="PATH", help="Its path on board, or a folder ending in /.")],
    **flags: Any,
) -> None:
    """Queue one file for any payload."""
    sent = upmass.upload(satellite, file, destination, progress=TERMINAL, **keywords(flags))
    show(flags, sent, f"Upload {sent.id}: {sent.destination_path} on {sent.satellite_id} {sent.payload}.")


@takes(options.START, options.AGAIN, options.ALLOW_SECRETS, options.API_URL)
def book(
    satellite: options.SatelliteId,
    duration: Annotated[str, Option(metavar="TIME", help="The window's length: 180 or 3m.")],
    command: Annotated[
        list[str] | None, Argument(metavar="[-- PROGRAM ARG...]", help="What the payload runs.")
    ] = None,
    window_type: Annotated[
        str, Option("--type", metavar="TYPE", help="Such as PAYLOAD_SDR or LEASE_ADCS.")
    ] = "PAYLOAD_SABERTOOTH",
    parameters: Annotated[
        str, Option(metavar="JSON", help="Further keys of the window's `parameters`.")
    ] = "{}",
    **flags: Any,
) -> None:
    """Book one window of any type."""
    from upmass.core.times import utc

    try:
        parsed = json.loads(parameters, object_pairs_hook=lambda pairs: unrepeated(pairs, "--parameters"))
        flags |= {"window_type": window_type, "parameters": dict(parsed)}
    except (ValueError, TypeError):
        raise upmass.InputError(
            "--parameters is not a JSON object.", """For example: '{"downlink_budget": 2}'"""
        ) from None
    window = upmass.book(satellite, duration, command or (), progress=TERMINAL, **keywords(flags))
    when = f"{utc(window.start)}, {window.duration} s"
    show(flags, window, f"Window {window.id}: {window.type} on {window.satellite_id} at {when}.")
