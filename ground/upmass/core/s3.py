"""The S3 client, its retries and its errors, shared by the downlink bucket and the team's store."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from upmass.core.errors import InputError, OutageError, UpmassError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import GetObjectOutputTypeDef

ATTEMPTS = 3
CREDENTIALS_HINT = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for the bucket's owner."
_TRANSIENT_CODES = ("SlowDown", "InternalError", "ServiceUnavailable", "RequestTimeout")


class CutOffError(OutageError):
    """Every attempt to download an object broke off."""


def s3_client(options: dict[str, Any], timeout: float, connections: int) -> "S3Client":
    """Create a client with the settings' `s3_options`. boto3 is imported here because that is slow."""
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


def download(client: "S3Client", bucket: str, key: str, file: BinaryIO) -> "GetObjectOutputTypeDef":
    """Write the whole object to `file`, and return S3's reply. Raises CutOffError, or boto3's errors."""
    from botocore.exceptions import BotoCoreError

    for _ in range(ATTEMPTS):
        reply = client.get_object(Bucket=bucket, Key=key)
        try:
            with closing(reply["Body"]) as body:
                file.writelines(body.iter_chunks(1 << 18))
            return reply
        except BotoCoreError:  # boto3 repeats a request that fails, but not a body that breaks off
            file.seek(0)
            file.truncate()
    raise CutOffError(
        f"The download of {key!a} was cut off {ATTEMPTS} times.",
        "Check the network, then run the same command again. What came down whole is kept.",
    )


@contextmanager
def s3_errors(
    place: str, refusal: Callable[[str, bool], UpmassError], unusable: type[UpmassError]
) -> Iterator[None]:
    """Turn boto3's errors into upmass's.

    Args:
        place: The address that is being used, for the messages.
        refusal: Makes the error for S3's error reply, given its code and whether a retry may succeed.
        unusable: The class of the error for AWS settings that boto3 cannot use.
    """
    from botocore import exceptions as boto

    try:
        yield
    except (boto.NoCredentialsError, boto.PartialCredentialsError) as error:
        raise InputError(f"No AWS credentials were found for {place}.", CREDENTIALS_HINT) from error
    except boto.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")[:60]
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        raise refusal(code, status >= 500 or code in _TRANSIENT_CODES) from error
    except (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError) as error:
        # boto3's own text quotes the URL, and the satellite's name in that may be a misplaced token.
        raise OutageError(
            f"S3 is out of reach for {place} ({type(error).__name__}).",
            "Check the network and AWS_ENDPOINT_URL, then run the same command again.",
        ) from error
    except boto.BotoCoreError as error:
        raise unusable(f"The AWS settings cannot be used for {place}: {error}", CREDENTIALS_HINT) from error
