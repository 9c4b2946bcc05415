"""Mirrors the S3 bucket that Spire delivers to into a local folder."""

from upmass.results.downlink.bucket import Delivery
from upmass.results.downlink.joining import UnjoinedFile, is_part, join_fetched
from upmass.results.downlink.mirror import Downlink, Pulled, RefusedKey, UnreadKey

__all__ = [
    "Delivery",
    "Downlink",
    "Pulled",
    "RefusedKey",
    "UnjoinedFile",
    "UnreadKey",
    "is_part",
    "join_fetched",
]
