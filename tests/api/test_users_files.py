"""`build`, `check` and the twin leave the user's files alone, and the home is closed to other users."""

import os
import re
import stat
from pathlib import Path

import pytest

import upmass
from support.downlinked import RUN, write_run
from support.jobs import write_job
from support.service import HOUR, START, upload_script, window
from upmass.job import load_job
from upmass.tasking import TaskingClient
from upmass.twin import BoardOptions, Twin


def tree(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


def test_a_build_replaces_only_its_own_unedited_files(tmp_path):
    job, out = write_job(tmp_path / "job", {"main.py": "print(1)\n"}), tmp_path / "out"
    other = write_job(tmp_path / "other", {"main.py": "print('mine')\n"})
    before = tree(other)
    with pytest.raises(upmass.InputError, match=r"main\.py, which `upmass build` would overwrite"):
        upmass.build(job, other)
    assert tree(other) == before

    upmass.build(job, out)
    names = tree(out).keys()
    (job / "main.py").write_text("print(2)\n")
    upmass.build(job, out)
    assert (tree(out).keys(), tree(out)["main.py"]) == (names, b"print(2)\n")
    (out / "main.py").write_text("print('edited')\n")
    upmass.build(job, out)
    assert tree(out).items() >= {("main.py", b"print(2)\n"), ("main.py.upmass-aside", b"print('edited')\n")}


def test_a_build_drops_what_no_longer_flies_whichever_machine_made_the_last(tmp_path):
    files = {"main.py": "print(1)\n", "old/a.txt": "a", "data": "d", "edited.txt": "e", "copied.txt": "c"}
    (out := tmp_path / "out").mkdir()
    (out / "copied.txt").write_text("c")
    upmass.build(write_job(tmp_path / "before", files), out)
    (out / "edited.txt").write_text("mine")
    after = write_job(tmp_path / "after", {"main.py": "print(2)\n", "data/b.txt": "b"})
    upmass.build(after, out, settings=upmass.Settings(home=tmp_path / "other home"))
    left = {name: data for name, data in tree(out).items() if not name.startswith(("upmass_onboard", "."))}
    assert left == {"main.py": b"print(2)\n", "data/b.txt": b"b", "edited.txt": b"mine", "copied.txt": b"c"}
    assert not (out / "old").exists()


def test_what_commands_write_in_the_jobs_folder_does_not_fly(tmp_path):
    files = {"main.py": "print(1)\n", "fetched/mine.csv": "a,b\n", f"inputs/{RUN}_frame.bin": "x"}
    job = write_job(tmp_path, files)
    text = re.sub("(?m)^files *=.*", 'files = ["**"]', (job / "upmass.toml").read_text())
    (job / "upmass.toml").write_text(text)
    release = upmass.build(job, job / "build").release
    write_run(job / "down", outputs={"a.bin": b"a"})
    report = upmass.review(job / "down")
    upmass.write_html(report, job / "a.html"), upmass.write_csv(report, job / "a.csv")
    upmass.write_junit(report, job / "reports/a.xml")
    pulled = f"downlink/2030/03/17/20300317T120000Z_{RUN}_upmass-fetched.bin"
    for name in (pulled, "downlink/fetched/persist/a.bin", "b.html.upmass-aside"):
        (job / name).parent.mkdir(parents=True, exist_ok=True)
        (job / name).write_text("x")
    assert load_job(job).files.keys() == files.keys() and upmass.check(job).release == release
    (job / "upmass.toml").write_text(text.replace('"**"', '"**", "a.csv"'))
    assert "a.csv" in load_job(job).files


def test_edited_ptx_is_set_aside_when_its_kernel_is_compiled_again(tmp_path):
    upmass.init(tmp_path, cuda_c=True)
    (ptx,) = tmp_path.glob("compiled/*.ptx")
    source = tmp_path / "kernels.cu"
    source.write_text(source.read_text().replace("*=", "+="))
    before = ptx.read_bytes()
    upmass.check(tmp_path)
    assert ptx.read_bytes() != before and not list(tmp_path.rglob("*aside*"))
    ptx.write_bytes(edited := ptx.read_bytes() + b"// tuned by hand\n")
    upmass.check(tmp_path)
    assert [file.read_bytes() for file in tmp_path.rglob("*aside*")] == [edited]


def test_a_twin_keeps_what_the_user_put_in_its_boxes_and_takes_several_inputs(tmp_path):
    inbox = tmp_path / "disks/FM1/SABERTOOTH/inbox"
    for file in (inbox / "mine", tmp_path / "a", tmp_path / "more/b", tmp_path / "more/deep/c"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.name)
    options = BoardOptions(tmp_path / "cache", gpu=False)
    sources = [tmp_path / "a", str(tmp_path / "more")]
    with Twin(options, folder=tmp_path / "disks", inbox=sources, start=START) as twin:
        client = TaskingClient(twin.url, twin.token)
        command = upload_script(client, 'cd "$root/inbox"; echo $(cat a b deep/c mine) >> ../persist/seen')
        twin.advance(HOUR)
        client.book(window(30 * HOUR, user_command=command, downlink_budget=1))
        twin.advance_until_idle()
        assert (twin.root("FM1") / "persist/seen").read_text() == "abcmine\n"
        assert "copied to" in twin.board.events[0]
    assert tree(tmp_path / "disks/FM1/SABERTOOTH-inbox.upmass-aside") == {"mine": b"mine"}
    with pytest.raises(upmass.InputError, match="would both be /inbox/b"):
        Twin(options, inbox=[tmp_path / "more", tmp_path / "more/b"])


def modes(home):
    return {name: stat.S_IMODE((home / name).stat().st_mode) for name in (".", "cache", "ledger.sqlite")}


@pytest.fixture
def _no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.usefixtures("_no_umask")
@pytest.mark.parametrize("first", ["check", "status"])
def test_the_ledger_and_the_cache_are_closed_to_other_users(tmp_path, first):
    job, home = write_job(tmp_path / "job", steps=["true"]), tmp_path / "new/home"
    settings = upmass.Settings(home=home)
    calls = {
        "check": lambda: upmass.check(job, settings=settings),
        "status": lambda: upmass.status(settings=settings),
    }
    calls[first](), calls["check"](), calls["status"]()
    private = {".": 0o700, "cache": 0o700, "ledger.sqlite": 0o600}
    assert modes(home) == private
    # As an earlier version left it, first alone and then in a folder that holds other things.
    for other, mode in ((None, 0o700), (Path("notes.txt"), 0o755)):
        for name, open_mode in {".": 0o755, "cache": 0o755, "ledger.sqlite": 0o644}.items():
            (home / name).chmod(open_mode)
        if other:
            (home / other).touch()
        calls[first]()
        assert modes(home) == private | {".": mode}
