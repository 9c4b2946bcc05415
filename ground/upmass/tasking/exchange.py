"""Sends one HTTP request. A failure is returned, not raised, because requests' errors contain the token."""

import ipaddress
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NameResolutionError, NewConnectionError

from upmass.core.errors import InputError

CONNECT_SECONDS = 3.0
MAX_REPLY_BYTES = 50_000_000
SECONDS_PER_100_KB = 5  # extra time for a large upload on a slow connection


@dataclass(frozen=True, repr=False)
class Reply:
    """An HTTP reply of any status, with its body as text."""

    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def date(self) -> float | None:
        return _http_date(self.headers.get("Date", ""))

    @property
    def retry_after(self) -> float:
        """Seconds that the service asks us to wait. A date is measured on the service's own clock."""
        value = self.headers.get("Retry-After", "").strip()
        if value.replace(".", "", 1).isdecimal():
            return float(value)
        until = _http_date(value)
        return max(0.0, until - (self.date or time.time())) if until else 0.0


@dataclass(frozen=True)
class NoReply:
    """A request that got no usable reply.

    Attributes:
        reason: What went wrong, as a phrase for a message.
        sent: False only if the request certainly never reached the service.
    """

    reason: str
    sent: bool


def _http_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(url: str) -> str:
    """Return the base address, or raise InputError if it is not safe to send the token there.

    The error does not quote a malformed address, because the user may have pasted the token by mistake.
    """
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_valid = bool(parts.hostname) and parts.port != 0 and parts.scheme in ("http", "https")
    except ValueError:
        is_valid = False
    # URL parsers disagree on which host is meant when these are present.
    if not is_valid or not url.isprintable() or set(url) & set("@\\?# "):
        raise InputError(
            "The Tasking API's address is not a plain URL.",
            "Set UPMASS_API_URL to https://HOST, with no user name and no query.",
        )
    if parts.scheme == "http" and not is_loopback(url):
        raise InputError(
            f"Plain http would show the token to everyone on the way to {parts.hostname}.",
            "Use https in UPMASS_API_URL; http is only for a twin on this machine.",
        )
    return url


def exchange(
    method: str, url: str, timeout: float, limit: int = MAX_REPLY_BYTES, **arguments: Any
) -> Reply | NoReply:
    """Send one request, with no retries and no redirects.

    Each request opens a new connection. If a reused connection had gone stale, we could not tell whether a
    POST had arrived.

    Args:
        method: The HTTP method.
        url: The full address.
        timeout: How many seconds to wait for the reply.
        limit: The largest reply to accept, in bytes.
        **arguments: Passed to `requests.Session.request`.

    Returns:
        The reply, or the reason why there is none.
    """
    size = sum(len(content) for _, content in arguments.get("files", {}).values())
    sending = size // 100_000 * SECONDS_PER_100_KB
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(url)  # a proxy would see the token, and cannot reach a twin
            response = session.request(
                method,
                url,
                timeout=(min(timeout, CONNECT_SECONDS) + sending, timeout + sending),
                allow_redirects=False,
                stream=True,
                **arguments,
            )
            with response:
                body = bytearray()
                for chunk in response.iter_content(65536):
                    body += chunk
                    if len(body) > limit:
                        return NoReply(f"the reply is longer than {limit:,} bytes", sent=True)
                return Reply(response.status_code, response.headers, body.decode("utf-8-sig", "replace"))
    except (OSError, HTTPError, ValueError) as error:
        return _explain(error, timeout)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _explain(error: Exception, timeout: float) -> NoReply:
    causes = list(_causes(error))
    for kind, reason, sent in (
        (ssl.SSLCertVerificationError, "its certificate could not be verified", False),
        (NameResolutionError, "its name could not be looked up", False),
        (NewConnectionError, "no connection could be made", False),
        (ConnectTimeoutError, "the connection timed out", False),
        (requests.exceptions.InvalidURL, "the address is not valid", False),
        (UnicodeEncodeError, "an argument is not valid text", False),
        (TimeoutError, f"no answer came within {timeout:g} s", True),
        (ssl.SSLError, "the TLS connection failed", True),
    ):
        if any(isinstance(cause, kind) for cause in causes):
            return NoReply(reason, sent)
    return NoReply("the connection was dropped", sent=True)
