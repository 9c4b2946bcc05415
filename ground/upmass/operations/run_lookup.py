"""Finds the run that a user named, also on another machine, and what has become of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.names import is_same_name
from upmass.operations.runs import Run
from upmass.tasking import TaskingClient


@dataclass(frozen=True)
class RunSelection:
    """The runs that --campaign and --job name. With neither, it is false."""

    campaign: str | None = None
    job: str | None = None

    def __bool__(self) -> bool:
        return self.campaign is not None or self.job is not None

    def __str__(self) -> str:
        names = {"job": self.job, "campaign": self.campaign}
        return " in ".join(f"the {kind} {name!r}" for kind, name in names.items() if name is not None)

    def among(self, runs: Iterable[Run]) -> list[Run]:
        return [
            run
            for run in runs
            if self.campaign is None or (run.campaign and is_same_name(run.campaign, self.campaign))
            if self.job is None or run.is_surely_of(self.job)
        ]


def look_up(client: TaskingClient, ledger: Ledger, typed: str) -> tuple[Run, KnownWindows]:
    """The run as it stands now, and its satellite's windows."""
    try:
        satellite_ids = [ledger.find_run(typed).satellite_id]
    except UnknownRunError:
        # It may be a teammate's run, which the service's list adds to the ledger.
        satellite_ids = [satellite.id for satellite in client.satellites()]
    found = {name: KnownWindows(client, ledger, name) for name in satellite_ids}
    for known in found.values():
        known.remember(known.now)
    run = ledger.find_run(typed)
    return found[run.satellite_id].update(run), found[run.satellite_id]


def successor_of(known: KnownWindows, run_id: str) -> Run | None:
    """The booked run that `move` or --replace has made of this one, in however many steps."""
    for run in known.successors(run_id):
        if found := run if run.state == "booked" else successor_of(known, run.run_id):
            return found
    return None
