"""Mirrors the S3 bucket that Spire delivers to into a local folder."""

from upmass.results.downlink.mirror import Downlink, Pulled, RefusedKey, UnreadKey

__all__ = ["Downlink", "Pulled", "RefusedKey", "UnreadKey"]
