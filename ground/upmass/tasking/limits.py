"""The limits that Spire documents for its service. Where a unit is ambiguous, the smaller value is used."""

from typing import NamedTuple

MAX_UPLOAD_BYTES = 10_000_000
UPLINK_BYTES_PER_DAY = 125_000
CONTACT_SECONDS = 6 * 3600  # the longest wait for a two-way contact


class Padding(NamedTuple):
    """The time that the service reserves around a type of window.

    Attributes:
        before: Seconds for start-up.
        after: Seconds for shut-down.
        minimum: The window's shortest duration, in seconds.
    """

    before: int
    after: int
    minimum: int


PADDING: dict[str, Padding] = {
    "PAYLOAD_SABERTOOTH": Padding(180, 210, 30),
    "PAYLOAD_SDR": Padding(120, 210, 30),
    "PAYLOAD_IPI": Padding(120, 210, 30),
    "PAYLOAD_DEXTER": Padding(220, 265, 0),
    "PAYLOAD_CORAL": Padding(300, 150, 30),
    "PAYLOAD_MARSUPIAL": Padding(300, 150, 30),
    "PAYLOAD_MYRIAD": Padding(300, 150, 30),
    "PAYLOAD_NANO": Padding(300, 150, 30),
    "LEASE_ADCS": Padding(420, 420, 60),
    "LEASE_ISL": Padding(60, 60, 60),
    "MAINTENANCE": Padding(0, 0, 60),
}
