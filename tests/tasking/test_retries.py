"""Reads are retried, and a POST only when it surely had no effect."""

import socket
from email.utils import formatdate

import pytest

from support.scripted_server import reply, scripted_server
from support.service import HOUR, START, client_fixture, twin_fixture, window  # noqa: F401
from upmass.core.errors import ServiceError
from upmass.tasking import Refused, TaskingClient, Unauthorized, Unconfirmed, Unreachable
from upmass.twin.faults import HtmlPage, LostReply, LostRequest, ServerError, Slow, Throttled

POSTS = {
    "windows": lambda client: client.book(window(24 * HOUR)),
    "uploads": lambda client: client.upload("FM1", "SDR", "/persist/a", b"a", executable=False),
}


@pytest.mark.parametrize(
    "fault", [LostRequest(), LostReply(), ServerError(503), HtmlPage(200), Throttled(None)]
)
def test_reads_back_off_and_recover(twin, fault):
    pauses = []
    twin.faults.add(fault, times=3)
    assert len(TaskingClient(twin.url, twin.token, sleep=pauses.append).satellites()) == 3
    assert pauses == [0.2, 0.4, 0.8]


@pytest.mark.parametrize("kind", POSTS)
@pytest.mark.parametrize(
    ("fault", "effects"),
    [
        (LostRequest(), 0),
        (LostReply(), 1),
        (ServerError(), 0),
        (ServerError(after_effect=True), 1),
        (HtmlPage(), 0),
        (HtmlPage(200, after_effect=True), 1),
    ],
)
def test_a_post_in_doubt_is_not_repeated(twin, client, kind, fault, effects):
    twin.faults.add(fault)
    with pytest.raises(Unconfirmed):
        POSTS[kind](client)
    assert len(twin.history.requests) == 1
    assert len(getattr(twin.history, kind)) == effects


@pytest.mark.parametrize("kind", POSTS)
def test_a_slow_post_lands_after_the_timeout(twin, kind):
    twin.faults.add(Slow(1.0))
    with pytest.raises(Unconfirmed, match="no answer came"):
        POSTS[kind](TaskingClient(twin.url, twin.token, timeout=0.2))
    twin.settle()
    assert len(getattr(twin.history, kind)) == len(twin.history.requests) == 1


@pytest.mark.parametrize("retry_after", [17, formatdate(START + 17, usegmt=True)])
@pytest.mark.parametrize("kind", POSTS)
def test_a_throttled_post_waits_as_told_then_goes_once(twin, client, kind, retry_after):
    twin.faults.add(Throttled(retry_after))
    POSTS[kind](client)
    assert twin.now == START + 17
    assert len(getattr(twin.history, kind)) == 1


@pytest.mark.parametrize(
    "retry_after", [0, 50, 86400, None, "soon", "-5", "nan", "9" * 400, "1 Jan 99999 00:00"]
)
def test_waiting_is_bounded(twin, client, retry_after):
    twin.faults.on_request = lambda method, path: Throttled(retry_after)
    with pytest.raises(Unreachable, match="429"):
        client.book(window(24 * HOUR))
    assert twin.now - START <= 120
    assert len(twin.history.requests) <= 10


def test_a_service_that_is_down_is_reported_soon_and_not_as_doubt():
    pauses = []
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(Unreachable, match="no connection could be made"):
        TaskingClient(url, "token", sleep=pauses.append).book(window(0))
    assert 0 < sum(pauses) < 4


@pytest.mark.parametrize("fault", [LostRequest(), HtmlPage(status=200)], ids=repr)
def test_a_cancel_is_retried(twin, client, fault):
    booked = client.book(window(24 * HOUR))
    twin.faults.add(fault)
    client.cancel(booked.id)
    assert client.windows("FM1") == []


@pytest.mark.parametrize(("status", "error"), [(401, Unauthorized), (403, Unauthorized), (422, Refused)])
def test_a_refusal_is_final(status, error):
    with (
        scripted_server(reply("no", status)) as (url, seen),
        pytest.raises(error, match=f"HTTP {status} .no"),
    ):
        TaskingClient(url, "token").satellites()
    assert len(seen) == 1


@pytest.mark.parametrize("status", [301, 303, 307])
def test_no_redirect_is_followed(status):
    with scripted_server(reply("", status, Location="/elsewhere")) as (url, seen):
        client = TaskingClient(url, "token")
        with pytest.raises(ServiceError, match="redirect to /elsewhere"):
            client.satellites()
        with pytest.raises(Unconfirmed, match="redirect"):
            client.book(window(0))
    assert [request.path for request in seen] == ["/tasking/satellites", "/tasking/window"]
