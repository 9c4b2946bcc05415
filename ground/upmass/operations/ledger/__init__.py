"""This machine's record of its deploys. It can be lost, so the service's lists and the results add to it."""

from upmass.operations.ledger.database import Ledger, UnknownRunError
from upmass.operations.ledger.records import Outcome, UploadEntry, WindowEntry

__all__ = ["Ledger", "Outcome", "UnknownRunError", "UploadEntry", "WindowEntry"]
