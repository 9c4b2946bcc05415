"""Which of the bucket's objects a pull lists and takes."""

from datetime import UTC, datetime

import pytest
from moto.s3.models import s3_backends

import upmass
from support.buckets import DAY, Heard, refusal, tree
from support.downlinked import RUN, write_run
from upmass.core import ids
from upmass.core.errors import InputError
from upmass.core.settings import Settings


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
