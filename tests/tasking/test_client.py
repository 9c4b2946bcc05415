"""The client's calls, and replies of shapes that only the real service might give."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from support.scripted_server import reply, scripted_server
from support.service import HOUR, START, client_fixture, twin_fixture, window  # noqa: F401
from upmass.core.errors import InputError
from upmass.tasking import (
    MAX_UPLOAD_BYTES,
    AdcsConfig,
    Refused,
    TaskingClient,
    Unreachable,
    UserCommand,
    WindowParameters,
)

UPLOAD = {
    "id": "u1",
    "satellite_id": "FM7",
    "payload": "SDR",
    "destination_path": "/persist/a",
    "status": "X",
}


def test_every_endpoint_round_trips(twin, client):
    assert [(s.id, s.norad_id) for s in client.satellites()][:2] == [("FM1", "99901"), ("FM2", "99902")]
    [span] = client.availability("FM1", "PAYLOAD_SDR", START + 10.5, HOUR)
    assert (span.start, span.end) == (START + 10, START + 10 + HOUR)

    path, data = '/persist/é &"+%.bin', bytes(range(256)) + b"\r\n--"
    id = client.upload("FM2", "SDR", path, data, executable=False, itar=True)
    [listed] = client.uploads()
    assert (listed.id, listed.destination_path, listed.executable, listed.status) == (
        id,
        path,
        False,
        "PENDING",
    )
    assert twin.history.uploads[0].data == data

    parameters = WindowParameters(
        user_command=UserCommand(executable="/a", executable_arguments=[])
    ).to_wire()
    booked = client.book(window(HOUR, **parameters))
    [listed] = client.windows("FM1")
    assert (listed.id, listed.end, listed.parameters) == (booked.id, START + HOUR + 60, parameters)
    client.cancel(booked.id)
    assert client.windows("FM1") == []
    with pytest.raises(Refused) as refusal:
        client.cancel(booked.id)
    assert refusal.value.status == 404


def test_requests_have_the_documented_form():
    with scripted_server(reply({"data": {"id": 41}}, 201)) as (url, seen):
        client = TaskingClient(url + "/", " a/b+c\n")
        assert client.upload("FM7", "SDR", "/persist/a", b"x", executable=True) == "41"
        client.book(window(0, downlink_budget=1))
    upload, booking = seen
    assert (upload.path, upload.headers["Authorization"]) == ("/tasking/upload", "Bearer a/b+c")
    assert upload.args.to_dict() == {
        "satellite_id": "FM7",
        "payload": "SDR",
        "destination_path": "/persist/a",
        "executable": "true",
    }
    assert booking.get_json() == {
        "type": "PAYLOAD_SABERTOOTH",
        "satellite_id": "FM1",
        "start": START,
        "duration": 60,
        "parameters": {"downlink_budget": 1},
    }


def test_unknown_fields_and_states_are_kept():
    entry = {**window(0).model_dump(), "id": 7, "state": "ABORTED", "parameters": None, "owner": None}
    with scripted_server(reply({"data": [entry]})) as (url, _):
        [listed] = TaskingClient(url, "token").windows("FM1")
    assert (listed.id, listed.state, listed.parameters) == ("7", "ABORTED", {})
    assert listed.model_extra == {"owner": None}


@pytest.mark.parametrize("body", [{"data": [UPLOAD]}, {"data": UPLOAD}, UPLOAD])
def test_uploads_may_be_one_bare_object(body):
    with scripted_server(reply(body)) as (url, _):
        assert [(upload.id, upload.status) for upload in TaskingClient(url, "token").uploads()] == [
            ("u1", "X")
        ]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<html>",
        "[]",
        "{}",
        '{"data": null, "errors": ["busy"]}',
        '{"data": {}}',
        '{"data": [{"id": "1"}]}',
        "[" * 100_000,
    ],
)
def test_an_unreadable_list_is_never_taken_for_an_empty_one(body):
    with scripted_server(reply(body)) as (url, _), pytest.raises(Unreachable, match="HTTP 200"):
        TaskingClient(url, "token", sleep=lambda seconds: None).windows("FM1")


def test_keys_beside_data_are_warned_of_once():
    warnings = []
    with scripted_server(reply(json.dumps({"data": [], "next_page": 2}))) as (url, _):
        client = TaskingClient(url, "token", warn=warnings.append)
        assert client.satellites() == client.satellites() == []
    [warning] = warnings
    assert "next_page" in warning


def test_the_largest_file_goes_and_a_larger_one_is_not_sent(twin, client):
    client.upload("FM1", "SDR", "/persist/a", bytes(MAX_UPLOAD_BYTES), executable=False)
    with pytest.raises(InputError, match="10,000,001 bytes"):
        client.upload("FM1", "SDR", "/persist/b", bytes(MAX_UPLOAD_BYTES + 1), executable=False)
    assert len(twin.history.requests) == 1


def test_now_is_the_services_time(twin, client):
    assert client.now() == pytest.approx(START, abs=30)
    client.sleep(HOUR)
    assert client.now() == pytest.approx(START + HOUR, abs=30)
    twin.advance(HOUR)
    client.uploads()
    asked = len(twin.history.requests)
    assert client.now() == pytest.approx(START + 2 * HOUR, abs=30)
    assert len(twin.history.requests) == asked


def test_without_the_service_now_is_the_last_known_time_or_the_local_clock():
    with scripted_server(reply({"data": []}), clock=lambda: START) as (url, _):
        client = TaskingClient(url, "token", sleep=lambda seconds: None)
        client.satellites()
    client.sleep(HOUR)
    assert client.now() == pytest.approx(START + HOUR, abs=30)
    assert TaskingClient(url, "token").now() == pytest.approx(time.time(), abs=30)


def test_threads_share_a_client_and_only_one_gets_a_slot(client):
    def book(number):
        try:
            return client.book(window(HOUR * (1 + number % 4))).id
        except Refused:
            return None

    with ThreadPoolExecutor(16) as pool:
        ids = [id for id in pool.map(book, range(32)) if id]
    assert sorted(ids) == sorted(listed.id for listed in client.windows("FM1"))
    assert len(ids) == 4


@pytest.mark.parametrize(
    "config",
    [{"mode": "NADIR"}, {"mode": "TRACKING", "aperture": "IPI"}, {"mode": "TRACK", "aperture": "IPI"}],
)
def test_pointing_needs_what_its_mode_needs(config):
    with pytest.raises(ValidationError):
        AdcsConfig(**config)
