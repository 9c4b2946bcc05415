"""The calls that use the service without a job: its lists, plain uploads and bookings, and passes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from upmass.core.board import GPU_PAYLOAD, GPU_WINDOW
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.times import DAY, Duration, Time, When
from upmass.operations import (
    MIN_ELEVATION,
    GroundTarget,
    Pass,
    Place,
    Session,
    book_window,
    find_passes,
    find_satellite,
    find_satellites,
    load_tle,
    upload_file,
)
from upmass.tasking import Satellite, Upload, Window


@disk_errors()
def satellites(*, settings: Settings | None = None, progress: Progress = SILENT) -> list[Satellite]:
    """List the satellites that the token may task.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The satellites, with the window types that each offers.

    Raises:
        InputError: There is no token.
        ServiceError: The service refused, or was out of reach.
    """
    return Session(settings, progress).client.satellites()


@disk_errors()
def windows(
    satellite: str | Sequence[str], *, settings: Settings | None = None, progress: Progress = SILENT
) -> list[Window]:
    """List the windows ahead.

    Args:
        satellite: A satellite's id, several ids, or `all`.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The windows, soonest first.

    Raises:
        InputError: There is no token, or it cannot task that satellite.
        ServiceError: The service refused, or was out of reach.
    """
    client = Session(settings, progress).client
    found = [window for each in find_satellites(client, satellite) for window in client.windows(each.id)]
    return sorted(found, key=lambda window: window.start)


@disk_errors()
def uploads(
    satellite: str | None = None, *, settings: Settings | None = None, progress: Progress = SILENT
) -> list[Upload]:
    """List the uploads that the service knows.

    Args:
        satellite: A satellite's id. Default: every satellite.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The uploads, each with its status.

    Raises:
        InputError: There is no token, or it cannot task that satellite.
        ServiceError: The service refused, or was out of reach.
    """
    client = Session(settings, progress).client
    wanted = {each.id for each in find_satellites(client, satellite)} if satellite else None
    return [upload for upload in client.uploads() if wanted is None or upload.satellite_id in wanted]


@disk_errors()
def upload(
    satellite: str,
    file: Path | str,
    destination: str,
    *,
    payload: str = GPU_PAYLOAD,
    executable: bool = False,
    itar: bool = False,
    anywhere: bool = False,
    allow_secrets: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Upload:
    """Queue one file as it is, for any payload. Each call sends it again.

    Args:
        satellite: The satellite's id.
        file: The file to send.
        destination: Its path on board, or a folder that ends in `/`.
        payload: The payload that gets it, such as `SDR`.
        executable: Mark it executable on board.
        itar: Use US ground stations only.
        anywhere: Allow a destination outside /persist.
        allow_secrets: Send it although it looks like a key or a credential. Your token never goes.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The upload, with the service's id for it.

    Raises:
        InputError: The file is unreadable, empty, too large or secret, or the destination is not allowed.
        ServiceError: The service refused, or was out of reach.
    """
    flags = {"executable": executable, "itar": itar, "anywhere": anywhere, "allow_secrets": allow_secrets}
    return upload_file(Session(settings, progress), satellite, Path(file), destination, payload, **flags)


@disk_errors()
def book(
    satellite: str,
    duration: Duration,
    command: Sequence[str] = (),
    *,
    window_type: str = GPU_WINDOW,
    start: Time | None = None,
    parameters: Mapping[str, Any] | None = None,
    again: bool = False,
    allow_secrets: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Window:
    """Book one window of any type.

    Args:
        satellite: The satellite's id.
        duration: The window's length: a timedelta, seconds, or text such as `3m`.
        command: The program that the payload runs, and its arguments; or just the program's path.
        window_type: Such as `PAYLOAD_SDR` or `LEASE_ADCS`.
        start: The exact start, as for `deploy`. Default: the first free slot a day from now.
        parameters: Further keys of the window's `parameters` in the Tasking API.
        again: Book another window, even if an identical one is already booked.
        allow_secrets: Send an argument that looks like a key or a credential. Your token never goes.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The new window, or the identical one that was already booked.

    Raises:
        InputError: An argument is wrong or secret, or the start does not fit.
        ServiceError: The service refused, had no room, or was out of reach.
    """
    session = Session(settings, progress)
    words = [command] if command and isinstance(command, str) else command
    return book_window(
        session, satellite, window_type, duration, start, words, parameters, again, allow_secrets
    )


@disk_errors()
def passes(
    satellite: str,
    over: Place,
    *,
    tle: Path | str | None = None,
    start: Time | None = None,
    days: float = 7,
    min_elevation: float = MIN_ELEVATION,
    daylight: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> list[Pass]:
    """List a satellite's passes over a place.

    Args:
        satellite: The satellite's id.
        over: The place: `(latitude, longitude)` or `"LAT,LON"`, in degrees, north and east positive.
        tle: A file with the orbit: a TLE, or an OMM in CSV, JSON or XML. With it, no token is needed.
        start: When to search from. Default: now.
        days: How far to search.
        min_elevation: The lowest pass that counts, in degrees.
        daylight: List only passes with the sun up at the place.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The passes, in order, each with its elevation, its angle off nadir and the sun's elevation.

    Raises:
        InputError: The place, the time or the TLE file is wrong.
        ServiceError: The service refused, or was out of reach.
    """
    session, target = Session(settings, progress), GroundTarget.parse(over)
    when = When(0, relative=True) if start is None else When.parse(start)
    offline = tle and not session.settings.token
    try:
        norad_id = satellite if offline else find_satellite(session.client, satellite).norad_id
    except InputError:
        if not tle:
            raise
        norad_id = None  # the file may hold a satellite that the token cannot task
    begin = when.at(session.clock.time() if offline else session.client.now())
    orbit = load_tle(Path(tle) if tle else None, session.settings.tle_url, norad_id, satellite)
    found = find_passes(orbit, target, begin, begin + days * DAY, min_elevation, daylight)
    for warning in filter(
        None, [orbit.owner_warning(satellite, None if offline else norad_id), orbit.stale_warning(begin)]
    ):
        progress.note(warning)
    return found
