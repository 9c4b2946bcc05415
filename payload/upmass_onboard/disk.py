"""Keep on board the outputs that are too large to send, and list what is on the disk in the result."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from typing import Any, Dict, List

HELD_QUOTA = 1000000000
# The result lists only this many of a folder's newest files, but its totals count every file.
LISTED_FILES = 100


def job_key(name: str) -> str:
    """Return the key that marks a job's files. A run id would not do: two jobs' ids may start alike."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def as_text(path: str) -> str:
    """Decode a path as UTF-8. With no locale set, Python 3.6 returns its non-ASCII bytes as surrogates."""
    return os.fsencode(path).decode(errors="replace")


def size_of(path: str) -> int:
    inside = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return sum(os.lstat(each).st_size for each in inside or [path])


def newest_first(folder: str) -> List[str]:
    paths = [folder + name for name in (os.listdir(folder) if os.path.isdir(folder) else ())]
    return sorted(paths, key=lambda path: -os.lstat(path).st_mtime)


def remove(path: str) -> None:
    # Never rmtree on anything but a folder: it would open a FIFO, and wait for ever.
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.remove(path)


class BoardDisk:
    def __init__(self, root: str, plan: Dict[str, Any], result: Dict[str, Any]) -> None:
        self.persist = root + "/persist"
        self.folder = self.persist + "/upmass/"
        self.held = self.folder + "held/"
        self.job = job_key(plan["name"])
        self.quota = plan.get("held_quota", HELD_QUOTA)
        self.quota_is_set = "held_quota" in plan
        self.result = result

    def label_of(self, path: str) -> str:
        """Return the path of a held file's label, which records its job and whether it has been fetched."""
        return self.folder + "labels/" + os.path.basename(path)

    def hold(self, path: str, name: str) -> str:
        """Move a file into the folder of held outputs, and return its new path."""
        while os.path.lexists(self.held + name):
            name = "_again".join(os.path.splitext(name))
        target = self.held + name
        for folder in (self.held, self.folder + "labels"):
            os.makedirs(folder, exist_ok=True)
        # Files are ordered by time, so date this one after the others even if the clock has gone back.
        stamp = max([time.time()] + [os.lstat(each).st_mtime + 1 for each in newest_first(self.held)[:1]])
        try:
            with open(self.label_of(target), "w") as label:
                json.dump({"format": 1, "job": self.job}, label)
            shutil.move(path, target)
        except OSError:
            self.discard(target)
            raise
        os.utime(target, (stamp, stamp))
        return target

    def discard(self, path: str) -> None:
        remove(path)
        if path.startswith(self.held):
            remove(self.label_of(path))

    def evict(self, kept: List[str]) -> List[Dict[str, Any]]:
        """Delete the job's older files until they and `kept` fit its quota. Return those never fetched."""
        earlier = []
        for path in newest_first(self.held)[::-1]:
            # A file with no label was left by an older runner. It may belong to another job, so it is kept.
            with contextlib.suppress(OSError, ValueError), open(self.label_of(path)) as file:
                label = json.load(file)
                if label["job"] == self.job and path not in kept:
                    earlier.append((not label.get("fetched"), path, size_of(path)))
        excess = sum(map(size_of, kept)) + sum(size for _, _, size in earlier) - self.quota
        losses = []
        # Delete the files that were already fetched first, and the oldest first within each group.
        for is_lost, path, size in sorted(earlier, key=lambda each: each[0]):
            if excess > 0:
                excess -= size
                self.discard(path)
                name = as_text(os.path.basename(path))
                self.result.setdefault("dropped", []).append([name, size])
                if is_lost:
                    losses.append(
                        {"name": name, "why": "evicted", "bytes": size, "fails": not self.quota_is_set}
                    )
        return losses

    def record_state(self) -> None:
        # A step may have damaged these folders, and the result must still be written.
        try:
            self.result["disk"] = self.listing()
        except OSError:
            self.result.pop("disk", None)

    def listing(self) -> Dict[str, Any]:
        disk: Dict[str, Any] = {"time": time.time(), "free_bytes": shutil.disk_usage(self.persist).free}
        for key, folder, ending in (("held", "held/", ""), ("captures", "inputs/", ".bin")):
            # Skip links, which point to captures that could not be kept.
            paths = [
                p for p in newest_first(self.folder + folder) if p.endswith(ending) and not os.path.islink(p)
            ]
            files = [(as_text(os.path.basename(path)), size_of(path)) for path in paths]
            disk[key] = {
                "count": len(files),
                "bytes": sum(size for _, size in files),
                "newest": files[:LISTED_FILES],
            }
        return disk
