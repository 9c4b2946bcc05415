import os
import shutil
import socket
import uuid
from contextlib import closing
from datetime import UTC, datetime

import boto3
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug import Request, Response

import upmass
from support.downlinked import write_run
from upmass.core import ids
from upmass.core.errors import InputError, OutageError, ServiceError
from upmass.core.progress import Progress
from upmass.core.settings import Settings
from upmass.results import Downlink
from upmass.twin.loopback import LoopbackServer

RUN = "demo-7f3a9c2e"
DAY = "2030/03/17/20300317T221501Z_"


class Heard(Progress):
    def __init__(self):
        self.notes, self.steps = [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, task, done, total):
        self.steps.append((done, total))


class S3:
    """moto's server, with a hook through which a test can intercept a reply."""

    def __init__(self, moto):
        self.moto = moto
        self.requests = []
        self.intercept = lambda request: None
        self.bucket = uuid.uuid4().hex
        self.server = LoopbackServer(self.app)
        boto3.client("s3", endpoint_url=self.server.url).create_bucket(Bucket=self.bucket)

    def app(self, environ, start_response):
        request = Request(environ)
        self.requests.append(request)
        return (self.intercept(request) or self.moto)(environ, start_response)

    def put(self, path, data=b"data", satellite="FM1"):
        s3_backends["123456789012"]["aws"].put_object(self.bucket, f"ops/{satellite}/downlink/{path}", data)

    def downlink(self, address=None):
        address = address or f"s3://{self.bucket}/ops"
        return Downlink(Settings(downlink=address, s3_options={"endpoint_url": self.server.url}))

    def downloads(self):
        return [request.path for request in self.requests if "/downlink/" in request.path]


@pytest.fixture(scope="module")
def moto():
    return create_backend_app("s3")


@pytest.fixture
def s3(moto):
    served = S3(moto)
    with closing(served.server):
        yield served


