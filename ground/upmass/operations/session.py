"""What one call of the library carries with it: its settings, its listeners and its client."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from upmass.builder import OwnSecrets
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.operations.ledger import Ledger, SharedLedger
from upmass.tasking import TaskingClient

if TYPE_CHECKING:
    from upmass.operations.booking import Deployment

Confirm = Callable[["Deployment"], bool]
Announce = Callable[["Deployment"], None]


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

    def ledger(self, run_id: str | None = None) -> Ledger:
        """The ledger, with what the team's store adds: all of it, or only what concerns one run."""
        ledger = self.unread_ledger()
        ledger.catch_up(run_id)
        return ledger

    def unread_ledger(self) -> Ledger:
        """The ledger, before it has taken in the team's records. Files and rehearsals need none of them."""
        if self.settings.store:
            return SharedLedger(self.settings, self.progress, shares=not self.dry_run)
        return Ledger(self.settings)

    @cached_property
    def own_secrets(self) -> OwnSecrets:
        return OwnSecrets(self.settings)

    @cached_property
    def client(self) -> TaskingClient:
        """Made on first use, because many calls need no token."""
        if self.settings.token is None:
            raise InputError(
                "There is no Tasking API token.",
                "Set UPMASS_TOKEN, or run `deploy TOKEN SAT_ID`. `upmass demo` needs none.",
            )
        token = self.settings.token.get_secret_value()
        return TaskingClient(self.settings.api_url, token, warn=self.progress.note)
