"""The window's command: get a verified release onto the disk, or say why not, then start its runner.

    loader RELEASE RUN_ID SECONDS [tag:value ...]

It flies alone and whole, so it imports nothing of ours and should rarely change.
The ground uses its definitions of the pack format (docs/reference/formats.md).
"""

import hashlib
import json
import lzma
import os
import shutil
import struct
import sys
import time
import zlib
from typing import Any, Dict, Iterator, List, Optional, Set, Tuple

# Magic with the format's version, then the length of the index.
PACK_HEADER = struct.Struct(">3sI")
PACK_MAGIC = b"UP1"
LZMA_FILTER = {"id": lzma.FILTER_LZMA2, "dict_size": 1 << 23}
CACHE_BYTES = 200000000


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def read(path: str) -> bytes:
    """A file that cannot be read is empty, and so fails its hash like any other damage."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def write_atomically(path: str, data: bytes) -> None:
    with open(path + ".tmp", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(path + ".tmp", path)
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def decompressor() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[LZMA_FILTER])


def add_bytes(left: bytes, right: bytes) -> Iterator[bytes]:
    """Byte by byte modulo 256, on big integers: a Python loop would take seconds a megabyte."""
    for start in range(0, len(right), 65536):
        size = min(65536, len(right) - start)
        a, b = (int.from_bytes(side[start : start + size], "little") for side in (left, right))
        high = int.from_bytes(b"\x80" * size, "little")
        yield (((a & ~high) + (b & ~high)) ^ ((a ^ b) & high)).to_bytes(size, "little")


def apply_bsdiff(base: bytes, patch: bytes) -> bytes:
    import bz2

    first, second = struct.unpack_from("<2Q", patch, 8)
    second += first
    control, changes, extra = (
        bz2.decompress(part)
        for part in (patch[32 : 32 + first], patch[32 + first : 32 + second], patch[32 + second :])
    )
    parts: List[bytes] = []
    in_base = in_changes = in_extra = 0
    for changed, added, seek in struct.iter_unpack("<3Q", control):
        parts += add_bytes(base[in_base : in_base + changed], changes[in_changes : in_changes + changed])
        parts.append(extra[in_extra : in_extra + added])
        in_changes += changed
        in_extra += added
        # The seek is stored as sign and magnitude.
        in_base += changed + ((1 << 63) - seek if seek >> 63 else seek)
    return b"".join(parts)


def decode(encoding: str, body: bytes, base: bytes) -> bytes:
    if encoding == "zlib":
        return zlib.decompressobj(-15, base).decompress(body)
    if encoding == "bsdiff4":
        return apply_bsdiff(base, body)
    if encoding == "xz-diff":
        return b"".join(add_bytes(base, decompressor().decompress(body)))
    return body


class Store:
    """Files by their hash: from the cache, else decoded from the packs that were uploaded."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.cache = folder + "/cache/"
        os.makedirs(self.cache, exist_ok=True)
        self.present = sorted(name for name in os.listdir(folder) if "-" in name)
        self.damaged: List[str] = []
        # For each hash, the ways to make it: (base or "", encoding, pack, start, end).
        self.recipes: Optional[Dict[str, List[Tuple[str, str, str, int, int]]]] = None
        self.opened = ("", b"")

    def verified(self, name: str) -> bytes:
        """An upload, or nothing if it lacks the hash that is in its name."""
        data = read(self.folder + "/" + name)
        if digest(data) in name.split("-")[1:]:
            return data
        self.damaged.append(name)
        return b""

    def ways(self, wanted: str) -> List[Tuple[str, str, str, int, int]]:
        if self.recipes is None:
            self.recipes = {}
            for name in self.present:
                pack = self.verified(name) if name.endswith(".pack") else b""
                if pack.startswith(PACK_MAGIC):
                    start = PACK_HEADER.unpack_from(pack)[1]
                    index = decompressor().decompress(pack[PACK_HEADER.size :], start)
                    for target, size, encoding, base in json.loads(index.decode()):
                        self.recipes.setdefault(target, []).append(
                            (base, encoding, name, start, start + size)
                        )
                        start += size
        return self.recipes.get(wanted, [])

    def body(self, name: str, start: int, end: int) -> bytes:
        if self.opened[0] != name:
            stream = decompressor()
            solid = stream.decompress(read(self.folder + "/" + name)[PACK_HEADER.size :])
            self.opened = (name, solid + stream.unused_data)
        return self.opened[1][start:end]

    def get(self, wanted: str) -> Optional[bytes]:
        """Search back through the deltas, shortest chain first, for something to start from."""
        queue: List[Tuple[str, List[Any]]] = [(wanted, [])]
        seen: Set[str] = set()
        for start, chain in queue:
            data = read(self.cache + start)
            if not start or digest(data) == start:
                for encoding, place in chain:
                    data = decode(encoding, self.body(*place), data)
                if digest(data) == wanted:
                    if chain:
                        write_atomically(self.cache + wanted, data)
                    elif data:
                        os.utime(self.cache + wanted)
                    return data
            elif start not in seen:
                seen.add(start)
                queue += [(way[0], [(way[1], way[2:]), *chain]) for way in self.ways(start)]
        return None

    def prune(self) -> None:
        """Keep the files that were used last."""
        total = 0
        for name in sorted(os.listdir(self.cache), key=lambda name: -os.path.getmtime(self.cache + name)):
            total += os.path.getsize(self.cache + name)
            if total > CACHE_BYTES:
                os.remove(self.cache + name)


