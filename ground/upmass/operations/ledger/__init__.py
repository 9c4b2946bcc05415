"""This machine's record of its deploys. It can be lost, so the service's lists and the results add to it.

With a store set it is a cache of the team's record.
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
