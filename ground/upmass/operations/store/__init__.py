"""The S3 prefix that a team shares: its documents, and the requests that read and write them.

It knows nothing of runs. `ledger/shared.py` keeps a machine's ledger in step with it.
"""

from upmass.operations.store.documents import Head, RehearsalVerdict, Row, Segment, Table
from upmass.operations.store.store import Store

__all__ = ["Head", "RehearsalVerdict", "Row", "Segment", "Store", "Table"]