def tree(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def refusal(code, status=403):
    return Response(f"<Error><Code>{code}</Code><Message>no</Message></Error>", status)


def test_a_second_pull_fetches_only_late_arrivals_and_damaged_copies(s3, tmp_path):
    for folder_key in ("", "2030/", "2030/03/"):
        s3.put(folder_key, b"")
    wanted = {f"{DAY}a.log": b"one", "2030/03/18/20300318T010000Z_a.log": b"two", "bare é+ 1%.bin": b""}
    for path, data in wanted.items():
        s3.put(path, data)
    s3.put(f"{DAY}other.log", satellite="FM10")
    heard = Heard()
    first = s3.downlink().pull("FM1", tmp_path, progress=heard)
    assert tree(tmp_path) == wanted
    assert (len(first.downloaded), first.downloaded_bytes, heard.steps[-1]) == (3, 6, (3, 3))
    assert len(s3.downloads()) == 3

    s3.requests.clear()
    again = s3.downlink().pull("FM1", tmp_path)
    assert (again.downloaded, len(again.already_had), len(s3.requests)) == ([], 3, 1)

    s3.put("2030/03/01/20300301T000000Z_late.log")
    (tmp_path / f"{DAY}a.log").write_bytes(b"o")
    third = s3.downlink().pull("FM1", tmp_path)
    assert [path.name[17:] for path in third.downloaded] == ["late.log", "a.log"]
    assert tree(tmp_path)[f"{DAY}a.log"] == b"one"


def hide_md5(s3, how):
    """Give every object an ETag that is not its MD5, as S3 does under KMS or for an upload in parts."""
    for key in s3_backends["123456789012"]["aws"].get_bucket(s3.bucket).keys.values():
        if how == "kms":
            key._etag, key.encryption = "0" * 32, "aws:kms"
        elif how == "parts":
            key._etag = "0" * 32 + "-2"


def bodies(s3):
    return [each for each in s3.requests if each.method == "GET" and "/downlink/" in each.path]


@pytest.mark.parametrize("etags", ["md5", "kms", "parts"])
def test_a_file_that_differs_is_set_aside_whatever_its_size_and_time(s3, tmp_path, etags):
    for name in ("longer", "same size", "same time", "link", "touched"):
        s3.put(name)
    hide_md5(s3, etags)
    s3.downlink().pull("FM1", tmp_path)
    pulled_at = (tmp_path / "same time").stat().st_mtime
    edits = {"longer": b"data, checked", "same size": b"DATA", "same time": bytes(4)}
    for name, data in edits.items():
        (tmp_path / name).write_bytes(data)
    os.utime(tmp_path / "same time", (pulled_at, pulled_at))
    os.utime(tmp_path / "touched", (0, 0))
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("longer.upmass-aside")
    heard = Heard()
    pulled = s3.downlink().pull("FM1", tmp_path, progress=heard)
    kept = {f"{name}.upmass-aside": data for name, data in (edits | {"link": edits["longer"]}).items()}
    assert tree(tmp_path) == kept | dict.fromkeys([*edits, "link", "touched"], b"data")
    assert {file.name for file in pulled.set_aside} == kept.keys() and len(heard.notes) == 4
    assert pulled.already_had == [tmp_path / "touched"]

    s3.requests.clear()
    assert not s3.downlink().pull("FM1", tmp_path).downloaded and len(s3.requests) == 1
    (tmp_path / "longer").write_bytes(b"again")
    assert s3.downlink().pull("FM1", tmp_path).set_aside == [tmp_path / "longer.upmass-aside-2"]
    assert tree(tmp_path).items() >= kept.items()


@pytest.mark.parametrize("etags", ["md5", "kms", "parts"])
def test_with_no_cache_a_whole_file_is_kept_and_a_damaged_one_is_not_trusted(s3, tmp_path, etags):
    s3.put("a.log")
    hide_md5(s3, etags)
    (file,) = s3.downlink().pull("FM1", tmp_path).downloaded
    shutil.rmtree(Settings().cache)
    s3.requests.clear()
    assert s3.downlink().pull("FM1", tmp_path).already_had == [file] and list(tree(tmp_path)) == ["a.log"]
    assert len(bodies(s3)) == (etags != "md5")
    # A power cut can leave zeros, with the file's size and time.
    shutil.rmtree(Settings().cache)
    pulled_at = file.stat().st_mtime
    file.write_bytes(bytes(4))
    os.utime(file, (pulled_at, pulled_at))
    assert s3.downlink().pull("FM1", tmp_path).set_aside and file.read_bytes() == b"data"


def test_an_edited_file_stays_in_place_if_its_download_fails(s3, tmp_path):
    s3.put("a.log")
    (tmp_path / "a.log").write_bytes(b"mine")
    s3.intercept = lambda request: refusal("AccessDenied") if "a.log" in request.path else None
    with pytest.raises(ServiceError):
        s3.downlink().pull("FM1", tmp_path)
    assert tree(tmp_path) == {"a.log": b"mine"}


@pytest.mark.parametrize("etags", ["md5", "kms"])
def test_a_damaged_cache_is_fetched_again_and_an_edited_pull_does_not_spoil_a_review(s3, tmp_path, etags):
    write_run(tmp_path / "run", outputs={"a.bin": b"a"})
    for file in (tmp_path / "run").iterdir():
        s3.put(DAY + file.name, file.read_bytes())
    hide_md5(s3, etags)
    settings = Settings(downlink=f"s3://{s3.bucket}/ops", s3_options={"endpoint_url": s3.server.url})
    upmass.history(settings=settings), upmass.review(RUN, settings=settings)
    for file in upmass.pull("FM1", tmp_path / "down", settings=settings).files:
        file.write_text("edited")
    for file in settings.cache.rglob(f"*_{RUN}*"):
        before = file.stat()
        file.write_bytes(bytes(before.st_size))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    (settings.home / "ledger.sqlite").unlink()
    assert upmass.review(RUN, settings=settings).passed(strict=True)
    assert upmass.history(settings=settings).totals.outcomes == {"pass": 1}
    assert not list(settings.cache.rglob("*aside*"))
    assert len(upmass.pull("FM1", tmp_path / "down", run_id=RUN, settings=settings).set_aside) == 3
    assert [file.state for file in upmass.review(tmp_path / "down").files] == ["whole", "whole"]


def test_lists_past_a_thousand_keys_and_jumps_over_old_days(s3, tmp_path):
    for n in range(2001):
        s3.put(f"2029/01/01/20290101T000000Z_old-{n}")
    s3.put(f"{DAY}{RUN}.log")
    assert len(s3.downlink().pull("FM1", tmp_path / "run", run_id=RUN).downloaded) == 1
    s3.requests.clear()
    assert len(s3.downlink().pull("FM1", tmp_path / "new", datetime(2030, 1, 1, tzinfo=UTC)).downloaded) == 1
    assert len(s3.requests) == 3  # two pages of three, and the file


def test_since_and_run_choose_by_the_name(s3, tmp_path):
    ours = [f"{DAY}{RUN}.result.json", f"{RUN}_edges.png", f"{RUN}.log_20300317T230000Z"]
    for path in [*ours, f"{DAY}my-{RUN}.log", f"{DAY}{RUN}0.log", "2030/03/17/20300317T010000Z_early.log"]:
        s3.put(path)
    s3.downlink().pull("FM1", tmp_path / "run", run_id=RUN)
    assert sorted(tree(tmp_path / "run")) == sorted(ours)
    s3.downlink().pull("FM1", tmp_path / "since", since=datetime.fromisoformat("2030-03-18T00:30+02:00"))
    assert list(tree(tmp_path / "since")) == [ours[2]]
    assert s3.downlink().results("FM1") == {RUN}
    with pytest.raises(InputError, match="no zone"):
        s3.downlink().pull("FM1", tmp_path, since=datetime(2030, 1, 1))


def test_names_that_differ_only_in_case_are_both_kept_on_any_file_system(s3, tmp_path):
    s3.put("Frame.png", b"upper")
    s3.put("frame.png", b"lower")
    s3.downlink().pull("FM1", tmp_path)
    assert sorted({path.lower(): data for path, data in tree(tmp_path).items()}.values()) == [
        b"lower",
        b"upper",
    ]


def test_no_key_writes_outside_the_folder_and_the_rest_are_fetched(s3, tmp_path):
    out = tmp_path / "a" / "out"
    out.mkdir(parents=True)
    (out / "link").symlink_to(tmp_path)
    bad = ["../up", "x/../../up", f"{tmp_path}/absolute", "..\\up", "C:/drive", "link/through", "n" * 300]
    for path in [*bad, "good.log"]:
        s3.put(path)
    heard = Heard()
    pulled = s3.downlink().pull("FM1", out, progress=heard)
    (out / "link").unlink()
    assert list(tree(tmp_path)) == ["a/out/good.log"]
    assert sorted(item.key for item in pulled.refused) == sorted(f"ops/FM1/downlink/{path}" for path in bad)
    assert len(heard.notes) == len(bad)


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


def test_addresses_and_satellites_as_people_type_them(s3, tmp_path):
    s3.put("a.log")
    s3.put("b.log", satellite="FM2")
    downlink = s3.downlink(f" S3://{s3.bucket}/ops/\n")
    assert downlink.satellites() == ["FM1", "FM2"]
    assert len(downlink.pull(" fm1", tmp_path).downloaded) == 1
    heard = Heard()
    assert downlink.pull("misplaced-token", tmp_path, progress=heard).downloaded == []
    assert "'FM1', 'FM2'" in heard.notes[0]
    assert "misplaced-token" not in heard.notes[0]


@pytest.mark.parametrize("address", [None, "bucket/ops", "https://example.invalid/ops"])
def test_an_address_that_is_not_s3(address):
    with pytest.raises(InputError, match="s3://bucket/prefix"):
        Downlink(Settings(downlink=address))


def test_a_folder_that_cannot_be_made(s3, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        s3.downlink().pull("FM1", tmp_path / "file")


@pytest.mark.parametrize(
    "name",
    [
        f"20300317T221501Z_{RUN}.result.json",
        f"{RUN}.result.json_20300317T221501Z",
        f"{RUN}.result-20300317T221501Z.json",
    ],
)
def test_a_stamp_in_front_or_appended(name):
    assert (ids.unstamped(name), ids.run_of(name)) == (f"{RUN}.result.json", RUN)
    assert ids.delivery_time(name) == datetime(2030, 3, 17, 22, 15, 1, tzinfo=UTC)


def put_at(s3, key, data=b"data"):
    s3_backends["123456789012"]["aws"].put_object(s3.bucket, key, data)


@pytest.mark.parametrize(
    ("place", "satellite"), [("", ""), ("ops/20300317T221501Z_", ""), (f"other/FM1/downlink/{DAY}", "FM1")]
)
def test_a_runs_files_are_found_elsewhere_and_no_one_elses_are_taken(s3, tmp_path, place, satellite):
    put_at(s3, f"{place}{RUN}.result.json", b"ours")
    put_at(s3, f"{place}demo-00000000.result.json")
    put_at(s3, f"{place}notes.txt")
    put_at(s3, f"zone/FM2/downlink/{DAY}{RUN}.log")
    for name, choice in {"one": {"run_id": RUN}, "all": {"runs": [RUN]}}.items():
        s3.downlink().pull("FM1", tmp_path / name, **choice)
        assert list(tree(tmp_path / name).values()) == [b"ours"]
    assert (s3.downlink().satellite_of(RUN), s3.downlink().satellite_of("demo-11111111")) == (satellite, None)
    heard = Heard()
    assert s3.downlink().pull("FM1", tmp_path / "none", progress=heard).downloaded == []
    assert "may not be yours" in heard.notes[-1]


def test_credentials_that_may_list_only_the_prefix_still_search_it(s3, tmp_path):
    put_at(s3, f"ops/{RUN}.result.json")
    s3.intercept = lambda request: refusal("AccessDenied") if request.args.get("prefix") == "" else None
    assert len(s3.downlink().pull("FM1", tmp_path, run_id=RUN).downloaded) == 1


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


def test_a_command_about_one_run_lists_only_its_days_and_a_second_history_downloads_nothing(s3, tmp_path):
    for day in range(1, 29):
        run_id, stamp = f"job-{day:08x}", f"2030/03/{day:02}/203003{day:02}T120000Z_"
        started = datetime(2030, 3, day, 10, tzinfo=UTC).timestamp()
        write_run(tmp_path / run_id, run_id=run_id, started=started, outputs={"a.bin": b"a"})
        for file in (tmp_path / run_id).iterdir():
            late = file.name == "job-0000000a_a.bin"
            s3.put(("2030/03/20/20300320T120000Z_" if late else stamp) + file.name, file.read_bytes())
        for n in range(30):
            s3.put(f"{stamp}other-{n}.bin")
    options = {"endpoint_url": s3.server.url}
    settings = Settings(downlink=f"s3://{s3.bucket}/ops", s3_options=options, home=tmp_path / "home")
    assert upmass.history(settings=settings).totals.outcomes == {"pass": 28}
    assert len(s3.downloads()) == 2 * 28
    s3.requests.clear()
    assert not any(run.gaps for run in upmass.history(settings=settings).runs) and not s3.downloads()

    s3.requests.clear()
    assert upmass.status("0000000b", settings=settings).runs[0].verdict == "pass"
    (listing,) = s3.requests
    assert (listing.args["start-after"], listing.args["max-keys"]) == ("ops/FM1/downlink/2030/03/10", "250")
    assert upmass.status("0000000a", settings=settings).runs[0].gaps == []
    assert upmass.review("0000000a", settings=settings).gaps == []
    assert all("start-after" in request.args for request in s3.requests if "list-type" in request.args)
