"""A pull when S3 refuses, breaks off, or is set up wrongly."""

import socket

import pytest

from support.buckets import DAY, refusal, tree
from support.downlinked import RUN
from upmass.core.errors import InputError, OutageError, ServiceError
from upmass.core.settings import Settings
from upmass.operations.store.objects import Objects
from upmass.results import Downlink


@pytest.mark.parametrize(("cuts", "whole"), [(2, True), (99, False)])
def test_a_cut_download_is_tried_again_and_never_kept(s3, tmp_path, cuts, whole):
    def cut_short(environ, start_response):
        start_response("200 OK", [("Content-Length", "10"), ("Connection", "close")])
        return [b"01234"]

    s3.put("big.bin", b"0123456789")
    s3.intercept = lambda request: (
        cut_short if "big" in request.path and len(s3.downloads()) <= cuts else None
    )
    if whole:
        s3.downlink().pull("FM1", tmp_path)
    else:
        with pytest.raises(OutageError, match="cut off"):
            s3.downlink().pull("FM1", tmp_path)
    assert tree(tmp_path) == ({"big.bin": b"0123456789"} if whole else {})


def test_a_denied_object_is_named_and_does_not_stop_the_rest(s3, tmp_path):
    s3.put("closed.log")
    s3.put("open.log")
    s3.intercept = lambda request: refusal("AccessDenied") if "closed" in request.path else None
    with pytest.raises(ServiceError, match=r"may not read .*closed.log") as raised:
        s3.downlink().pull("FM1", tmp_path)
    assert "s3:GetObject" in raised.value.hint
    assert list(tree(tmp_path)) == ["open.log"]


@pytest.mark.parametrize(
    ("code", "words"), [("AccessDenied", "may not list"), ("InvalidAccessKeyId", "does not accept")]
)
def test_a_refused_listing_says_why(s3, tmp_path, code, words):
    s3.intercept = lambda request: refusal(code)
    with pytest.raises(ServiceError, match=words):
        s3.downlink().pull("FM1", tmp_path)


def test_a_wrong_bucket(s3, tmp_path):
    with pytest.raises(ServiceError, match="The bucket nowhere does not exist"):
        s3.downlink("s3://nowhere/ops").pull("FM1", tmp_path)


def test_missing_credentials(s3, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match="No AWS credentials"):
        s3.downlink().pull("FM1", tmp_path)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(InputError, match="absent"):
        s3.downlink().pull("FM1", tmp_path)


def test_an_endpoint_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = {"endpoint_url": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        downlink = Downlink(Settings(downlink="s3://bucket", s3_options=options), timeout=0.1)
        with pytest.raises(ServiceError, match="out of reach") as raised:
            downlink.pull("misplaced-token", tmp_path)
    assert "misplaced-token" not in str(raised.value)


@pytest.mark.parametrize("address", [None, "bucket/ops", "https://example.invalid/ops"])
def test_an_address_that_is_not_s3(address):
    with pytest.raises(InputError, match="s3://bucket/prefix"):
        Downlink(Settings(downlink=address))


def test_a_folder_that_cannot_be_made(s3, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        s3.downlink().pull("FM1", tmp_path / "file")


def test_unreadable_results_can_be_listed_instead_of_raised(s3, tmp_path):
    s3.put(f"{DAY}old-00000000.result.json")
    s3.put(f"{DAY}big-00000000.result.json", bytes(20_000_001))
    s3.put(f"{DAY}{RUN}.result.json")
    s3.intercept = lambda request: refusal("InvalidObjectState") if "old-" in request.path else None
    pulled = s3.downlink().pull("FM1", tmp_path, results_only=True, skip_unreadable=True)
    assert [(each.run_id, each.transient) for each in pulled.unread] == [
        ("big-00000000", False),
        ("old-00000000", False),
    ]
    assert list(tree(tmp_path)) == [f"{DAY}{RUN}.result.json"]


def test_the_store_reports_missing_credentials_as_the_bucket_does(s3, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    store = Objects(Settings(store=f"s3://{s3.bucket}/team", s3_options={"endpoint_url": s3.server.url}))
    with pytest.raises(InputError, match="No AWS credentials were found for the store"):
        store.get("head.json")
