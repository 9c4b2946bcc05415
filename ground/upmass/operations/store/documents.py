"""The JSON documents in the store. Their field names are a stored format (docs/reference/formats.md)."""

import json
import secrets
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

FORMAT = 1

TableName = Literal["runs", "outcomes", "plans", "uploads", "windows"]


class _OpenModel(BaseModel):
    # A newer upmass may share the store, so fields that this version does not know are kept.
    model_config = ConfigDict(extra="allow")


class Document(_OpenModel):
    format: int = FORMAT


class StoreRow(_OpenModel):
    """One record of the ledger, as one write of the head left it."""

    table: TableName
    key: str
    service: str
    record: str | None
    """Its JSON text, or None once it is deleted."""
    revision: int = 0

    @field_validator("record")
    @classmethod
    def _is_an_object(cls, record: str | None) -> str | None:
        if record is not None and not isinstance(json.loads(record), dict):
            raise ValueError("a record is a JSON object")
        return record


class SegmentContent(Document):
    """The content of a segment."""

    rows: list[StoreRow]


class Segment(_OpenModel):
    """Earlier rows, which were moved out of the head into a file that never changes."""

    hash: str
    runs: str
    """The last 8 characters of each of its run ids, so that a command about another run can skip it."""
    has_uploads: bool


class Head(Document):
    """The one document that changes. Each write is conditional on the version that its writer had read."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    """Distinguishes this store from an earlier one at the same address."""
    revision: int = 0
    holder: str | None = None
    """The command that holds the lease, and so may change things on the service."""
    actions: int = 0
    """How many of the writes were made under a lease. A change here makes other commands' plans stale."""
    segments: list[Segment] = []
    recent: list[StoreRow] = []


class Rehearsal(Document):
    """A rehearsal that passed."""

    steps: list[str] | None
    """The steps that it ran. None if the ledger had the rehearsal without them."""


class RehearsalVerdict(Document):
    """Whether a rehearsal passed. The ledger keeps each job's latest in this form too."""

    job_hash: str
    run_id: str
    passed: bool
    at: float
    """When it ended, in Unix seconds."""

    def after(self, earlier: "RehearsalVerdict | None") -> "RehearsalVerdict":
        """This verdict, dated after `earlier` even if this machine's clock is behind."""
        return self.model_copy(update={"at": max(self.at, earlier.at + 0.001)}) if earlier else self
