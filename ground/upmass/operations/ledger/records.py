"""What the ledger holds beside runs. The field names are a stored format, and must not change."""

import secrets
from typing import Literal

from pydantic import Field

from upmass.operations.runs import Record
from upmass.tasking import Window


class UnfinishedDeploy(Record):
    """The runs of a command that has begun and not finished, so that the same command can resume it."""

    release: str
    run_ids: list[str]


class UploadEntry(Record):
    """An upload, recorded before it is posted."""

    satellite_id: str
    payload: str
    name: str
    """Its path relative to /persist/upmass, or its absolute path if `upmass upload` sent it."""
    size: int
    gives: dict[str, str]
    """Maps the hash of each file in it to the hash of its delta's base, or to "" if it is sent whole."""
    posted_at: float
    accepted: bool = False
    uploaded_at: float | None = None
    """When the service was first seen to say UPLOADED."""
    run_id: str | None = None
    """The run that its bytes are counted on."""


class WindowEntry(Record):
    """A window recorded apart from any run: one from `upmass book`, or one that upmass asked to cancel."""

    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    window: Window
    """Its id is empty until the service has given one."""
    run_id: str | None = None
    booked_at: float | None = None
    cancellation: Literal["asked", "accepted"] | None = None
    """It is `asked` from just before the request until the reply."""
    cancelled_at: float | None = None


class Outcome(Record):
    """What a result said, as far as later deploys and `status` need it."""

    run_id: str
    satellite_id: str
    release: str
    verdict: str
    ran_at: float
    delivered_at: float | None = None
    unpacked: bool = False
    """The whole release was verified on board."""
    # What the loader found: the names of uploads that were present, damaged or missing, and the hashes of
    # the files that it was lacking as a result.
    present: list[str] = []
    damaged: list[str] = []
    missing: list[str] = []
    lacking: list[str] = []
    warnings: list[str] = []
    copies: list[str] = []
    """The delivered copies of the result that were compared. Another copy may change the verdict."""
    settled: bool = False
    """No log could still change the verdict. Versions that did not check logs leave this out."""
    awaits_log: bool = False
    """The run would pass, except that one of its logs has not come down or is damaged."""
