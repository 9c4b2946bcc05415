"""A ledger that is a cache of the team's store.

A command changes things on the service only while it holds the store's lease. It takes the lease by a
conditional write, which fails if another command has made a change since it read the store. Every write to
the ledger then goes to the store before it returns, and fails if the lease has been lost. So it is safe to
take over an expired lease: a machine that was only slow stops before its next request.

What is written without the lease, such as a result that was read, is shared when the ledger is closed.
"""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Collection, Iterable
from types import TracebackType

from upmass.builder import OwnSecrets, Release, release_secrets
from upmass.core.errors import OutageError, ServiceError, UpmassError
from upmass.core.progress import Progress
from upmass.core.settings import Settings
from upmass.operations.ledger.database import Ledger, Statement, UnknownRunError
from upmass.operations.ledger.replica import Replica
from upmass.operations.runs import Run
from upmass.operations.store import RehearsalVerdict, StoreRow, TeamStore

_WRITES_TRIED = 8


class StoreChangedError(OutageError):
    """The store changed after this command read it. Nothing was done, so the command can plan again."""


class LeaseLostError(OutageError):
    """Another machine took over the lease after this command had begun to make changes."""


class _StoreUnreachableError(UnknownRunError, OutageError):
    """The run may be in the store, which is out of reach."""


