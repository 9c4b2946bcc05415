"""The S3 prefix that a team shares: its documents, and the requests that read and write them.

It knows nothing of runs. `ledger/shared.py` keeps a machine's ledger in step with it.
"""

from upmass.operations.store.documents import Head, RehearsalVerdict, Segment, StoreRow, TableName
from upmass.operations.store.objects import Objects
from upmass.operations.store.store import TeamStore

__all__ = ["Head", "Objects", "RehearsalVerdict", "Segment", "StoreRow", "TableName", "TeamStore"]
