"""An upload's name: `<label>-<hash of its bytes>-<attempt>.<kind>`.

A pack's label says what the board has once it arrives, so the service's list of uploads
tells even a machine with no ledger what need not be sent.
"""

import itertools
import re
from collections.abc import Collection, Iterable

from upmass.tasking import Upload
from upmass_onboard.loader import digest

FOLDER = "/persist/upmass/"
_NAME = re.compile(r"(?:inputs/)?(?P<label>[0-9a-z]+)-(?P<hash>[0-9a-f]{20})-\d+\.[a-z]+")


def label_of(name: str) -> str:
    return name.split("-")[0]


def hash_of(name: str) -> str:
    return name.split("-")[1]


def is_ours(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def next_name(label: str, data: bytes, kind: str, taken: Collection[str]) -> str:
    names = (f"{label}-{digest(data)}-{attempt}.{kind}" for attempt in itertools.count(1))
    return next(name for name in names if name not in taken)


def listed_states(uploads: Iterable[Upload], satellite_id: str) -> dict[tuple[str, str], str]:
    """The status of each of our uploads to a satellite, by payload and name."""
    states: dict[tuple[str, str], str] = {}
    for upload in uploads:
        name = upload.destination_path.removeprefix(FOLDER)
        if upload.satellite_id == satellite_id and is_ours(name):
            # Spire's examples show the payload both with and without the prefix.
            key = (upload.payload.removeprefix("PAYLOAD_"), name)
            states[key] = "UPLOADED" if states.get(key) == "UPLOADED" else upload.status
    return states
