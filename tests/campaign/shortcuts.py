"""Ways to spend less time on a schedule. None changes what the client, the twin or the board does."""

import contextlib
import functools
import inspect
import json
import socket
import sys
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlencode, urlsplit

import boto3
from requests.structures import CaseInsensitiveDict
from urllib3 import encode_multipart_formdata

from upmass.builder import build_job
from upmass.core.times import DAY
from upmass.operations.scheduling import find_passes
from upmass.operations.uplink import pack
from upmass.tasking.exchange import NoReply, Reply
from upmass.twin.payload import WindowRunner

shared_board = functools.cache(WindowRunner)
_SESSION = functools.cache(boto3.Session)
_COMPRESS = functools.lru_cache(1000)(pack._compress)
_PASSES_SPAN = 40 * DAY
_built, _passes = {}, {}


@contextlib.contextmanager
def replaced(real, other, within="upmass."):
    """Put `other` in the place of `real` in each module of the product that has imported it."""
    modules = [vars(module) for name, module in list(sys.modules.items()) if name.startswith(within)]
    name = real.__name__
    users = [module for module in modules if module.get(name) is real]
    for module in users:
        module[name] = other
    try:
        yield
    finally:
        for module in users:
            module[name] = real


def plain_exchange(method, url, timeout, auth, params=None, files=None, **arguments):
    """The product's `exchange` on a bare socket. Two thirds of a request's time is spent in `requests`."""
    address, headers, body = urlsplit(url), auth(SimpleNamespace(headers={})).headers, b""
    if files:
        body, headers["Content-Type"] = encode_multipart_formdata(files)
    elif (document := arguments.pop("json", None)) is not None:
        body, headers["Content-Type"] = json.dumps(document).encode(), "application/json"
    assert not any(arguments.values()), f"plain_exchange does not know {arguments}"
    headers |= {"Host": address.netloc, "Content-Length": len(body)}
    query = urlencode({name: value for name, value in (params or {}).items() if value is not None})
    lines = [f"{method} {address.path}?{query} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    with socket.socket() as connection, contextlib.suppress(ConnectionError):
        connection.connect((address.hostname, address.port))
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        connection.shutdown(socket.SHUT_WR)
        head, _, body = b"".join(iter(lambda: connection.recv(1 << 16), b"")).partition(b"\r\n\r\n")
        if head:
            first, *fields = head.decode().split("\r\n")
            headers = CaseInsensitiveDict(field.split(": ", 1) for field in fields)
            return Reply(int(first.split()[1]), headers, body.decode())
    return NoReply("the connection was dropped", sent=True)


def _build_once(path, *arguments, **options):
    """Schedules share their few versions of the job, so each is checked and built once."""
    key = tuple((file.name, file.read_bytes()) for file in sorted(path.iterdir()) if file.is_file())
    if (path, key) not in _built:
        _built[path, key] = build_job(path, *arguments, **options)
    return _built[path, key]


def forget_builds():
    _built.clear()


def _passes_once(*arguments, **options):
    """Every world has the same orbits, so one long search answers all of its shorter ones."""
    given = inspect.signature(find_passes).bind(*arguments, **options).arguments
    start, end = given.pop("start"), given.pop("end")
    found = []
    for block in range(int(start // _PASSES_SPAN), int(end // _PASSES_SPAN) + 1):
        key = (block, repr(given))
        if key not in _passes:
            _passes[key] = find_passes(**given, start=block * _PASSES_SPAN, end=(block + 1) * _PASSES_SPAN)
        found += [each for each in _passes[key] if start <= each.peak <= end]
    return found


def _one_session():
    """In place of boto3.Session: the real one, with one real client for all the commands of a world."""
    clients = []

    def session(**keys):
        def client(*arguments, **options):
            if not clients:
                clients.append(_SESSION(**keys).client(*arguments, **options))
            return clients[0]

        return SimpleNamespace(client=client)

    return session


@contextlib.contextmanager
def shortcuts():
    with (
        mock.patch("boto3.Session", _one_session()),
        mock.patch("botocore.endpoint.time", SimpleNamespace(sleep=lambda seconds: None)),
        # The job never calls the GPU.
        mock.patch("upmass.twin.payload.board.Emulator", lambda *_: contextlib.nullcontext()),
        mock.patch.object(pack, "_compress", _COMPRESS),
        replaced(build_job, _build_once, "upmass.api."),
        replaced(find_passes, _passes_once, "upmass.operations."),
    ):
        yield
