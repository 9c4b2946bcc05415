"""Tracks which of the ledger's rows the store has, and merges the store's rows into the ledger.

The table `shared` keeps each row as the store had it. A row that differs from that copy has yet to be shared,
whether this command changed it or one that ran with no store.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from upmass.operations.ledger.database import Statement
from upmass.operations.store import StoreRow, TableName

_NOTE = """INSERT INTO shared VALUES (?, ?, ?, ?, ?) ON CONFLICT (store, kind, key) DO UPDATE
           SET revision = excluded.revision, record = excluded.record WHERE revision < excluded.revision"""
_SHARED = "FROM shared WHERE store = ? AND kind = ? AND key = ?"


def _merged(row: StoreRow, own: str | None) -> str | None:
    """Resolve a conflict: the store's record wins, unless this machine's is the more complete."""
    if row.table != "runs" or not own or not row.record:
        return row.record
    theirs, ours = json.loads(row.record), json.loads(own)
    # Only the machine that planned a run has its whole record. Others make one from a list or a result.
    if ours.get("deployed_at") and not theirs.get("deployed_at"):
        return own
    seen = ours.get("seen", {}) | theirs.get("seen", {})
    return row.record if seen == theirs.get("seen", {}) else json.dumps(theirs | {"seen": seen})


class Replica:
    """Each `store` argument is a store's id. Only this service's rows are shared, but all are merged in."""

    def __init__(
        self, query: Callable[..., list[Any]], write: Callable[[Iterable[Statement]], None], service: str
    ) -> None:
        self._query, self._write, self._service = query, write, service

    def machine(self) -> str:
        """A name for this ledger, made on first use."""
        if not self.marked("", "machine"):
            self.mark("", "machine", [secrets.token_hex(8)])
        return min(self.marked("", "machine"))

    def marked(self, store: str, kind: str) -> set[str]:
        return set(self._query("SELECT key FROM shared WHERE store = ? AND kind = ?", store, kind))

    def mark(self, store: str, kind: str, keys: Iterable[str]) -> None:
        if statements := [(_NOTE, (store, kind, key, 0, None)) for key in keys]:
            self._write(statements)

    def revisions(self) -> dict[str, int]:
        """The latest merged revision of each store."""
        sql = "SELECT json_array(key, revision) FROM shared WHERE store = '' AND kind = 'revisions'"
        return dict(map(json.loads, self._query(sql)))

    def forget(self, store: str) -> None:
        self._write([("DELETE FROM shared WHERE ? IN (store, key)", (store,))])

    def unshared(self, store: str, ending: str = "") -> list[StoreRow]:
        """Return the rows that differ from the store's copies.

        With `ending`, consider only the record and the outcome of the run whose id ends in those 8
        characters.
        """
        rows = []
        for table in ("runs", "outcomes") if ending else get_args(TableName):
            changed = f"""SELECT json_array(own.key, own.record) FROM {table} own LEFT JOIN shared
                          ON (store, kind, shared.key) = (?, ?, own.key)
                          WHERE service = ? AND ? IN ('', substr(own.key, -8))
                          AND own.record IS NOT shared.record ORDER BY own.rowid"""
            deleted = f"""SELECT json_array(key, NULL) FROM shared WHERE store = ? AND kind = ?
                          AND record IS NOT NULL AND key NOT IN (SELECT key FROM {table})"""
            found = self._query(changed, store, table, self._service, ending)
            found += [] if ending else self._query(deleted, store, table)
            rows += [
                StoreRow(table=table, key=key, service=self._service, record=record)
                for key, record in map(json.loads, found)
            ]
        return rows

    def is_new_run(self, store: str, row: StoreRow) -> bool:
        """Whether this is the first record of a run from the machine that planned it."""
        before = self._query(
            f"SELECT json_extract(record, '$.deployed_at') {_SHARED}", store, "runs", row.key
        )
        return bool(json.loads(row.record or "{}").get("deployed_at")) and not any(before)

    def note_shared(self, store: str, rows: list[StoreRow]) -> None:
        if rows:
            self._write(self._notes(store, rows))

    def _notes(self, store: str, rows: list[StoreRow]) -> Iterator[Statement]:
        for row in rows:
            yield _NOTE, (store, row.table, row.key, row.revision, row.record)
            yield _NOTE, ("", "revisions", store, row.revision, None)

    def merge(self, store: str, rows: list[StoreRow], keep_own: bool) -> None:
        """Apply the rows that are newer than this ledger's. With `keep_own`, no changed row is replaced."""

        def is_newer(row: StoreRow) -> bool:
            return not self._query(
                f"SELECT 1 {_SHARED} AND revision >= ?", store, row.table, row.key, row.revision
            )

        def statements() -> Iterator[Statement]:
            yield "BEGIN IMMEDIATE", ()
            for row in filter(is_newer, rows):
                own = self._query(f"SELECT record FROM {row.table} WHERE key = ?", row.key) or [None]
                before = self._query(f"SELECT record {_SHARED}", store, row.table, row.key) or [None]
                if own == before or not keep_own:
                    yield self._set(row, row.record if own == before else _merged(row, own[0]))
                yield from self._notes(store, [row])

        if any(map(is_newer, rows)):
            self._write(statements())

    def revert(self, store: str, keys: list[tuple[TableName, str]]) -> None:
        """Put rows back as the store had them."""
        statements = []
        for table, key in keys:
            (record,) = self._query(f"SELECT record {_SHARED}", store, table, key) or [None]
            statements.append(
                self._set(StoreRow(table=table, key=key, service=self._service, record=None), record)
            )
        self._write(statements)

    def _set(self, row: StoreRow, record: str | None) -> Statement:
        if record is None:
            return f"DELETE FROM {row.table} WHERE key = ?", (row.key,)
        sql = f"""INSERT INTO {row.table} VALUES (?, ?, ?)
                  ON CONFLICT (key) DO UPDATE SET record = excluded.record"""
        return sql, (row.service, row.key, record)

    def keep_files(self, files: dict[str, bytes]) -> None:
        if files:
            self._write(("INSERT OR REPLACE INTO files VALUES (?, ?)", each) for each in files.items())