class SharedLedger(Ledger):
    def __init__(
        self,
        settings: Settings,
        connection: type[sqlite3.Connection],
        store: TeamStore,
        progress: Progress,
        shares: bool,
    ) -> None:
        """`shares` is False for a dry run, which leaves the store as it is."""
        super().__init__(settings, connection)
        self.store, self._progress, self._shares = store, progress, shares
        self._replica = Replica(self._query, super()._write, self.service)
        self._name = f"{self._replica.machine()}-{secrets.token_hex(4)}"
        self._has_lease = self._is_read = False
        self._only_run: str | None = None
        """The one run whose records were read, if not all were."""
        self._actions_seen = 0
        self._failure: UpmassError | None = None
        self._requested_files: set[str] = set()
        self._own_secrets = OwnSecrets(settings)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            # A failure here is harmless: the lease expires, and a later command shares what is left.
            with contextlib.suppress(UpmassError):
                if self._has_lease:
                    self._push_under_lease(holder=None)
                elif self._is_read and self._shares and not error:
                    if self._only_run:
                        self._share_one_run(self._only_run)
                    else:
                        self._share_observations()
        finally:
            super().__exit__(kind, error, trace)

    def try_read_store(self, run_id: str | None = None) -> None:
        try:
            self.read_store(run_id)
        except UpmassError as error:
            if not self._failure:
                self._progress.note(f"{error.message} Your teammates' records may be missing here.")
            self._failure = error

    def read_store(self, run_id: str | None = None) -> None:
        self._is_read, self._only_run = False, run_id and run_id.strip().lower()[-8:]
        self._pull()
        self._is_read, self._failure, self._actions_seen = True, None, self.store.head.actions

    def _pull(self) -> None:
        store, replica = self.store, self._replica
        # Read the ledger's revisions before the head. Otherwise another process could merge a newer head in
        # between, and the store would seem to have been restored from a backup.
        revisions = replica.revisions()
        store.read_head()
        head = store.head
        if revisions.get(head.id, 0) > head.revision:
            replica.forget(head.id)  # the store was restored from a backup
        wanted = head.segments
        if self._only_run:
            # The latest uploads say whether the run's files are still on their way.
            uploads = [segment for segment in wanted if segment.has_uploads][-1:]
            wanted = [each for each in wanted if self._only_run in each.runs or each in uploads]
        had = replica.marked(head.id, "segments")
        new = [segment for segment in wanted if segment.hash not in had]
        replica.merge(head.id, [*store.rows_in(new), *head.recent], keep_own=self._has_lease)
        replica.mark(head.id, "segments", [segment.hash for segment in new])

    def find_run(self, typed: str) -> Run:
        try:
            return super().find_run(typed)
        except UnknownRunError:
            if isinstance(self._failure, OutageError):
                message = f"No such run is known here. {self._failure.message}"
                raise _StoreUnreachableError(message, self._failure.hint) from None
            raise

    @property
    def is_leased_elsewhere(self) -> bool:
        """A lease from this machine is ignored: we hold the file lock, so that command has ended."""
        holder = self.store.head.holder
        return holder is not None and holder.partition("-")[0] != self._name.partition("-")[0]

    def acquire_lease(self) -> None:
        with self._lock:
            if self._has_lease:
                return self._push_under_lease(self._name)
            for _ in range(_WRITES_TRIED):
                if self.store.head.actions != self._actions_seen:
                    break
                if not self._push(self._name, is_action=True):
                    self._pull()
                if self.store.head.holder == self._name:
                    self._has_lease = True
                    return None
            raise self._store_changed()

    def require_current(self) -> None:
        if not self._has_lease:
            self._pull()
            if self.store.head.actions != self._actions_seen:
                raise self._store_changed()

    def _store_changed(self) -> StoreChangedError:
        return StoreChangedError(
            f"Other machines keep changing the store {self.store.url}. Nothing was sent or booked.",
            "Run the same command again.",
        )

    def _write(self, statements: Iterable[Statement]) -> None:
        with self._lock:
            super()._write(statements)
            if self._has_lease:
                self._push_under_lease(self._name)

    def open_plan(self, command: str, release: str, runs: list[Run]) -> None:
        new = [run.run_id for run in runs if not self.run(run.run_id)]
        try:
            super().open_plan(command, release, runs)
        except ServiceError:
            # Undo the plan, or a later command would share runs that nobody books. If the write did reach the
            # store, the next read restores them.
            self._replica.revert(self.store.head.id, [("runs", key) for key in new])
            self._replica.revert(self.store.head.id, [("plans", f"{self.service} {command}")])
            raise

    def _push_under_lease(self, holder: str | None) -> None:
        """Share what has changed, and renew the lease. A `holder` of None releases it."""
        for _ in range(_WRITES_TRIED):
            if self.store.head.holder != self._name:
                raise LeaseLostError(
                    "This command stalled for so long that a command on another machine took over.",
                    "`upmass status` shows what is booked. Run the same command again to finish the rest.",
                )
            if self._push(holder, is_action=True):
                return
            self.store.read_head()
            if self.store.head.holder == self._name:
                self._pull()  # an earlier write of ours landed, and its reply was lost
        raise OutageError(f"The store {self.store.url} rejected every write.", "Run the same command again.")

    def _share_one_run(self, ending: str) -> None:
        """Share the rows of the one run that was read. One try is enough, as they record no new booking."""
        store, store_id = self.store, self.store.head.id
        rows = self._unshared(ending)
        if (
            rows
            and not (store.head.holder or self._new_runs(rows))
            and store.write_head(rows, None, is_action=False)
        ):
            self._replica.note_shared(store_id, rows)

    def _share_observations(self) -> None:
        cause = "Another command has locked the store. If it has died, the next deploy unlocks it."
        try:
            # While a command holds the lease, no other may write.
            for _ in range(_WRITES_TRIED):
                if self.store.head.holder:
                    break
                if self._push(None, is_action=False):
                    return
                self._pull()
        except UpmassError as error:
            cause = error.message
        if self._new_runs(self._unshared()):
            self._progress.note(f"This machine's ledger has runs that the store still lacks. {cause}")

    def _unshared(self, ending: str = "") -> list[StoreRow]:
        """The rows to share. A row that contains the token, as an earlier upmass's may, is left out."""
        rows = self._replica.unshared(self.store.head.id, ending)
        return [row for row in rows if not self._own_secrets.find((row.record or "").encode())]

    def _new_runs(self, rows: list[StoreRow]) -> list[StoreRow]:
        store_id = self.store.head.id
        return [row for row in rows if row.table == "runs" and self._replica.is_new_run(store_id, row)]

    def _push(self, holder: str | None, is_action: bool) -> bool:
        """Write what the store lacks: files first, so that no record names a release that is not there."""
        store, replica, store_id = self.store, self._replica, self.store.head.id
        rows = self._unshared()
        new = self._new_runs(rows)
        self._share_releases(new)
        if not self._has_lease:
            shared = replica.marked(store_id, "rehearsals")
            rehearsals = {repr(each): each for each in self.all_rehearsals() if repr(each) not in shared}
            store.save_rehearsals(rehearsals.values())
            replica.mark(store_id, "rehearsals", rehearsals)
            shared = replica.marked(store_id, "verdicts")
            verdicts = self._records(RehearsalVerdict, "SELECT record FROM verdicts")
            unshared = {verdict.run_id: verdict for verdict in verdicts if verdict.run_id not in shared}
            store.save_verdicts(unshared.values())
            replica.mark(store_id, "verdicts", unshared)
            self._share_acknowledgements(super().acknowledged() - replica.marked(store_id, "acknowledged"))
        if not (rows or is_action):
            return True
        if not store.write_head(rows, holder, is_action):
            return False
        replica.note_shared(store_id, rows)
        if new and not self._has_lease:
            runs = "1 run" if len(new) == 1 else f"{len(new):,} runs"
            self._progress.note(f"Carried {runs} from this machine's ledger into the store {store.url}.")
        return True

    def _share_releases(self, rows: list[StoreRow]) -> None:
        """Copy these runs' releases to the store. Existing files are rewritten, to repair damaged ones."""
        allowed: dict[str, list[str]] = {}
        for run in (json.loads(row.record or "{}") for row in rows):
            allowed.setdefault(run["release"], []).extend(run.get("allow_secrets", []))
        keys: set[str] = set()
        for release_id, names in allowed.items():
            if not (manifest := self._own_file(release_id)):
                continue
            release = Release.restore(manifest, lambda key: self._own_file(key) or b"")
            # Check for secrets again, because an earlier upmass only warned of them and deployed the release
            # anyway.
            secrets_in = release_secrets(release, self._own_secrets, names)
            if secrets_in:
                self._progress.note(
                    f"Release {release_id} holds {next(iter(secrets_in.values()))}, so its files are not"
                    " copied to the store."
                )
            else:
                keys |= set(self.release_hashes(release_id).values())
        self.store.save_files(data for data in map(self._own_file, keys) if data is not None)

    def fetch_files(self, keys: Iterable[str]) -> None:
        with self._lock:
            wanted = {key for key in keys if key not in self._requested_files and self._own_file(key) is None}
            found = self.store.files(wanted)
            self._requested_files |= wanted
            for key in sorted(key for key, data in found.items() if data is None):
                self._progress.note(f"files/{key} in the store {self.store.url} is damaged, and is not used.")
            self._replica.keep_files({key: data for key, data in found.items() if data is not None})

    def file(self, key: str) -> bytes | None:
        self.fetch_files([key])
        return super().file(key)

    def release(self, release_id: str) -> Release | None:
        self.fetch_files([release_id])
        self.fetch_files(self.release_hashes(release_id).values())
        return super().release(release_id)

    def acknowledged(self) -> set[str]:
        return super().acknowledged() | self.store.acknowledged()

    def acknowledge(self, run_ids: list[str]) -> None:
        """Write to the store first, so that a failure cannot silence the alarm on this machine alone."""
        self._share_acknowledgements(run_ids)
        super().acknowledge(run_ids)

    def _share_acknowledgements(self, run_ids: Collection[str]) -> None:
        self.store.save_acknowledgements(run_ids)
        self._replica.mark(self.store.head.id, "acknowledged", run_ids)

    def rehearsals(self, release_id: str) -> list[list[str] | None]:
        return super().rehearsals(release_id) + self.store.rehearsals(release_id)

    def latest_verdict(self, job_hash: str) -> RehearsalVerdict | None:
        known = [super().latest_verdict(job_hash), self.store.latest_verdict(job_hash)]
        return max(filter(None, known), key=lambda verdict: verdict.at, default=None)

    def save_verdict(self, verdict: RehearsalVerdict) -> None:
        try:
            verdict = verdict.after(self.latest_verdict(verdict.job_hash))
            self.store.save_verdicts([verdict])
        except UpmassError as error:
            self._progress.note(f"{error.message} The next `upmass status` shares this rehearsal's verdict.")
        finally:
            super().save_verdict(verdict)

    def save_rehearsal(self, release_id: str, steps: list[str]) -> None:
        super().save_rehearsal(release_id, steps)
        try:
            self.store.save_rehearsals([(release_id, steps)])
        except UpmassError as error:
            self._progress.note(f"{error.message} The next `upmass status` shares this rehearsal.")
