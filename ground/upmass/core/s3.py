"""Makes the S3 client for the downlink bucket and for the team's store."""

from typing import TYPE_CHECKING, Any

from upmass.core.errors import InputError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

ATTEMPTS = 3


def s3_client(options: dict[str, Any], timeout: float, connections: int) -> "S3Client":
    """`options` are the settings' `s3_options`. boto3 is imported only here, as that is slow."""
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=timeout / 2,
        read_timeout=timeout,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        max_pool_connections=connections,
        signature_version="s3v4",
    )
    try:
        client: S3Client = boto3.Session().client("s3", config=config, **options)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The S3 settings are wrong: {error}.", "Check AWS_ENDPOINT_URL and the region."
        ) from error
    return client
