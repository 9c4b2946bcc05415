"""This machine's record of its deploys. Where they disagree, the service and the results are believed."""

from upmass.operations.ledger.database import Ledger, UnknownRunError
from upmass.operations.ledger.records import Outcome, UploadEntry

__all__ = ["Ledger", "Outcome", "UnknownRunError", "UploadEntry"]
