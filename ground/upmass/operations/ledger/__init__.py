"""This machine's record of its deploys. If it is lost, the service's lists and results restore most of it.

If a team's store is configured, the ledger is a local cache of that store.
"""

from upmass.operations.ledger.database import Ledger, UnknownRunError
from upmass.operations.ledger.records import Outcome, UploadEntry, WindowEntry
from upmass.operations.ledger.shared import LeaseLostError, SharedLedger, StoreChangedError

__all__ = [
    "LeaseLostError",
    "Ledger",
    "Outcome",
    "SharedLedger",
    "StoreChangedError",
    "UnknownRunError",
    "UploadEntry",
    "WindowEntry",
]
