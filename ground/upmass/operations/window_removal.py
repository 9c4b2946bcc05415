"""Takes windows off the schedule, and confirms that by listing them again."""

from upmass.core.errors import ServiceError
from upmass.operations.window_arguments import windows_of
from upmass.tasking import Refused, TaskingClient, Window


def remove_windows(client: TaskingClient, satellite_id: str, windows: list[Window]) -> None:
    said = ""
    for window in windows:
        try:
            client.cancel(window.id)
        except Refused as error:
            said = f" {error.message}"
    ids = {window.id for window in windows}
    if left := [window for window in (client.windows(satellite_id) if ids else []) if window.id in ids]:
        names = ", ".join(f"{window.id} ({window.state})" for window in left)
        raise ServiceError(
            f"{satellite_id} still lists window {names} after the request to cancel it.{said}",
            "It may run. Look again with `upmass windows`, and ask Spire to remove it:"
            " the form of this request is not documented.",
        )


def remove_run(client: TaskingClient, satellite_id: str, run_id: str) -> list[Window]:
    """Remove all of a run's windows, and return them."""
    windows = windows_of(client.windows(satellite_id), run_id)
    # The GPU's window goes first: if only it were left, it would run with no capture and fail.
    remove_windows(client, satellite_id, sorted(windows, key=lambda window: -window.start))
    return windows


def synced_warning(run_id: str, windows: list[Window]) -> str | None:
    if any(window.state != "PENDING_SYNC" for window in windows):
        return f"{run_id} was already synced: it may still run, unless a contact comes before its start."
    return None
