"""Reads and writes the store's documents, and checks what it reads."""

import json
import re
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import TypeVar

from upmass.core.errors import InputError, ServiceError
from upmass.operations.store.documents import (
    FORMAT,
    Document,
    Head,
    Rehearsal,
    RehearsalVerdict,
    Segment,
    SegmentContent,
    StoreRow,
)
from upmass.operations.store.objects import CONNECTIONS, Objects
from upmass_onboard.loader import digest

T = TypeVar("T")
R = TypeVar("R")
D = TypeVar("D", bound=Document)

HEAD = "head.json"
# Each write sends the whole head, so it keeps only this many rows.
RECENT_ROWS = 64
SEGMENT_ROWS = 250
# A release's id may come from a window or a result, so it is checked before it is used in a key.
_HASH = re.compile("[0-9a-f]{20}")


def _in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(work, items))


class TeamStore:
    """`head` is the head as it was last read or written, and `age` is how old it was then, in seconds."""

    def __init__(self, objects: Objects, recent_rows: int = RECENT_ROWS) -> None:
        self._objects, self._recent_rows = objects, recent_rows
        self.url = self._objects.url
        self.head, self.age = Head(), 0.0
        self._etag: str | None = None

    def read_head(self) -> None:
        if found := self._objects.get(HEAD):
            head = self._parse(Head, HEAD, found.data)
            if not head.revision:  # a head that was written has a revision of at least 1
                raise self._damaged(HEAD)
            self.head, self.age, self._etag = head, found.age, found.etag
        elif self._etag:
            self.head, self._etag = Head(), None

    def write_head(self, rows: list[StoreRow], holder: str | None, is_action: bool) -> bool:
        """Add rows, and set the lease's holder. Returns False if the head has changed since it was read."""
        head = self.head.model_copy(update={"holder": holder})
        head.revision, head.actions = head.revision + 1, head.actions + is_action
        for row in rows:
            row.revision = head.revision
        head.recent = list({(row.table, row.key): row for row in [*head.recent, *rows]}.values())
        if len(head.recent) > self._recent_rows:
            parts = [head.recent[i : i + SEGMENT_ROWS] for i in range(0, len(head.recent), SEGMENT_ROWS)]
            head.segments, head.recent = [*head.segments, *_in_parallel(self._write_segment, parts)], []
        if etag := self._objects.replace(HEAD, head.model_dump_json().encode(), self._etag):
            self.head, self.age, self._etag = head, 0, etag
        return etag is not None

    def _write_segment(self, rows: list[StoreRow]) -> Segment:
        data = SegmentContent(rows=rows).model_dump_json().encode()
        self._objects.put(f"segments/{digest(data)}.json", data)
        records = [json.loads(row.record or "{}") for row in rows]
        runs = {name[-8:] for each in records for name in (each.get("run_id"), each.get("replaces")) if name}
        has_uploads = any(row.table == "uploads" for row in rows)
        return Segment(hash=digest(data), runs=" ".join(sorted(runs)), has_uploads=has_uploads)

    def rows_in(self, segments: list[Segment]) -> list[StoreRow]:
        def read(segment: Segment) -> list[StoreRow]:
            name = f"segments/{segment.hash}.json"
            found = self._objects.get(name)
            if not found or digest(found.data) != segment.hash:
                raise self._damaged(name)
            return self._parse(SegmentContent, name, found.data).rows

        return [row for rows in _in_parallel(read, segments) for row in rows]

    def files(self, keys: Iterable[str]) -> dict[str, bytes | None]:
        """Return the content of each of these files that the store has, or None if its hash is wrong."""
        found = _in_parallel(
            lambda key: (key, self._objects.get(f"files/{key}")), filter(_HASH.fullmatch, keys)
        )
        return {key: each.data if digest(each.data) == key else None for key, each in found if each}

    def save_files(self, files: Iterable[bytes]) -> None:
        _in_parallel(lambda data: self._objects.put(f"files/{digest(data)}", data), files)

    def rehearsals(self, release_id: str) -> list[list[str] | None]:
        names = self._objects.names(f"rehearsals/{release_id}/")
        found = zip(names, _in_parallel(self._objects.get, names), strict=True)
        return [self._parse(Rehearsal, name, each.data).steps for name, each in found if each]

    def save_rehearsals(self, rehearsals: Iterable[tuple[str, list[str] | None]]) -> None:
        """Save rehearsals. Each object is named after its content, so writes cannot conflict."""
        documents = [(key, Rehearsal(steps=steps).model_dump_json().encode()) for key, steps in rehearsals]
        named = [(f"rehearsals/{key}/{digest(data)}.json", data) for key, data in documents]
        _in_parallel(lambda each: self._objects.put(*each), named)

    def latest_verdict(self, job_hash: str) -> RehearsalVerdict | None:
        name = max(self._objects.names(f"verdicts/{job_hash}/"), default=None)
        found = name and self._objects.get(name)
        return self._parse(RehearsalVerdict, name, found.data) if name and found else None

    def save_verdicts(self, verdicts: Iterable[RehearsalVerdict]) -> None:
        """Save verdicts under names that sort by time, so one that is shared late cannot hide a newer one."""

        def save(verdict: RehearsalVerdict) -> None:
            name = f"verdicts/{verdict.job_hash}/{verdict.at:018.4f}-{verdict.run_id[-8:]}.json"
            self._objects.put(name, verdict.model_dump_json().encode())

        _in_parallel(save, verdicts)

    def acknowledged(self) -> set[str]:
        return {PurePosixPath(name).stem for name in self._objects.names("acknowledged/")}

    def save_acknowledgements(self, run_ids: Iterable[str]) -> None:
        """Save each acknowledgement as its own object, so it needs no lease and no other write undoes it."""
        data = Document().model_dump_json().encode()
        _in_parallel(lambda run_id: self._objects.put(f"acknowledged/{run_id}.json", data), run_ids)

    def check_access(self) -> None:
        """Try each kind of request that upmass needs, using a test object."""
        objects, name, data = self._objects, "doctor.txt", secrets.token_hex(8).encode()
        objects.names("rehearsals/none/")
        objects.put(name, data)
        objects.get(name)
        if objects.replace(name, data, None) or objects.replace(name, data, f'"{"0" * 32}"'):
            raise ServiceError(
                f"The store {self.url} ignores conditional writes, so two machines could book the same run.",
                "Use Amazon S3, or a service that honours If-Match and If-None-Match on PutObject.",
            )

    def _parse(self, model: type[D], name: str, data: bytes) -> D:
        try:
            version = Document.model_validate_json(data).format
            if version <= FORMAT:
                return model.model_validate_json(data)
        except ValueError:
            raise self._damaged(name) from None
        raise InputError(
            f"The store {self.url} has format {version}, and this upmass reads {FORMAT}.",
            "Upgrade upmass. The store was not changed.",
        )

    def _damaged(self, name: str) -> ServiceError:
        return ServiceError(
            f"{name} in the store {self.url} is missing or damaged.",
            "Restore it from the bucket's versions; or set UPMASS_STORE to an empty prefix, which"
            " `upmass status` fills from each machine's ledger.",
        )
