"""What a pull writes, keeps and sets aside."""

import os
import shutil

import pytest
from moto.s3.models import s3_backends

import upmass
from support.buckets import DAY, Heard, refusal, tree
from support.downlinked import RUN, write_run
from upmass.core.errors import ServiceError
from upmass.core.settings import Settings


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
