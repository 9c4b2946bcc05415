"""Lists and reads the downlink bucket through boto3, and translates its errors into upmass's."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, BinaryIO

from upmass.core import ids
from upmass.core.errors import InputError, OutageError, ServiceError, UpmassError
from upmass.core.s3 import CREDENTIALS_HINT, CutOffError, download, s3_client, s3_errors
from upmass.core.settings import Settings

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ListObjectsV2OutputTypeDef, ObjectTypeDef

CONNECTIONS = 32  # enough to hide the latency of small objects; boto3's CPU time is then the limit
# A search stops after this many pages, since the bucket may hold millions of other objects.
SEARCH_PAGES = 50
# A listing that will probably stop or skip ahead early asks for this many keys a page, not S3's 1,000.
SHORT_PAGE = 250

_ADDRESS = re.compile(r"(?i:s3)://([\w.-]+)(?:/(.*))?")
_DATED = re.compile(r"\d{4}/\d\d/\d\d/")
_SATELLITE_FOLDER = re.compile(r"(?:^|/)([^/]+)/downlink/")
_ADDRESS_HINT = "Set UPMASS_DOWNLINK to s3://bucket/prefix, the part before /<satellite>/downlink/."
_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}


class ObjectError(ServiceError):
    """S3 refused one object; the others may still be readable."""


class ObjectOutage(ObjectError, OutageError):
    """One object could not be read just now."""


@dataclass(frozen=True)
class Delivery:
    """One object in the bucket. `path` is its place in a mirror: its key after `downlink/`, or the prefix."""

    key: str
    path: str
    size: int
    modified: datetime
    etag: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def delivered(self) -> datetime:
        return ids.delivery_time(self.name) or self.modified

    @property
    def day(self) -> date | None:
        """The date in its folder's name, or None if that is not a date."""
        return _day(self.path)

    @property
    def result_of(self) -> str | None:
        """The id of the run whose result this is, if it is one."""
        run_id = ids.run_of(self.name)
        return run_id if run_id and ids.unstamped(self.name) == run_id + ids.RESULT else None

    @property
    def satellite(self) -> str:
        """The satellite that its key names, or "" if it names none."""
        folder = _SATELLITE_FOLDER.search(self.key)
        return folder[1] if folder else ""


def _delivery(item: "ObjectTypeDef", path: str) -> Delivery:
    return Delivery(item["Key"], path, item["Size"], item["LastModified"], item.get("ETag", "").strip('"'))


def _files_in(page: "ListObjectsV2OutputTypeDef", prefix: str) -> Iterator[Delivery]:
    for item in page.get("Contents", []):
        path = item["Key"][len(prefix) :]
        if path and not path.endswith("/"):
            yield _delivery(item, path)


def _day(path: str) -> date | None:
    try:
        return date.fromisoformat(path[:10].replace("/", "-")) if _DATED.match(path) else None
    except ValueError:
        return None


@dataclass(frozen=True)
class SearchOutcome:
    """The run files found outside the documented folders. `complete` is False if the page limit was hit."""

    found: list[Delivery]
    complete: bool


