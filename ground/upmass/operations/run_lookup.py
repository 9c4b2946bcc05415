"""Finds the run that a user named, also on another machine, and what has become of it."""

from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.runs import Run
from upmass.tasking import TaskingClient


def look_up(client: TaskingClient, ledger: Ledger, typed: str) -> tuple[Run, KnownWindows]:
    """The run's present state, and its satellite's windows."""
    try:
        satellite_ids = [ledger.find_run(typed).satellite_id]
    except UnknownRunError:
        # It may be a teammate's run, which the service's list adds to the ledger.
        satellite_ids = [satellite.id for satellite in client.satellites()]
    found = {name: KnownWindows(client, ledger, name) for name in satellite_ids}
    for known in found.values():
        known.save_changes(known.now)
    run = ledger.find_run(typed)
    return found[run.satellite_id].reconcile(run), found[run.satellite_id]


def successor_of(known: KnownWindows, run_id: str) -> Run | None:
    """The booked run that has replaced this one, through any number of moves and replacements."""
    for run in known.successors(run_id):
        if found := run if run.state == "booked" else successor_of(known, run.run_id):
            return found
    return None