def unpack(store: Store, release: str, work: str) -> Tuple[Any, Dict[str, str]]:
    """The release's plan, and the files that could not be made, by hash."""
    data = store.get(release)
    if data is None:
        return None, {release: "release " + release}
    manifest = json.loads(data.decode())
    lacking = {}
    for name, (wanted, executable) in manifest["files"].items():
        data = store.get(wanted)
        if data is None:
            lacking[wanted] = name.partition("/")[2]
            continue
        # A copy, so that a job cannot spoil the store. Bytes, because with no locale names are ASCII.
        path = os.fsencode(work) + b"/" + name.encode()
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
        os.chmod(path, 0o755 if executable else 0o644)
    store.prune()
    return manifest["plan"], lacking


def main(loader: str, release: str, run_id: str, seconds: str, *options: str) -> None:
    started = time.monotonic()
    folder, own_name = os.path.split(os.path.abspath(loader))
    root = os.path.dirname(os.path.dirname(folder)).rstrip("/")
    outbox = root + "/outbox/"
    result: Dict[str, Any] = {
        "format": 1,
        "run_id": run_id,
        "release": release,
        "verdict": "incomplete",
        "started": int(time.time()),
        "window_seconds": int(seconds),
        "rehearsal": "UPMASS_REHEARSAL" in os.environ,
        "steps": [],
        "causes": [],
    }

    def save() -> None:
        write_atomically(outbox + run_id + ".result.json", json.dumps(result).encode())

    def fail(message: str, hint: str) -> None:
        result["verdict"] = "fail"
        result["causes"].append({"message": message, "hint": hint})
        save()
        with open(outbox + run_id + ".log", "a", encoding="utf-8", errors="replace") as log:
            log.write("[upmass] " + message + "\n[upmass] verdict: fail\n")

    os.makedirs(outbox, exist_ok=True)
    try:
        shutil.rmtree(folder + "/work", ignore_errors=True)
        save()
        work = folder + "/work/" + run_id
        store = Store(folder)
        plan, lacking = (
            unpack(store, release, work) if store.verified(own_name) else (None, {"": "the loader"})
        )
        result["store"] = {"damaged": store.damaged, "lacking": sorted(lacking)}
        if lacking or not plan:
            missing = [name[6:] for name in options if name[:6] == "await:" and name[6:] not in store.present]
            result["store"].update(present=store.present, missing=missing)
            faults = ["upload " + name + " is damaged" for name in store.damaged]
            faults += ["upload " + name + " is missing" for name in missing]
            # /inbox is emptied after the window, and a later run can use the capture.
            for name in (run_id + ".log", run_id + ".bin"):
                if os.path.exists(root + "/inbox/" + name):
                    os.makedirs(folder + "/inputs", exist_ok=True)
                    shutil.move(root + "/inbox/" + name, folder + "/inputs")
            return fail(
                "Nothing ran: {}. The board lacks {}.".format(
                    ", ".join(faults) or "an upload is missing", ", ".join(sorted(lacking.values()))
                ),
                "Deploy again: that sends what is needed.",
            )
        del store  # it holds a whole pack in memory
        sys.path.insert(0, work + "/lib")
        from upmass_onboard.runner import Runner

        Runner(root, work, plan, options, started, result, save).run()
    except Exception:
        import traceback

        message = traceback.format_exc()
        # If the disk is full, make room for the result: outputs go last, the largest first.
        outputs = sorted(
            (outbox + name for name in os.listdir(outbox)), key=lambda path: -os.lstat(path).st_size
        )
        for path in [folder + "/work", folder + "/cache", *outputs, ""]:
            try:
                return fail(message, "upmass itself failed on board. Is the disk full?")
            except OSError:
                result["causes"].pop()
                if os.path.isdir(path):
                    shutil.rmtree(path, ignore_errors=True)
                elif os.path.isfile(path):
                    os.remove(path)
                result["files"] = [file for file in result.get("files", ()) if outbox + file["name"] != path]


if __name__ == "__main__":
    main(*sys.argv)
