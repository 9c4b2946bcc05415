"""From the customer's S3 bucket to a local folder."""

from upmass.results.downlink.mirror import Downlink, Pulled, RefusedKey

__all__ = ["Downlink", "Pulled", "RefusedKey"]
