"""Sends a satellite only what it lacks, in the fewest bytes."""

from upmass.operations.uplink.inventory import Inventory
from upmass.operations.uplink.listing import SECONDS_PER_BYTE, list_uploads, note_arrivals
from upmass.operations.uplink.names import FOLDER, hash_of, listed_states
from upmass.operations.uplink.packer import (
    FileSent,
    NewUpload,
    Packer,
    UploadPlan,
    reads_inbox,
    refuse_long_uplink,
)

__all__ = [
    "FOLDER",
    "SECONDS_PER_BYTE",
    "FileSent",
    "Inventory",
    "NewUpload",
    "Packer",
    "UploadPlan",
    "hash_of",
    "list_uploads",
    "listed_states",
    "note_arrivals",
    "reads_inbox",
    "refuse_long_uplink",
]
