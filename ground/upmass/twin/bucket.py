"""The customer's S3 buckets, served by moto: one with Spire's key layout, and one for a team's store."""

import functools
import secrets
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from xml.sax.saxutils import escape

from werkzeug import Response
from werkzeug.test import Client

from upmass.core.errors import ServiceError

PREFIX = "ops"

_starting = threading.Lock()


@functools.cache
def _moto() -> WSGIApplication:
    """Return the process's one S3 application. It is made on first use, as moto is slow to import."""
    from moto.moto_server.werkzeug_app import create_backend_app

    return create_backend_app("s3")


class SimulatedBucket:
    """A bucket in moto's memory, created on first use. `serve` is its WSGI application."""

    def __init__(self) -> None:
        self.name = f"twin-{secrets.token_hex(6)}"
        self.url = f"s3://{self.name}/{PREFIX}"
        self._store = f"{self.name}-store"
        self.store_url = f"s3://{self._store}/team"
        self._store_keys: set[str] = set()
        self._using_store = threading.Lock()
        self._exists = False
        self._keys: set[str] = set()

    def deliver(self, pattern: str, satellite_id: str, name: str, data: bytes, time: float) -> str:
        """Put a downlinked file at the key that `pattern` gives, and return that key."""
        day = datetime.fromtimestamp(time, UTC)

        def fill(text: str, date: str = f"{day:%Y/%m/%d}") -> str:
            stamp = f"{datetime.fromtimestamp(time, UTC):%Y%m%dT%H%M%SZ}"
            return text.format(satellite=satellite_id, date=date, stamp=stamp, name=name)

        # Spire's listings show an empty key for each folder of the date.
        if "{date}/" in pattern:
            above = fill(pattern.partition("{date}/")[0])
            for folder in (f"{above}{day:%Y/}", f"{above}{day:%Y/%m/}", f"{above}{day:%Y/%m/%d/}"):
                if folder not in self._keys:
                    self._put(folder, b"")
        # If two files have the same name and come down at the same contact, the second is stamped a second
        # later. If the key has no stamp, it overwrites the first.
        while (key := fill(pattern)) in self._keys and "{stamp}" in pattern:
            time += 1
        self._put(key, data)
        return key

    def discard(self) -> None:
        """Delete the buckets, since moto would keep their objects for the life of the process."""
        for bucket, keys in {self.name: self._keys, self._store: self._store_keys}.items():
            objects = [f"<Object><Key>{escape(key)}</Key></Object>" for key in keys]
            for first in range(0, len(objects), 1000):
                body = f"<Delete><Quiet>true</Quiet>{''.join(objects[first : first + 1000])}</Delete>"
                self._request("POST", bucket, body.encode(), "delete")
            if self._exists:
                self._request("DELETE", bucket)

    def serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        self._create()
        if not environ["PATH_INFO"].startswith(f"/{self._store}"):
            return _moto()(environ, start_response)
        # S3 tests a conditional write and performs it atomically. moto does not, so requests take a lock.
        with self._using_store:
            reply = Response.from_app(_moto(), environ, buffered=True)
            if environ["REQUEST_METHOD"] == "PUT":
                self._store_keys.add(environ["PATH_INFO"].removeprefix(f"/{self._store}/"))
        start_response(reply.status, reply.headers.to_wsgi_list())
        return [reply.get_data()]

    def _create(self) -> None:
        with _starting:
            if not self._exists:
                self._request("PUT", self.name)
                self._request("PUT", self._store)
                self._exists = True

    def _put(self, key: str, data: bytes) -> None:
        self._create()
        if (status := self._request("PUT", f"{self.name}/{key}", data)) != 200:
            raise ServiceError(
                f"The twin's S3 refused {key!r} with HTTP {status}.",
                "If its bucket was deleted, start a new twin.",
            )
        self._keys.add(key)

    def _request(self, method: str, path: str, data: bytes = b"", query: str = "") -> int:
        # moto refuses to let an anonymous request overwrite an object, but it accepts any Authorization
        # header.
        headers = {"Authorization": "twin", "Content-Type": "binary/octet-stream"}
        client, path = Client(_moto()), quote(f"/{path}")
        with client.open(path, method=method, query_string=query, data=data, headers=headers) as response:
            return response.status_code
