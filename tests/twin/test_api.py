"""The twin over plain HTTP, as curl would see it."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from hypothesis import HealthCheck, given, settings, strategies as st

from support.service import HOUR, START, client_fixture, twin_fixture, window  # noqa: F401
from upmass.core.errors import InputError
from upmass.core.settings import Settings
from upmass.tasking import Refused, TaskingClient
from upmass.twin import BoardOptions, Twin
from upmass.twin.faults import RefusedSlot

UPLOAD = "/tasking/upload?satellite_id=FM1&payload=SDR&destination_path=/persist/a&executable=true"
NADIR = {"mode": "NADIR", "aperture": "IPI"}


def send(twin, method, path, **arguments):
    headers = {"Authorization": f"Bearer {twin.token}"}
    return requests.request(method, twin.url + path, headers=headers, timeout=30, **arguments)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}])
@pytest.mark.parametrize("path", ["/tasking/satellites", UPLOAD, "/twin/clock", "/twin/advance?seconds=5"])
def test_the_token_is_demanded(twin, path, headers):
    method = "POST" if "?" in path else "GET"
    response = requests.request(method, twin.url + path, headers=headers, files={"file": b"x"})
    assert response.status_code == 401
    assert (twin.now, twin.history.uploads) == (START, [])


def test_the_clock_is_the_one_date_header_and_moves_only_when_told(twin, capfd):
    assert send(twin, "GET", "/twin/clock").json()["data"] == {"now": START, "utc": "2030-03-17T17:46:40Z"}
    assert send(twin, "POST", "/twin/advance?seconds=20").json()["data"]["now"] == START + 20
    assert send(twin, "GET", "/nowhere").raw.headers.getlist("Date") == ["Sun, 17 Mar 2030 17:47:00 GMT"]
    assert send(twin, "POST", UPLOAD, files={"file": b"x"}).ok
    assert send(twin, "POST", "/twin/advance?until=idle").json()["data"]["now"] == START + HOUR
    for query in (
        "",
        "seconds=-1",
        "seconds=inf",
        "seconds=99999999999",
        "until=noon",
        "seconds=1&until=idle",
    ):
        assert send(twin, "POST", f"/twin/advance?{query}").status_code == 400
    assert twin.now == START + HOUR
    assert capfd.readouterr() == ("", "")


def test_a_twin_starts_now_with_its_own_token_and_bucket(twin, tmp_path, monkeypatch):
    with Twin(BoardOptions(cache=tmp_path), satellites=["A"]) as other:
        assert other.now == pytest.approx(time.time(), abs=30)
        assert other.token != twin.token
        assert other.downlink != twin.downlink
        for name, value in other.environment().items():
            monkeypatch.setenv(name, value)
        assert Settings(home=tmp_path, s3_options=other.s3_options) == other.settings(tmp_path)
        assert twin.settings(tmp_path).api_url == twin.url
    with pytest.raises(requests.ConnectionError):
        send(other, "GET", "/twin/clock")


def test_bad_options_are_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for options, message in [
            ({"port": busy.getsockname()[1]}, "cannot listen on port"),
            ({"satellites": ["../FM1"]}, "satellites named"),
            ({"inbox": tmp_path / "absent"}, "does not exist"),
        ]:
            with pytest.raises(InputError, match=message):
                Twin(BoardOptions(cache=tmp_path), **options)


def test_only_the_documented_upload_is_accepted(twin):
    for old, new in [
        ("satellite_id", "satellite"),
        ("FM1", "FM9"),
        ("SDR", "PAYLOAD_SDR"),
        ("true", "True"),
        ("true", "true&overwrite=true"),
        ("true", "true&executable=false"),
        ("/persist/a", "persist/a"),
        ("/persist/a", "/persist/../../a"),
    ]:
        assert send(twin, "POST", UPLOAD.replace(old, new), files={"file": b"x"}).status_code in (400, 404)
    assert send(twin, "POST", UPLOAD, files={"data": b"x"}).status_code == 400
    assert send(twin, "POST", UPLOAD, data=b"x").status_code == 400
    assert send(twin, "POST", UPLOAD, files={"file": bytes(10_000_001)}).status_code == 413
    assert send(twin, "GET", UPLOAD).status_code == 405
    assert twin.history.uploads == []


def test_only_the_documented_window_is_accepted(twin):
    good = window(HOUR).model_dump()
    for change, named in [
        ({"type": "SABERTOOTH"}, "type"),
        ({"window_type": "PAYLOAD_SDR"}, "window_type"),
        ({"start": str(START + HOUR)}, "start"),
        ({"start": START + 179}, "past"),
        ({"duration": 60.5}, "duration"),
        ({"duration": 29}, "at least 30"),
        ({"type": "LEASE_ADCS", "duration": 59}, "at least 60"),
        ({"type": "LEASE_ISL"}, "isl_receive_satellite_id"),
        ({"parameters": {"user_command": {"executable": "/a"}}}, "executable_arguments"),
        ({"parameters": {"user_command": {"executable": "/a", "executable_arguments": [1]}}}, "string"),
        ({"parameters": {"adcs_config": {"mode": "NADIR"}}}, "aperture"),
        (
            {"parameters": {"copy_from": [{"src_payload": "SDR", "src_path": "/a", "dst_path": "a"}]}},
            "dst_path",
        ),
        ({"parameters": {"command": "ls"}}, "command"),
    ]:
        response = send(twin, "POST", "/tasking/window", json=good | change)
        assert response.status_code == 400
        assert named in response.json()["error"]
    assert send(twin, "POST", "/tasking/window", data=good).status_code == 415
    assert twin.history.windows == []
    assert send(twin, "POST", "/tasking/window", json=good).ok


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        (window(HOUR), window(HOUR + 60 + 390), True),
        (window(HOUR), window(HOUR + 60 + 389), False),
        (window(HOUR), window(HOUR - 60 - 389), False),
        (window(HOUR), window(HOUR, satellite="FM2"), True),
        (window(HOUR), window(HOUR, type="LEASE_ADCS"), True),
        (window(HOUR, adcs_config=NADIR), window(HOUR, type="LEASE_ADCS"), False),
        (window(HOUR, adcs_config=NADIR), window(HOUR, type="PAYLOAD_IPI", adcs_config=NADIR), False),
        (
            window(HOUR, adcs_config=NADIR),
            window(HOUR, type="PAYLOAD_IPI", adcs_config={"mode": "NOOP"}),
            True,
        ),
    ],
)
def test_conflicts(twin, client, first, second, fits):
    client.book(first)
    assert send(twin, "POST", "/tasking/window", json=second.model_dump()).status_code == (
        200 if fits else 409
    )


def test_availability_leaves_out_the_past_bookings_and_gaps(twin, client):
    client.book(window(1000))
    client.cancel(client.book(window(3000)).id)
    twin.reserve("FM1", START + 1200, START + 2000)
    spans = client.availability("FM1", "PAYLOAD_SABERTOOTH", START - 500, 5500)
    assert [(span.start - START, span.end - START) for span in spans] == [(0, 820), (2000, 5000)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(start=st.integers(0, 20_000), duration=st.integers(30, 600))
def test_a_window_is_accepted_exactly_when_it_fits_a_span(twin, client, start, duration):
    wanted = window(start, duration)
    spans = client.availability("FM1", wanted.type, START, 30_000)
    fits = any(span.start <= wanted.start - 180 and wanted.end + 210 <= span.end for span in spans)
    assert send(twin, "POST", "/tasking/window", json=wanted.model_dump()).ok == fits


def test_a_link_lease_makes_and_cancels_a_pair(client):
    booked = client.book(window(HOUR, type="LEASE_ISL", isl_receive_satellite_id="FM2"))
    assert [listed.id for listed in client.windows("FM2")] == [booked.paired_id]
    assert len(client.availability("FM3", "LEASE_ISL", START, 2 * HOUR, paired_satellite_id="FM2")) == 2
    with pytest.raises(Refused, match="on FM2"):
        client.book(window(HOUR, type="LEASE_ISL", satellite="FM3", isl_receive_satellite_id="FM2"))
    assert client.windows("FM3") == []
    client.cancel(booked.id)
    assert client.windows("FM1") == client.windows("FM2") == []


def test_a_queued_fault_waits_for_its_match(twin, client):
    twin.faults.add(RefusedSlot(), match="FM2")
    client.book(window(HOUR))
    with pytest.raises(Refused, match="no longer available"):
        client.book(window(HOUR, satellite="FM2"))
    client.book(window(HOUR, satellite="FM2"))
    assert [request.status for request in twin.history.requests] == [200, 409, 200]


def test_delayed_requests_are_served_side_by_side(twin):
    twin.faults.latency = 3600

    def ask():
        return TaskingClient(twin.url, twin.token, timeout=60).satellites()

    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(ask) for _ in range(8)]
        deadline = time.monotonic() + 30
        while len(twin.history.requests) < 8 and time.monotonic() < deadline:
            time.sleep(0.01)
        waiting = [request.status for request in twin.history.requests]
        twin.__exit__()  # ends the delay
    assert waiting == [None] * 8
    assert [len(answer.result()) for answer in answers] == [3] * 8
