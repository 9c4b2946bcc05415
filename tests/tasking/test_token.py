"""The token reaches the service, and nothing else."""

import json
import traceback
from urllib.parse import quote

import pytest

from support.scripted_server import reply, scripted_server
from support.service import window
from upmass.core.errors import InputError, ServiceError
from upmass.tasking import TaskingClient
from upmass.tasking.exchange import checked_url

TOKEN = "s3cretAAAA/s3cretBBBB+s3cretCCCC=="


def assert_silent(error):
    assert error.__context__ is None
    assert error.__cause__ is None
    assert "s3cret" not in repr(error) + "".join(traceback.format_exception(error, limit=0))


@pytest.mark.parametrize(
    "echo",
    [
        TOKEN,
        quote(TOKEN, safe=""),
        json.dumps(TOKEN).replace("/", "\\/").replace("+", "\\u002B"),
        TOKEN.replace("/", "&#x2F;"),
        "x" * 285 + TOKEN,
        f"Bearer {TOKEN[:15]}...",
    ],
)
@pytest.mark.parametrize("status", [200, 302, 400, 401, 429, 500])
def test_an_echoed_token_is_hidden(echo, status):
    with scripted_server(reply(echo, status, Location=f"/login?{quote(TOKEN)}")) as (url, _):
        client = TaskingClient(url, TOKEN, sleep=lambda seconds: None)
        with pytest.raises(ServiceError) as caught:
            client.book(window(0))
    assert_silent(caught.value)


def test_neither_the_client_nor_its_results_show_the_token():
    warnings = []
    with scripted_server(reply({"data": [{"id": "FM1", "asked_by": TOKEN}], TOKEN: 1})) as (url, _):
        client = TaskingClient(url, TOKEN, warn=warnings.append)
        shown = repr((client, client.satellites(), warnings))
    assert "s3cret" not in shown
    assert shown.count("[token]") == 2


@pytest.mark.parametrize("token", ["", " ", "s3cret\ns3cret", "s3cret\0", "\u201cs3cret\u201d", "s3cret x"])
def test_a_token_that_no_header_can_hold_is_refused_unseen(token):
    with pytest.raises(InputError) as caught:
        TaskingClient("http://127.0.0.1:9", token)
    assert_silent(caught.value)


def test_error_bodies_are_short_and_harmless():
    body = b"\x1b[2J\x07bad\r\nslot\xc2\x9b\xff" + b"x" * 1_000_000
    with scripted_server(reply(body, 409)) as (url, _), pytest.raises(ServiceError) as caught:
        TaskingClient(url, TOKEN).satellites()
    assert "bad slot" in caught.value.message
    assert caught.value.message.isprintable()
    assert len(caught.value.message) < 500


def test_netrc_and_proxies_do_not_get_between(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with scripted_server(reply({"data": []})) as (url, seen), scripted_server(reply()) as (proxy, proxied):
        monkeypatch.setenv("http_proxy", proxy)
        TaskingClient(url, TOKEN).satellites()
        # As for the real service, where the environment's proxy and certificates are honoured.
        monkeypatch.delenv("http_proxy")
        client = TaskingClient(url, TOKEN)
        monkeypatch.setattr("upmass.tasking.exchange.is_loopback", lambda url: False)
        client.satellites()
    assert [request.headers["Authorization"] for request in seen] == [f"Bearer {TOKEN}"] * 2
    assert proxied == []


@pytest.mark.parametrize(
    "url",
    [
        "http://api.invalid",
        "http://127.0.0.1.invalid",
        "http://api.invalid\\@127.0.0.1",
        "https://me:s3cret@api.invalid",
        "ftp://127.0.0.1",
        "http://127.0.0.1:port",
        "http://[::1",
        TOKEN,
    ],
)
def test_unsafe_addresses_are_refused_before_any_request(url):
    with pytest.raises(InputError) as caught:
        checked_url(url)
    assert_silent(caught.value)


@pytest.mark.parametrize("url", ["https://api.invalid/v1", "http://localhost:8", "http://[::1]:8"])
def test_https_and_loopback_are_accepted(url):
    assert checked_url(url + "/") == url
