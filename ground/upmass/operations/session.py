"""What one call of the library carries with it: its settings, its listeners, its clock and its client."""

from collections.abc import Callable
from functools import cached_property

from upmass.builder import OwnSecrets
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.operations.dependencies import dependencies_of
from upmass.operations.deployment import Deployment
from upmass.operations.ledger import Ledger, SharedLedger
from upmass.tasking import TaskingClient

Confirm = Callable[[Deployment], bool]
Announce = Callable[[Deployment], None]


class Session:
    def __init__(
        self,
        settings: Settings | None,
        progress: Progress = SILENT,
        dry_run: bool = False,
        confirm: Confirm | None = None,
        announce: Announce | None = None,
    ) -> None:
        self.settings, self.progress = settings or Settings(), progress
        self.dry_run, self.confirm, self.announce = dry_run, confirm, announce
        self.dependencies = dependencies_of(self.settings)
        self.clock = self.dependencies.clock

    def ledger(self, run_id: str | None = None) -> Ledger:
        """The ledger, updated from the team's store: all of it, or only the records of one run."""
        ledger = self.unsynced_ledger()
        ledger.try_read_store(run_id)
        return ledger

    def unsynced_ledger(self) -> Ledger:
        """The ledger, without first reading the team's records. Files and rehearsals are read on demand."""
        settings, connection = self.settings, self.dependencies.connection
        if not settings.store:
            return Ledger(settings, connection)
        store = self.dependencies.store(settings)
        return SharedLedger(settings, connection, store, self.progress, shares=not self.dry_run)

    @cached_property
    def own_secrets(self) -> OwnSecrets:
        return OwnSecrets(self.settings)

    @cached_property
    def client(self) -> TaskingClient:
        """Made on first use, because many calls need no token."""
        if self.settings.token is None:
            raise InputError(
                "There is no Tasking API token.",
                "Set UPMASS_TOKEN, or run `deploy TOKEN SAT_ID`. With no Spire account, start `upmass twin`"
                " in another shell, and paste its `export` lines into this one.",
            )
        token = self.settings.token.get_secret_value()
        return self.dependencies.client(
            self.settings.api_url, token, warn=self.progress.note, clock=self.clock
        )
