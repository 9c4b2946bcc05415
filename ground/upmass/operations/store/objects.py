"""Reads and writes objects under the store's prefix through boto3, and translates its errors."""

import io
from contextlib import AbstractContextManager
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import TYPE_CHECKING, Any

from upmass.core.errors import OutageError, ServiceError
from upmass.core.s3 import download, s3_client, s3_errors
from upmass.core.settings import Settings

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CONNECTIONS = 16
_TIMEOUT_SECONDS = 8
# S3's codes for a conditional write that failed: the object changed, another write raced it, or it is gone.
_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_ACCESS_HINT = (
    "Check UPMASS_STORE and the AWS credentials. They need s3:GetObject, s3:PutObject and s3:ListBucket"
    " there: `upmass doctor` tries each."
)


@dataclass(frozen=True)
class Stored:
    data: bytes
    etag: str
    age: float
    """The seconds since it was written, by S3's own clock."""


class Objects:
    def __init__(self, settings: Settings) -> None:
        assert settings.store
        self.url = settings.store
        self._bucket, _, prefix = self.url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/".lstrip("/")
        self._options: dict[str, Any] = dict(settings.s3_options)

    def get(self, name: str) -> Stored | None:
        body = io.BytesIO()
        with self._translated_errors():
            try:
                reply = download(self._client, self._bucket, self._prefix + name, body)
            except self._client.exceptions.NoSuchKey:
                return None
        date = parsedate_tz(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
        age = mktime_tz(date) - reply["LastModified"].timestamp() if date else 0
        return Stored(body.getvalue(), reply["ETag"], age)

    def put(self, name: str, data: bytes) -> None:
        with self._translated_errors():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data)

    def replace(self, name: str, data: bytes, etag: str | None) -> str | None:
        """Write only over the version with this ETag; with None, only where there is no object.

        Returns the new ETag, or None if the condition failed. That includes a write that took effect, lost
        its reply, and was then repeated by boto3.
        """
        condition: dict[str, Any] = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._translated_errors():
            try:
                key = self._prefix + name
                return self._client.put_object(Bucket=self._bucket, Key=key, Body=data, **condition)["ETag"]
            except self._client.exceptions.ClientError as error:
                if error.response.get("Error", {}).get("Code") in _CONDITION_FAILED:
                    return None
                raise

    def names(self, folder: str) -> list[str]:
        with self._translated_errors():
            lister = self._client.get_paginator("list_objects_v2")
            pages = lister.paginate(Bucket=self._bucket, Prefix=self._prefix + folder)
            return [item["Key"][len(self._prefix) :] for page in pages for item in page.get("Contents", [])]

    @cached_property
    def _client(self) -> "S3Client":
        return s3_client(self._options, _TIMEOUT_SECONDS, CONNECTIONS)

    def _translated_errors(self) -> AbstractContextManager[None]:
        return s3_errors(f"the store {self.url}", self._refusal, ServiceError)

    def _refusal(self, code: str, transient: bool) -> ServiceError:
        if transient:
            return OutageError(
                f"The store {self.url} is out of reach (S3 answered {code!a}).",
                "Run the same command again later.",
            )
        return ServiceError(f"The store {self.url} refused a request ({code!a}).", _ACCESS_HINT)
