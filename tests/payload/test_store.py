import itertools
import pickle
import random
import shutil
import subprocess

import pytest
from hypothesis import given, strategies as st

from support.jobs import RUN, Disk, write_job
from upmass.builder import loader as loader_bytes
from upmass.operations.uplink.pack import Encoded, encode, encodings, make_pack
from upmass_onboard import loader
from upmass_onboard.loader import Store, digest

JOB = {
    "main.py": "print(open('data').read()); open('data', 'w').write('damaged_or_missing')",
    "data": "sound",
}


@pytest.fixture
def disk(tmp_path, python36):
    return Disk(tmp_path / "board", python36).load(write_job(tmp_path / "job", JOB))


def put(folder, *files):
    pack = make_pack(list(files))
    (folder / f"label-{digest(pack)}-1.pack").write_bytes(pack)


def edited(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(6)):
        at, size = rng.randrange(len(data) + 1), rng.choice([1, 4, 300, 70_000])
        match rng.randrange(4):
            case 0:
                del data[at : at + size]
            case 1:
                data[at:at] = rng.randbytes(min(size, 500))
            case 2:
                data[at : at + size] = bytes((byte + 131) % 256 for byte in data[at : at + size : 1])
            case 3:
                data = data[at:] + data[:at]
    return bytes(data)


def test_any_pair_of_files_round_trips_in_every_encoding_under_python_36(tmp_path, python36):
    rng, cases, used = random.Random(36), [], set()
    for _ in range(60):
        alphabet = rng.choice([b"\x00\xff", b"ab \n", bytes(range(256))])
        base = bytes(rng.choices(alphabet, k=rng.choice([0, 1, 50, 50, 3000, 3000, 3000, 3000, 70_000])))
        new = rng.choice([edited(rng, base), edited(rng, base), rng.randbytes(len(base)), b""])
        for file in encodings(new, base):
            folder = tmp_path / str(len(cases))
            folder.mkdir()
            put(folder, Encoded(digest(base), "xz", base))
            put(folder, file)
            cases.append((str(folder), new))
            used.add(file.encoding)
    assert used == {"xz", "plain", "zlib", "bsdiff4", "xz-diff"}
    (tmp_path / "loader.pyz").write_bytes(loader_bytes())
    script = """import pickle, sys, zipfile
code = {"__name__": "loader"}
exec(zipfile.ZipFile(sys.argv[1]).read("__main__.py"), code)
cases = pickle.load(sys.stdin.buffer)
print(sum(code["Store"](folder).get(code["digest"](new)) == new for folder, new in cases))"""
    done = subprocess.run(
        [python36, "-c", script, tmp_path / "loader.pyz"], input=pickle.dumps(cases, 3), capture_output=True
    )
    assert done.stdout == b"%d\n" % len(cases), done.stderr


@given(st.binary(max_size=300), st.binary(max_size=300))
def test_the_chosen_encoding_is_never_larger_than_the_whole_file(base, new):
    chosen = encode(base + new, base)
    assert loader.decode(chosen.encoding, chosen.body, base) == base + new
    assert chosen.cost <= encode(base + new).cost


def test_a_long_chain_with_a_cycle_is_rebuilt_from_the_uploads(tmp_path):
    versions = [b"%d " % number * 3 + b"the same text" for number in range(1200)]

    def delta(base, new):
        return next(each for each in encodings(new, base) if each.encoding == "zlib")

    put(tmp_path, *itertools.starmap(delta, itertools.pairwise(versions)), delta(versions[-1], versions[0]))
    assert Store(str(tmp_path)).get(digest(versions[-1])) is None
    put(tmp_path, encode(versions[0]))
    assert Store(str(tmp_path)).get(digest(versions[-1])) == versions[-1]


def test_a_file_that_decodes_to_other_bytes_is_refused(tmp_path):
    put(tmp_path, Encoded(digest(b"wanted"), "xz", b"something else"))
    assert Store(str(tmp_path)).get(digest(b"wanted")) is None
    assert not list((tmp_path / "cache").iterdir())


