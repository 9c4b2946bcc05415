"""Each way in which the twin can differ from its defaults, over plain HTTP and boto3."""

import json
import subprocess
import sys
import time
from pathlib import Path

import boto3
import pytest
import requests
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.service import HOUR, START, twin_fixture  # noqa: F401
from upmass import InputError, Quirks
from upmass.twin.faults import Denied, S3Dropped, S3Error, SlowDown

DAY = 24 * HOUR
UPLOAD = "upload?satellite_id=FM1&payload=SDR&destination_path=/persist/a&executable=true"


def send(twin, method, path, **arguments):
    headers = {"Authorization": f"Bearer {twin.token}"}
    return requests.request(method, f"{twin.url}/tasking/{path}", headers=headers, timeout=30, **arguments)


def book(twin, start=START + DAY):
    body = {"type": "PAYLOAD_SDR", "satellite_id": "FM1", "start": start, "duration": 60, "parameters": {}}
    return send(twin, "POST", "window", json=body)


def cancel(twin):
    return send(twin, "DELETE", f"window?id={twin.history.windows[0].id}")


def upload(twin):
    return send(twin, "POST", UPLOAD, files={"file": b"x"})


def windows(twin):
    return send(twin, "GET", "windows?satellite_id=FM1").json()["data"]


def uploads(twin):
    return send(twin, "GET", "uploads").json()["data"]


def search(twin, seconds):
    query = f"satellite_id=FM1&window_type=PAYLOAD_SDR&start={START}&duration={seconds}"
    return send(twin, "GET", f"availability?{query}")


def test_a_lag_ends_by_the_twins_clock(twin):
    twin.quirks = Quirks(list_lag=0.01, real_time=False)
    book(twin), upload(twin), time.sleep(0.02)
    assert windows(twin) == uploads(twin) == []
    twin.advance(1)
    assert len(windows(twin)) == len(uploads(twin)) == 1
    cancel(twin)
    assert len(windows(twin)) == 1
    twin.advance(1)
    assert windows(twin) == []


def test_a_lag_ends_by_the_real_clock(twin):
    twin.quirks.list_lag = 1000
    book(twin)
    assert windows(twin) == []
    twin.quirks.list_lag = 0.05
    time.sleep(0.05)
    assert (len(windows(twin)), twin.now) == (1, START)


def test_lists_are_null_or_cut_or_bare(twin):
    twin.quirks = Quirks(null_when_empty=True, list_limit=1, omit_parameters=True)
    twin.reserve("FM1", START, START + HOUR)
    assert windows(twin) is uploads(twin) is search(twin, 60).json()["data"]["available"] is None
    book(twin, START + 2 * DAY), book(twin), upload(twin), upload(twin)
    assert [(window["start"], "parameters" in window) for window in windows(twin)] == [(START + DAY, False)]
    assert [each["id"] for each in uploads(twin)] == [twin.history.uploads[0].id]


@pytest.mark.parametrize(
    ("quirks", "state"), [(Quirks(list_cancelled=True), "SYNCED"), (Quirks(cancelled_state="GOING"), "GOING")]
)
def test_a_cancelled_window_is_listed_until_the_next_contact(twin, quirks, state):
    twin.quirks = quirks
    book(twin), twin.advance(2 * HOUR)
    assert cancel(twin).ok and cancel(twin).ok
    assert [window["state"] for window in windows(twin)] == [state]
    assert len(search(twin, 2 * DAY).json()["data"]["available"]) == 1
    twin.advance(4 * HOUR)
    assert (windows(twin), cancel(twin).status_code) == ([], 404)


def test_a_cancelled_window_may_keep_its_slot_until_the_next_contact(twin):
    twin.quirks.cancelled_blocks = True
    book(twin), cancel(twin)
    assert book(twin).status_code == 409
    assert len(search(twin, 2 * DAY).json()["data"]["available"]) == 2
    twin.advance_until_idle()
    assert book(twin).ok


def test_uploads_have_unknown_states(twin):
    twin.quirks = Quirks(fail_every=2, pending_status="QUEUED")
    upload(twin), upload(twin), upload(twin)
    assert {each["status"] for each in uploads(twin)} == {"QUEUED"}
    twin.advance_until_idle()
    assert [each["status"] for each in uploads(twin)] == ["UPLOADED", "FAILED", "UPLOADED"]