class Bucket:
    """The S3 bucket and prefix that the `downlink` setting names."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        if not settings.downlink:
            raise InputError("No downlink bucket is set.", _ADDRESS_HINT)
        address = _ADDRESS.fullmatch(settings.downlink.strip())
        if not address:
            raise InputError("The downlink setting is not an s3:// address.", _ADDRESS_HINT)
        self.name = address[1]
        self.prefix = f"{(address[2] or '').strip('/')}/".lstrip("/")
        self._options: dict[str, Any] = dict(settings.s3_options)
        self._timeout = timeout

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}"

    def folders(self) -> list[str]:
        """Return the names of the folders directly under the prefix."""
        return self._folders_in(self.prefix)

    def _folders_in(self, prefix: str) -> list[str]:
        with self._translated_errors():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self.name, Prefix=prefix, Delimiter="/"
            )
            found = [item["Prefix"] for page in pages for item in page.get("CommonPrefixes", [])]
        return sorted(filter(None, (each[len(prefix) : -1] for each in found)))

    def _folder_of(self, satellite: str) -> str:
        return f"{self.prefix}{satellite}/downlink/"

    def is_dated(self, satellite: str) -> bool:
        """Whether the satellite's folder holds years and nothing else, as Spire documents it."""
        prefix = self._folder_of(satellite)
        with self._translated_errors():
            page = self._client.list_objects_v2(Bucket=self.name, Prefix=prefix, Delimiter="/", MaxKeys=100)
        names = [item["Prefix"] for item in page.get("CommonPrefixes", [])]
        names += (item["Key"] for item in page.get("Contents", []) if item["Key"] != prefix)
        return bool(names) and all(re.fullmatch(r"\d{4}/", name[len(prefix) :]) for name in names)

    def days(self, satellite: str, above: str = "") -> Iterator[date]:
        """Yield the days that have a folder, latest first, without listing their files."""
        for name in reversed(self._folders_in(self._folder_of(satellite) + above)):
            if day := _day(f"{above}{name}/"):
                yield day
            elif above.count("/") < 2:
                yield from self.days(satellite, f"{above}{name}/")

    def deliveries_from(self, satellite: str, first: date) -> Iterator[Delivery]:
        """Yield a satellite's files in key order, from the folder of one day on. Pages are read as needed."""
        prefix = self._folder_of(satellite)
        with self._translated_errors():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self.name,
                Prefix=prefix,
                StartAfter=f"{prefix}{first:%Y/%m/%d}",
                PaginationConfig={"PageSize": SHORT_PAGE},
            )
            for page in pages:
                yield from _files_in(page, prefix)

    def deliveries(self, satellite: str, since: datetime | None = None) -> Iterator[Delivery]:
        """Yield a satellite's files in key order.

        `since` is not a filter. It only lets a listing of several pages skip the folders of earlier days.
        """
        prefix = self._folder_of(satellite)
        first_day = f"{since.astimezone(UTC):%Y/%m/%d}" if since else ""
        position: dict[str, Any] = {}
        while True:
            with self._translated_errors():
                page = self._client.list_objects_v2(Bucket=self.name, Prefix=prefix, **position)
            yield from _files_in(page, prefix)
            if not page.get("IsTruncated"):
                return
            path = "".join(item["Key"][len(prefix) :] for item in page.get("Contents", [])[-1:])
            if _DATED.match(path) and path < first_day:
                position = {"StartAfter": prefix + first_day}
            else:
                position = {"ContinuationToken": page["NextContinuationToken"]}

    def search(self) -> SearchOutcome:
        """Find the files that are named for a run and are not in `<prefix>/<satellite>/downlink/`."""
        found: dict[str, Delivery] = {}
        complete = True
        for scope in dict.fromkeys(["", self.prefix]):
            try:
                if self._search_under(scope, found):
                    break
                complete = False
            except OutageError:
                raise
            except ServiceError:  # the credentials may be limited to the prefix, or to less
                continue
        return SearchOutcome(list(found.values()), complete)

    def _search_under(self, scope: str, found: dict[str, Delivery]) -> bool:
        """Add to `found`, and return whether the listing came to its end."""
        documented = re.compile(rf"{re.escape(self.prefix)}[^/]+/downlink(?=/)")
        position: dict[str, Any] = {"MaxKeys": SHORT_PAGE}
        for _ in range(SEARCH_PAGES):
            with self._translated_errors():
                page = self._client.list_objects_v2(Bucket=self.name, Prefix=scope, **position)
            key = ""
            for item in page.get("Contents", []):
                key = item["Key"]
                if not documented.match(key) and ids.run_of(key.rpartition("/")[2]):
                    folder = _SATELLITE_FOLDER.search(key)
                    path = key[folder.end() :] if folder else key.removeprefix(self.prefix)
                    found[key] = _delivery(item, path)
            if not page.get("IsTruncated"):
                return True
            if inside := documented.match(key):
                # "0" sorts just after "/", so this skips the rest of that satellite's folder.
                position = {"StartAfter": inside[0] + "0", "MaxKeys": SHORT_PAGE}
            else:
                position = {"ContinuationToken": page["NextContinuationToken"]}
        return False

    def download(self, key: str, file: BinaryIO) -> None:
        """Write the whole object to `file`, or raise."""
        try:
            with self._translated_errors(key):
                download(self._client, self.name, key, file)
        except CutOffError as error:
            raise ObjectOutage(error.message, error.hint) from error

    @cached_property
    def _client(self) -> "S3Client":
        return s3_client(self._options, self._timeout, CONNECTIONS + 1)

    def _translated_errors(self, key: str | None = None) -> AbstractContextManager[None]:
        return s3_errors(str(self), partial(self._refusal, key), InputError)

    def _refusal(self, key: str | None, code: str, transient: bool) -> UpmassError:
        if code in _BAD_CREDENTIALS:
            return ServiceError(f"S3 does not accept the AWS credentials ({code}).", CREDENTIALS_HINT)
        if code in ("NoSuchBucket", "InvalidBucketName"):
            return ServiceError(f"The bucket {self.name} does not exist.", _ADDRESS_HINT)
        if code in ("AccessDenied", "AllAccessDisabled", "403"):
            if key:
                return ObjectError(
                    f"Access denied: these AWS credentials may not read {key!a}.",
                    "Give them s3:GetObject, and check that the bucket's owner owns what Spire writes to it.",
                )
            return ServiceError(
                f"Access denied: these AWS credentials may not list {self}.",
                "Give them s3:ListBucket and s3:GetObject, or choose others with AWS_PROFILE.",
            )
        if key and code in ("NoSuchKey", "InvalidObjectState"):
            return ObjectError(
                f"{key!a} is listed, but has been deleted or archived.", "Restore it in S3, then pull again."
            )
        if key:
            return (ObjectOutage if transient else ObjectError)(
                f"S3 answered {code!a} for {key!a}.", "Pull again later: what came down whole is kept."
            )
        return (OutageError if transient else ServiceError)(
            f"S3 answered {code!a} for {self}.", "Check the bucket's region, or try again later."
        )
