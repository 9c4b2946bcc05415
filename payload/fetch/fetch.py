"""Send one part of the chosen files, which are concatenated and cut every `cap` bytes for `pull` to join."""

import contextlib
import glob
import hashlib
import json
import os
from typing import Any, BinaryIO, Dict, Iterator, List

from upmass_onboard import record

OUTPUT = os.environ["OUTBOX"] + "/upmass-fetched"
# On board this is empty. A twin with no sandbox has /persist in a folder of its own.
ROOT = os.environ["PERSIST"][: -len("/persist")]
HELD = "/persist/upmass/held/"


def matches(pattern: str) -> Iterator[str]:
    literal = ROOT + pattern
    for found in (
        [literal] if os.path.exists(literal) else glob.glob(glob.escape(ROOT) + pattern, recursive=True)
    ):
        inside = (os.path.join(top, name) for top, _, names in os.walk(found) for name in names)
        for path in [found, *inside]:
            # This run's own folder would differ from one part to the next.
            if os.path.isfile(path) and os.access(path, os.R_OK) and "/upmass/work/" not in path:
                yield os.path.normpath(path)


def name_of(path: str) -> str:
    return os.fsencode(path[len(ROOT) :]).decode(errors="replace")


def copy_piece(path: str, offset: int, length: int, blob: BinaryIO) -> Dict[str, Any]:
    """The whole file is hashed in the same pass, so that parts of two versions of it are never joined."""
    sha256, begun, at = hashlib.sha256(), blob.tell(), 0
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            sha256.update(block)
            blob.write(block[max(0, offset - at) : max(0, offset + length - at)])
            at += len(block)
    return {
        "path": name_of(path),
        "bytes": at,
        "sha256": sha256.hexdigest(),
        "offset": offset,
        "length": blob.tell() - begun,
    }


def is_whole(path: str, sent: Dict[str, List[List[int]]]) -> bool:
    """Whether the pieces that were sent, by offset and length, cover this file or all of this folder."""
    for file in matches(path):
        reached = 0
        for offset, length in sorted(sent.get(name_of(file), [])):
            if offset <= reached:
                reached = max(reached, offset + length)
        if reached < os.path.getsize(file):
            return False
    return True


def label_as_fetched(pieces: List[Dict[str, Any]]) -> None:
    """Mark the held files that have been sent whole, so that later runs may delete them first."""
    by_name: Dict[str, List[Dict[str, Any]]] = {}
    for piece in pieces:
        if piece["path"].startswith(HELD):
            by_name.setdefault(piece["path"][len(HELD) :].split("/")[0], []).append(piece)
    for name, own in by_name.items():
        path = ROOT + "/persist/upmass/labels/" + name
        # A file that an older upmass held has no label, and is never deleted.
        with contextlib.suppress(OSError, ValueError):
            with open(path) as file:
                label = json.load(file)
            sent = label.setdefault("sent", {})
            for piece in own:
                sent.setdefault(piece["path"], []).append([piece["offset"], piece["length"]])
            label["fetched"] = is_whole(HELD + name, sent)
            with open(path, "w") as file:
                json.dump(label, file)


def main() -> None:
    part, cap = int(record.parameter("part") or 1), int(record.parameter("cap") or 1)
    found = {pattern: set(matches(pattern)) for pattern in (record.parameter("paths") or "").split("\n")}
    sizes = {path: os.path.getsize(path) for paths in found.values() for path in paths}
    # A file that is added between two windows then goes last, and moves no other to another part.
    oldest_first = sorted(sizes, key=lambda path: (os.path.getmtime(path), path))
    parts = max(1, -(-sum(sizes.values()) // cap))
    pieces: List[Dict[str, Any]] = []
    # Where this part starts, counted from the start of the file at hand.
    start = (part - 1) * cap
    with open(OUTPUT + ".bin", "wb") as blob:
        for path in oldest_first:
            offset, end = max(0, start), min(sizes[path], start + cap)
            if offset < end or (part == 1 and not sizes[path]):
                pieces.append(copy_piece(path, offset, max(0, end - offset), blob))
            start -= sizes[path]
    if not os.path.getsize(blob.name):
        os.remove(blob.name)
    if pieces:
        names = [name_of(path) for path in oldest_first[:1000]]
        with open(OUTPUT + ".json", "w") as index:
            json.dump({"format": 1, "part": part, "parts": parts, "pieces": pieces, "paths": names}, index)
        label_as_fetched(pieces)
        record.figure("part", part)
        record.figure("parts", parts)
        rows = [[piece["path"], piece["bytes"], piece["length"]] for piece in pieces[:100]]
        record.table("files, which `upmass pull` joins", ["path", "bytes", "bytes in this part"], rows)
    absent = [pattern for pattern in found if not found[pattern]]
    if absent:
        raise SystemExit("No readable file on board matches " + ", ".join(sorted(absent)))


if __name__ == "__main__":
    main()