def test_the_cache_is_pruned_to_its_size_and_the_uploads_stay(tmp_path, monkeypatch):
    files = [bytes([number]) * 1000 for number in range(5)]
    put(tmp_path, *map(encode, files))
    monkeypatch.setattr(loader, "CACHE_BYTES", 2500)
    store = Store(str(tmp_path))
    for _ in range(2):
        assert [store.get(digest(file)) for file in files] == files
        store.prune()
        assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_job_cannot_spoil_the_store_and_a_damaged_cache_heals(disk):
    assert disk.fly()["verdict"] == disk.fly()["verdict"] == "pass"
    assert "\nsound\n" in disk.log()
    for cached in (disk.store / "cache").iterdir():
        cached.write_bytes(b"print('wrong code')")
    assert disk.fly()["verdict"] == "pass"
    assert "\nsound\n" in disk.log()


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_a_bad_upload_runs_nothing_and_is_named(disk, which, fault):
    pack = disk.store / disk.upload_plan.packs[which]
    pack.unlink() if fault == "missing" else pack.write_bytes(pack.read_bytes()[:-1])
    result = disk.fly()
    assert (result["verdict"], result["steps"]) == ("fail", [])
    assert f"upload {pack.name} is {fault}" in result["causes"][0]["message"]
    assert result["store"][fault] == [pack.name]
    assert pack.name in disk.log()


def test_any_copy_that_verifies_is_used(disk):
    pack = disk.store / disk.upload_plan.packs[1]
    shutil.copy(pack, pack.with_name(pack.name.replace("-1.", "-2.")))
    pack.write_bytes(b"garbage")
    result = disk.fly()
    assert (result["verdict"], result["store"]["damaged"]) == ("pass", [pack.name])


def test_a_loader_that_still_starts_notices_its_own_damage(disk):
    own = disk.store / disk.upload_plan.loader
    own.write_bytes(own.read_bytes().replace(b"#!/usr/bin/python3\n", b"#!/usr/bin/python3 "))
    assert own.name in disk.fly()["causes"][0]["message"]


def test_a_fault_of_the_disk_is_a_fail_that_says_so(disk):
    (disk.store / "cache").write_text("a file where the folder should be")
    result = disk.fly()
    assert result["verdict"] == "fail"
    assert "FileExistsError" in result["causes"][0]["message"]


# Dies at the Nth change to the disk. A write gets half of its bytes out first.
KILLER = """import builtins, os, runpy, sys
left = int(sys.argv.pop(1))
def tick(last_words=lambda: None):
    global left
    left -= 1
    if left < 0:
        last_words()
        os._exit(9)
for name in ("replace", "mkdir", "unlink", "rmdir", "remove"):
    setattr(os, name, (lambda real: lambda *a, **k: (tick(), real(*a, **k))[1])(getattr(os, name)))
class Dying:
    def __init__(self, file): self.file = file
    def __getattr__(self, name): return getattr(self.file, name)
    def __enter__(self): return self
    def __exit__(self, *error): self.file.close()
    def write(self, data):
        tick(lambda: (self.file.write(data[: len(data) // 2]), self.file.flush()))
        return self.file.write(data)
real_open = open
def dying_open(path, mode="r", *rest, **named):
    file = real_open(path, mode, *rest, **named)
    return Dying(file) if "w" in mode else file
builtins.open = dying_open
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_a_kill_at_any_write_leaves_the_old_state_or_the_new_and_the_next_window_runs(tmp_path, python36):
    disk = Disk(tmp_path / "board", python36).load(
        write_job(tmp_path / "job", steps=["echo 1 > $OUTBOX/old"])
    )
    disk.fly()
    shutil.rmtree(disk.outbox)
    disk.load(write_job(tmp_path / "job", {"data": "sound"}, ["cp data $OUTBOX/new"]))
    shutil.copytree(disk.store, tmp_path / "before")
    for writes in itertools.count():
        status = subprocess.run([python36, "-c", KILLER, str(writes), *disk.command()], env={}).returncode
        if status == 0:
            break
        assert status == 9
        if (disk.outbox / f"{RUN}.result.json").exists():
            assert disk.result()["verdict"] == "incomplete"
        for cached in (disk.store / "cache").iterdir():
            assert cached.suffix == ".tmp" or digest(cached.read_bytes()) == cached.name
        shutil.rmtree(disk.outbox, ignore_errors=True)
        assert disk.fly()["verdict"] == "pass"
        assert disk.outputs()["new"].read_text() == "sound"
        shutil.rmtree(disk.outbox)
        shutil.rmtree(disk.store)
        shutil.copytree(tmp_path / "before", disk.store)
    assert writes > 40


def test_a_large_file_that_repeats_itself_does_not_hang_bsdiff():
    base = b"0123456789\n" * 200_000
    new = base[:1_000_000] + b"x" + base[1_000_000:]
    assert encode(base, new).cost < 1000