def test_a_long_search_is_refused_or_clipped(twin):
    twin.quirks.availability_cap = DAY
    assert (search(twin, DAY).status_code, search(twin, DAY + 1).status_code) == (200, 400)
    twin.quirks.clip_availability = True
    assert search(twin, 3 * DAY).json()["data"]["available"] == [{"start": START, "end": START + DAY}]


def test_the_endpoints_for_uploads_are_missing(twin):
    twin.quirks.no_upload_list = True
    assert (send(twin, "GET", "uploads").status_code, upload(twin).status_code) == (404, 200)
    twin.quirks.no_upload = True
    assert upload(twin).status_code == 404


@pytest.mark.parametrize(
    "wrong",
    [{"list_lag": -1}, {"list_limit": 0}, {"keys": "ops"}, {"keys": "{day}/{name}"}, {"keys": "/{name}"}],
)
def test_an_unusable_value_is_refused_at_once(wrong):
    with pytest.raises(InputError):
        Quirks(**wrong)


class Bucket:
    """The twin's bucket after one window has left a.txt and b.txt in its outbox."""

    def __init__(self, twin):
        book(twin)
        twin.advance(DAY - 1)
        for name in ("a.txt", "b.txt"):
            (twin.root("FM1", "SDR") / "outbox" / name).write_text("content")
        twin.advance_until_idle()
        self.s3 = boto3.client("s3", config=Config(retries={"total_max_attempts": 1}), **twin.s3_options)
        self.name = twin.downlink.split("/")[2]

    def keys(self):
        return [entry["Key"] for entry in self.s3.list_objects_v2(Bucket=self.name)["Contents"]]

    def read(self, key):
        return self.s3.get_object(Bucket=self.name, Key=key)["Body"].read()


@pytest.mark.parametrize(
    ("pattern", "first", "count"),
    [
        ("{name}", "a.txt", 2),
        ("x/{satellite}/{date}/{stamp}_{name}", "x/FM1/2030/03/18/20300318T184640Z_a.txt", 5),
    ],
)
def test_files_are_delivered_elsewhere(twin, pattern, first, count):
    twin.quirks.keys = pattern
    bucket = Bucket(twin)
    assert (bucket.read(first), len(bucket.keys())) == (b"content", count)


def test_s3_faults_strike_once_and_a_denial_lasts(twin):
    twin.quirks.keys = "{name}"
    twin.faults.add(Denied(), match="b.txt")
    bucket = Bucket(twin)
    twin.faults.add(SlowDown(), match="LIST")
    for fault, error, text in [
        (S3Error(), ClientError, "InternalError"),
        (S3Dropped(), BotoCoreError, "closed"),
        (S3Dropped(midway=True), BotoCoreError, "3 bytes read"),
    ]:
        twin.faults.add(fault, match="GET a.txt")
        with pytest.raises(error, match=text):
            bucket.read("a.txt")
        with pytest.raises(ClientError, match="AccessDenied"):
            bucket.read("b.txt")
    with pytest.raises(ClientError, match="SlowDown"):
        bucket.keys()
    assert (bucket.keys(), bucket.read("a.txt")) == (["a.txt", "b.txt"], b"content")


def test_the_command_takes_them_as_flags():
    flags = ["--list-lag", "1h", "--null-when-empty", "--availability-cap", "1d", "--no-upload-list"]
    command = [Path(sys.executable).with_name("upmass"), "twin", "--json", "--no-sandbox", "--no-gpu", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as served:
        try:
            text = ""
            while not text.endswith("}\n"):
                text += served.stdout.readline() or pytest.fail("The twin ended.")
            found = json.loads(text)
            twin = type("Served", (), {"url": found["UPMASS_API_URL"], "token": found["UPMASS_TOKEN"]})
            assert book(twin, int(time.time()) + DAY).ok and windows(twin) is None
            assert (search(twin, 2 * DAY).status_code, send(twin, "GET", "uploads").status_code) == (400, 404)
        finally:
            served.terminate()
