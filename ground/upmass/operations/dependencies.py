"""The clock, the client and the storage that a `Session` uses, and how a test gives it its own."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from upmass.core.clock import SYSTEM_CLOCK, Clock
from upmass.core.settings import Settings
from upmass.operations.store import Objects, TeamStore
from upmass.tasking import TaskingClient


@dataclass(frozen=True)
class Dependencies:
    clock: Clock = SYSTEM_CLOCK
    client: Callable[..., TaskingClient] = TaskingClient
    """It is called with the arguments of `TaskingClient`."""
    connection: type[sqlite3.Connection] = sqlite3.Connection
    """The class of the ledger's connection."""
    store: Callable[[Settings], TeamStore] = lambda settings: TeamStore(Objects(settings))
    threads: int = 32
    """How many satellites a booking works on at once."""


class _InjectedSettings(Settings):
    _dependencies: Dependencies


def inject(settings: Settings, dependencies: Dependencies) -> Settings:
    """The same settings, carrying these dependencies to the `Session` of any call that is given them."""
    injected = _InjectedSettings.model_construct(**dict(settings))
    injected._dependencies = dependencies
    return injected


def dependencies_of(settings: Settings) -> Dependencies:
    return settings._dependencies if isinstance(settings, _InjectedSettings) else Dependencies()
