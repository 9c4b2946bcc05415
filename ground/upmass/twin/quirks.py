"""The ways in which the real service may differ from the twin, where Spire's documents are silent."""

import math
from dataclasses import dataclass
from typing import Any

from upmass.core.errors import InputError

DOCUMENTED_KEYS = "ops/{satellite}/downlink/{date}/{stamp}_{name}"


@dataclass(kw_only=True, slots=True)
class Quirks:
    """How a twin behaves where the real service is unknown. The defaults are the simplest behaviour.

    Give it to `start_twin`, or change `twin.quirks` while the twin runs.

    Attributes:
        list_lag: Seconds before a booking, a cancellation or an upload shows in the lists. Real seconds and
            those of the twin's clock both count, so either a wait or an advance ends it.
        real_time: Whether real seconds count towards `list_lag`. Turn it off for a test that must repeat.
        list_limit: The lists stop after this many entries: the earliest windows, and the oldest uploads.
        omit_parameters: Windows are listed without their `parameters`.
        null_when_empty: An empty list is sent as `null`.
        list_cancelled: A cancelled window stays listed until the satellite's next contact.
        cancelled_state: It stays listed in this state, such as `DELETING`, instead of the one that it had.
        cancelled_blocks: A cancelled window keeps its slot until the satellite's next contact.
        fail_every: Every Nth upload never arrives, and is listed as `FAILED` from the next contact.
        pending_status: What the list calls an upload that is waiting on the ground.
        availability_cap: The longest period, in seconds, that one request for availability may search.
        clip_availability: A longer request is answered for that period alone, instead of being refused.
        no_upload_list: `GET /tasking/uploads` is 404.
        no_upload: `POST /tasking/upload` is 404. A virtual satellite may lack both.
        keys: Where in the bucket a file is delivered. `{date}` is YYYY/MM/DD, and `{name}` alone is flat.
            The twin's `downlink` address does not follow it.

    Raises:
        InputError: A value is unusable.
    """

    list_lag: float = 0
    real_time: bool = True
    list_limit: int | None = None
    omit_parameters: bool = False
    null_when_empty: bool = False
    list_cancelled: bool = False
    cancelled_state: str | None = None
    cancelled_blocks: bool = False
    fail_every: int | None = None
    pending_status: str = "PENDING"
    availability_cap: int | None = None
    clip_availability: bool = False
    no_upload_list: bool = False
    no_upload: bool = False
    keys: str = DOCUMENTED_KEYS

    def __setattr__(self, name: str, value: Any) -> None:
        # Checked here, because a bad value would otherwise come to light in the server's thread, much later.
        if name == "keys":
            _check_keys(value)
        elif name == "list_lag" and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InputError(f"The twin's list_lag cannot be {value!r}.", "Give 0 or more seconds.")
        elif name in ("list_limit", "fail_every", "availability_cap") and not _is_count(value):
            raise InputError(f"The twin's {name} cannot be {value!r}.", "Give a whole number from 1 up.")
        object.__setattr__(self, name, value)

    @property
    def keeps_cancelled(self) -> bool:
        """Whether a cancelled window stays listed, in whatever state."""
        return self.list_cancelled or self.cancelled_state is not None


def _is_count(value: object) -> bool:
    return value is None or (isinstance(value, int) and value > 0)


def _check_keys(pattern: str) -> None:
    try:
        key = pattern.format(satellite="FM1", date="2030/03/17", stamp="20300317T221501Z", name="\0")
    except (AttributeError, LookupError, TypeError, ValueError):
        key = ""
    if "\0" not in key or "" in key.split("/"):
        raise InputError(
            f"The twin cannot deliver files to {pattern!r}.",
            "Give a key with {name}, and perhaps {satellite}, {date} and {stamp}, such as "
            f"{DOCUMENTED_KEYS}.",
        )
