"""The commands that talk to the service with no job, so that nobody needs curl."""

import json as json_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import upmass
from upmass.cli import options
from upmass.cli.output import TERMINAL, print_json, say, table


def satellites(json: options.Json = False, api_url: options.ApiUrl = None) -> None:
    """The satellites that the token may task."""
    found = upmass.satellites(settings=options.settings(api_url=api_url), progress=TERMINAL)
    if json:
        print_json({"satellites": found})
    else:
        rows = [(each.id, each.norad_id or "", ", ".join(each.supported_windows)) for each in found]
        table(["satellite", "NORAD id", "window types"], rows, "The token may task no satellite.")


def windows(
    satellite: options.SatelliteId, json: options.Json = False, api_url: options.ApiUrl = None
) -> None:
    """A satellite's windows ahead."""
    from upmass.core.times import utc
    from upmass.operations import run_id_of

    found = upmass.windows(satellite, settings=options.settings(api_url=api_url), progress=TERMINAL)
    if json:
        print_json({"windows": found})
    else:
        rows = [
            (w.id, w.satellite_id, w.type, utc(w.start), w.duration, w.state, run_id_of(w) or "")
            for w in found
        ]
        table(["window", "on", "type", "start", ">seconds", "state", "run"], rows, "No windows ahead.")


def uploads(
    satellite: Annotated[str | None, Argument(metavar="[SAT_ID]", help="Default: every satellite.")] = None,
    json: options.Json = False,
    api_url: options.ApiUrl = None,
) -> None:
    """The uploads that the service knows."""
    found = upmass.uploads(satellite, settings=options.settings(api_url=api_url), progress=TERMINAL)
    if json:
        print_json({"uploads": found})
    else:
        rows = [(each.satellite_id, each.payload, each.status, each.destination_path) for each in found]
        table(["on", "payload", "status", "path"], rows, "No uploads.")


def passes(
    satellite: options.SatelliteId,
    over: Annotated[str, Option(metavar="LAT,LON", help="In degrees. East is positive.")],
    start: Annotated[str | None, Option(metavar="TIME", help="Search from this time. Default: now.")] = None,
    days: Annotated[float, Option(help="How far to search.")] = 7,
    min_elevation: options.MinElevation = 10,
    daylight: options.Daylight = False,
    tle: options.Tle = None,
    json: options.Json = False,
    api_url: options.ApiUrl = None,
) -> None:
    """When a satellite is over a place."""
    from upmass.core.times import utc

    found = upmass.passes(
        satellite,
        over,
        tle=tle,
        start=start,
        days=days,
        min_elevation=min_elevation,
        daylight=daylight,
        settings=options.settings(api_url=api_url),
        progress=TERMINAL,
    )
    if json:
        print_json({"passes": found})
    else:
        rows = [
            (
                utc(p.rise),
                utc(p.peak),
                round(p.set - p.rise),
                f"{p.elevation:.1f}",
                "day" if p.daylight else "night",
            )
            for p in found
        ]
        table(["rise", "peak", ">seconds", ">elevation", "light"], rows, "No such pass in that time.")


def upload(
    satellite: options.SatelliteId,
    file: Annotated[Path, Argument(metavar="FILE", help="Sent as it is.")],
    destination: Annotated[str, Argument(metavar="PATH", help="Its path on board, or a folder ending in /.")],
    payload: Annotated[str, Option(metavar="NAME", help="SABERTOOTH, SDR, IPI, ...")] = "SABERTOOTH",
    executable: Annotated[bool, Option("--executable", help="Mark it executable on board.")] = False,
    itar: Annotated[bool, Option("--itar", help="Use US ground stations only.")] = False,
    anywhere: Annotated[bool, Option("--anywhere", help="Allow a path outside /persist.")] = False,
    json: options.Json = False,
    api_url: options.ApiUrl = None,
) -> None:
    """Queue one file for any payload."""
    queued = upmass.upload(
        satellite,
        file,
        destination,
        payload=payload,
        executable=executable,
        itar=itar,
        anywhere=anywhere,
        settings=options.settings(api_url=api_url),
        progress=TERMINAL,
    )
    if json:
        print_json(queued)
    else:
        say(f"Upload {queued.id}: {queued.destination_path} on {queued.satellite_id} {queued.payload}.")


def book(
    satellite: options.SatelliteId,
    duration: Annotated[str, Option(metavar="TIME", help="The window's length: 180 or 3m.")],
    command: Annotated[
        list[str] | None, Argument(metavar="[-- PROGRAM ARG...]", help="What a payload runs.")
    ] = None,
    window_type: Annotated[
        str, Option("--type", metavar="TYPE", help="Such as PAYLOAD_SDR or LEASE_ADCS.")
    ] = "PAYLOAD_SABERTOOTH",
    start: options.Start = None,
    parameters: Annotated[
        str, Option(metavar="JSON", help="Further keys of the window's `parameters`.")
    ] = "{}",
    again: options.Again = False,
    json: options.Json = False,
    api_url: options.ApiUrl = None,
) -> None:
    """Book one window of any type."""
    from upmass.core.times import utc

    try:
        extra = dict(json_module.loads(parameters))
    except (ValueError, TypeError):
        raise upmass.InputError(
            "--parameters is not a JSON object.", """For example: '{"downlink_budget": 2}'"""
        ) from None
    window = upmass.book(
        satellite,
        duration,
        command or (),
        window_type=window_type,
        start=start,
        parameters=extra,
        again=again,
        settings=options.settings(api_url=api_url),
        progress=TERMINAL,
    )
    if json:
        print_json(window)
    else:
        say(
            f"Window {window.id}: {window.type} on {window.satellite_id}"
            f" at {utc(window.start)}, {window.duration} s."
        )
