"""The ledger, which is one SQLite file. The token is never written to it."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from upmass.builder import Release, hashes_in
from upmass.core.errors import DiskError, InputError
from upmass.core.home import LEDGER, make_private
from upmass.core.settings import Settings
from upmass.operations.ledger.records import Outcome, UnfinishedDeploy, UploadEntry, WindowEntry
from upmass.operations.runs import Run
from upmass.operations.store import RehearsalVerdict
from upmass_onboard.loader import digest

R = TypeVar("R", bound=BaseModel)
Statement = tuple[str, tuple[Any, ...]]

SCHEMA_VERSION = 1
# Each record is JSON, so that a new optional field needs no migration.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (service TEXT, key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outcomes (service TEXT, key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS plans (service TEXT, key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS uploads (service TEXT, key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS windows (service TEXT, key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS files (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS rehearsed (release TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS rehearsed_steps (release TEXT, steps TEXT, PRIMARY KEY (release, steps));
CREATE TABLE IF NOT EXISTS verdicts (job_hash TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS acknowledged (run_id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS destinations (
    hash TEXT, service TEXT, twin INTEGER, PRIMARY KEY (hash, service, twin));
CREATE TABLE IF NOT EXISTS shared (
    store TEXT, kind TEXT, key TEXT, revision INTEGER, record TEXT, PRIMARY KEY (store, kind, key));
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


class UnknownRunError(InputError):
    pass


class Ledger:
    """The records of one service: a twin's are kept apart from Spire's. Safe to share between threads.

    In the subclass `SharedLedger`, any write under the lease also goes to the store, and so may raise a
    `ServiceError`.
    """

    def __init__(self, settings: Settings, connection: type[sqlite3.Connection] = sqlite3.Connection) -> None:
        self.service = settings.api_url
        self.path = settings.home / LEDGER
        self._lock = threading.RLock()
        with self._explained():
            make_private(settings.home)
            settings.home.mkdir(parents=True, exist_ok=True)
            # Create the file first, because SQLite would make it readable by everyone. Its journal gets the
            # same permissions.
            with contextlib.suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)
            self._connection = sqlite3.connect(
                self.path, timeout=60, check_same_thread=False, factory=connection
            )
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            # A version-1 ledger may lack the tables that were added later. `destinations` is the newest, so
            # the schema is applied whenever that one is missing.
            if version <= SCHEMA_VERSION and not self._query(
                "SELECT 1 FROM sqlite_master WHERE name = 'destinations'"
            ):
                self._connection.executescript(_SCHEMA)
        if version > SCHEMA_VERSION:
            self._connection.close()
            raise InputError(
                f"The ledger {self.path} has format {version}, and this upmass reads {SCHEMA_VERSION}.",
                "Upgrade upmass. The ledger was not changed.",
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._lock:
            self._connection.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, ValidationError) as error:
            if isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS:
                raise DiskError(
                    f"Cannot use the ledger {self.path}: {getattr(error, 'strerror', error)}.",
                    "Give its disk some room, or make its folder writable. Then run the same command again.",
                ) from None
            cause = f"a record is damaged ({error.title})" if isinstance(error, ValidationError) else error
            raise InputError(
                f"Cannot use the ledger {self.path}: {cause}.",
                "If the file is damaged, move it aside: `upmass status` finds your runs again.",
            ) from None

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return [row[0] for row in self._connection.execute(sql, values)]

    def _write(self, statements: Iterable[Statement]) -> None:
        """Run the statements as one transaction. Every change goes through here."""
        with self._lock, self._explained(), self._connection:
            for sql, values in statements:
                self._connection.execute(sql, values)

    def _put(self, table: str, key: str, record: BaseModel) -> Statement:
        # Update the row in place, so that it keeps its position in the order and its original service.
        sql = f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET record = excluded.record"
        return sql, (self.service, key, record.model_dump_json())

    def _all(self, table: str, model: type[R], satellite_id: str | None) -> list[R]:
        """Return a table's records for this service, oldest first, optionally for one satellite only."""
        sql = f"""SELECT record FROM {table} WHERE service = ?
                  AND coalesce(json_extract(record, '$.satellite_id') = ?, 1) ORDER BY rowid"""
        return self._records(model, sql, self.service, satellite_id)

    def _one(self, table: str, model: type[R], key: str) -> R | None:
        return next(iter(self._records(model, f"SELECT record FROM {table} WHERE key = ?", key)), None)

    def _records(self, model: type[R], sql: str, *values: Any) -> list[R]:
        with self._explained():
            return [model.model_validate_json(text) for text in self._query(sql, *values)]

    # These five do nothing without a store. `SharedLedger` overrides them.

    def try_read_store(self, run_id: str | None = None) -> None:
        """Merge in the team's new records: all of them, or one run's. A failure is only a note."""

    def read_store(self, run_id: str | None = None) -> None:
        """As `try_read_store`, but a failure is raised."""

    def require_current(self) -> None:
        """Raise if another machine has changed something on the service since the store was read."""

    def acquire_lease(self) -> None:
        """Take or renew the lease, before any change on the service. It raises if another command has it."""

    def fetch_files(self, keys: Iterable[str]) -> None:
        """Get those of these files that the team has and this machine lacks."""

    def runs(self, satellite_id: str | None = None) -> list[Run]:
        return self._all("runs", Run, satellite_id)

    def run(self, run_id: str) -> Run | None:
        return self._one("runs", Run, run_id)

    def complete_run(self, run_id: str) -> Run | None:
        """A run's record, unless it was made from a capture window alone and so has no release."""
        run = self.run(run_id)
        return run if run and run.release else None

    def switch_to_service_of(self, run_id: str) -> None:
        """Use the records of whichever service a run belongs to. Only for calls that contact no service."""
        sql = "SELECT service FROM runs WHERE ? IN (key, substr(key, -8))"
        self.service = next(iter(self._query(sql, run_id.strip().lower())), self.service)

    def find_run(self, typed: str) -> Run:
        """This service's run with this id, or whose id ends in these eight characters."""
        typed = typed.strip().lower()
        found = self._query("SELECT key FROM runs WHERE ? IN (key, substr(key, -8))", typed)
        if len(found) == 1 and (run := self.run(found[0])):
            (service,) = self._query("SELECT service FROM runs WHERE key = ?", run.run_id)
            if service != self.service:
                raise InputError(
                    f"{run.run_id} belongs to the service at {service}, and upmass is pointed at another.",
                    "Set UPMASS_API_URL to that address, with its token. Nothing was changed.",
                )
            return run
        # The error does not quote the input, which may be a token that was pasted in the wrong place.
        raise UnknownRunError(
            "No such run is known.",
            "Give the id that `deploy` printed, such as scale-66ed05a1. `upmass status` lists the runs.",
        )

    def save_runs(self, *runs: Run) -> None:
        self._write(self._put("runs", run.run_id, run) for run in runs)

    def note_stage(self, run_id: str, stage: str, time: float) -> None:
        """Record when a stage was first seen. No other field is written, as a deploy may be changing them."""
        sql = "UPDATE runs SET record = json_insert(record, ?, ?) WHERE key = ?"
        self._write([(sql, (f'$.seen."{stage}"', time, run_id))])

    def acknowledged(self) -> set[str]:
        """The ids of the runs that a user has acknowledged, so that `wait --all` leaves them out."""
        return set(self._query("SELECT run_id FROM acknowledged"))

    def acknowledge(self, run_ids: list[str]) -> None:
        self._write(("INSERT OR IGNORE INTO acknowledged VALUES (?)", (run_id,)) for run_id in run_ids)

    def outcomes(self, satellite_id: str | None = None) -> list[Outcome]:
        return self._all("outcomes", Outcome, satellite_id)

    def outcome(self, run_id: str) -> Outcome | None:
        return self._one("outcomes", Outcome, run_id)

    def save_outcome(self, outcome: Outcome) -> None:
        self._write([self._put("outcomes", outcome.run_id, outcome)])

    def uploads(self, satellite_id: str | None = None) -> list[UploadEntry]:
        return self._all("uploads", UploadEntry, satellite_id)

    def save_uploads(self, *uploads: UploadEntry) -> None:
        self._write(
            self._put("uploads", f"{self.service} {sent.satellite_id} {sent.payload} {sent.name}", sent)
            for sent in uploads
        )

    def windows(self, satellite_id: str) -> list[WindowEntry]:
        entries = self._all("windows", WindowEntry, None)
        return [entry for entry in entries if entry.window.satellite_id == satellite_id]

    def save_window(self, entry: WindowEntry) -> None:
        self._write([self._put("windows", entry.key, entry)])

    def forget_window(self, entry: WindowEntry) -> None:
        self._write([("DELETE FROM windows WHERE key = ?", (entry.key,))])

    def plan(self, command: str) -> UnfinishedDeploy | None:
        return self._one("plans", UnfinishedDeploy, f"{self.service} {command}")

    def open_plan(self, command: str, release: str, runs: list[Run]) -> None:
        plan = UnfinishedDeploy(release=release, run_ids=[run.run_id for run in runs])
        saved = [self._put("runs", run.run_id, run) for run in runs]
        self._write([*saved, self._put("plans", f"{self.service} {command}", plan)])

    def close_plan(self, command: str, *runs: Run) -> None:
        saved = [self._put("runs", run.run_id, run) for run in runs]
        self._write([*saved, ("DELETE FROM plans WHERE key = ?", (f"{self.service} {command}",))])

    def save_release(self, release: Release, to_twin: bool) -> None:
        """Keep a copy of a release. Its files are the bases of later deltas, and a rollback may send them."""
        statements: list[Statement] = []
        for key, (_, data) in release.blobs.items():
            is_new = self._own_file(key) is None
            if is_new:
                statements.append(("INSERT OR REPLACE INTO files VALUES (?, ?)", (key, data)))
            # A file that an earlier upmass saved has no destination, and may be in orbit. Adding a twin as
            # its only destination would hide that.
            if is_new or not to_twin or self._destinations(key):
                statements.append(
                    ("INSERT OR IGNORE INTO destinations VALUES (?, ?, ?)", (key, self.service, to_twin))
                )
        self._write(statements)

    def _destinations(self, key: str) -> list[str | None]:
        """The address of each twin that a file went to, and None for any other service."""
        return self._query("SELECT CASE WHEN twin THEN service END FROM destinations WHERE hash = ?", key)

    def went_to_orbit(self, key: str) -> bool:
        """Whether this machine has deployed the file to a service that is no twin."""
        return None in self._destinations(key)

    def was_deployed(self, key: str) -> bool:
        """Whether the file counts as deployed to this service.

        A deploy to a twin counts only for that twin. A file with no recorded destination, from a teammate or
        an older upmass, counts for every service.
        """
        if destinations := self._destinations(key):
            return None in destinations or self.service in destinations
        return self.file(key) is not None

    def file(self, key: str) -> bytes | None:
        return self._own_file(key)

    def _own_file(self, key: str) -> bytes | None:
        found = self._query("SELECT data FROM files WHERE hash = ?", key)
        return found[0] if found and digest(found[0]) == key else None

    def release_hashes(self, release_id: str) -> dict[str, str]:
        """Map each path in a release to its hash. It is empty if this machine lacks the manifest."""
        manifest = self._own_file(release_id)
        return hashes_in(manifest) if manifest else {}

    def release(self, release_id: str) -> Release | None:
        files = {key: self.file(key) for key in self.release_hashes(release_id).values()}
        whole = {key: data for key, data in files.items() if data is not None}
        return Release.restore(whole[release_id], whole.__getitem__) if files and whole == files else None

    def rehearsals(self, release_id: str) -> list[list[str] | None]:
        """The steps that each passed rehearsal ran, or None for one that was recorded without them."""
        return [steps for key, steps in self.all_rehearsals() if key == release_id]

    def all_rehearsals(self) -> list[tuple[str, list[str] | None]]:
        sql = (
            "SELECT json_array(release, json(steps)) FROM rehearsed LEFT JOIN rehearsed_steps USING (release)"
        )
        return [(key, steps) for key, steps in map(json.loads, self._query(sql))]

    def latest_verdict(self, job_hash: str) -> RehearsalVerdict | None:
        sql = "SELECT record FROM verdicts WHERE job_hash = ?"
        return next(iter(self._records(RehearsalVerdict, sql, job_hash)), None)

    def save_verdict(self, verdict: RehearsalVerdict) -> None:
        """Record a rehearsal's verdict as the latest for its job."""
        record = verdict.after(Ledger.latest_verdict(self, verdict.job_hash)).model_dump_json()
        self._write([("INSERT OR REPLACE INTO verdicts VALUES (?, ?)", (verdict.job_hash, record))])

    def save_rehearsal(self, release_id: str, steps: list[str]) -> None:
        self._write(
            [
                ("INSERT OR IGNORE INTO rehearsed VALUES (?)", (release_id,)),
                ("INSERT OR IGNORE INTO rehearsed_steps VALUES (?, ?)", (release_id, json.dumps(steps))),
            ]
        )
