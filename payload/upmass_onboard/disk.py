"""Hold the outputs that are too large to send, and give an account of the disk."""

import os
import shutil
import time
from typing import Any, Dict, List

HELD_QUOTA = 1000000000
# The account names this many files of a folder, the newest. Its totals count them all.
LISTED_FILES = 100


def size_of(path: str) -> int:
    inside = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return sum(os.lstat(each).st_size for each in inside or [path])


def newest_first(folder: str) -> List[str]:
    paths = [folder + name for name in (os.listdir(folder) if os.path.isdir(folder) else ())]
    return sorted(paths, key=lambda path: -os.lstat(path).st_mtime)


class Disk:
    def __init__(self, root: str, quota: int, result: Dict[str, Any]) -> None:
        self.persist = root + "/persist"
        self.folder = self.persist + "/upmass/"
        self.quota = quota
        self.result = result

    def hold(self, path: str, name: str, size: int) -> str:
        """Drop the oldest held files until this one fits, then move it there. Returns its new path."""
        held = self.folder + "held/"
        os.makedirs(held, exist_ok=True)
        earlier = newest_first(held)
        for each in earlier:
            taken = size_of(each)
            size += taken
            if size > self.quota:
                shutil.rmtree(each) if os.path.isdir(each) else os.remove(each)
                self.result.setdefault("dropped", []).append([os.path.basename(each), taken])
        while os.path.lexists(held + name):
            name = "_again".join(os.path.splitext(name))
        # The board's clock may have gone back, and the times are what keeps the files in order.
        stamp = max([time.time()] + [os.lstat(each).st_mtime + 1 for each in newest_first(held)[:1]])
        shutil.move(path, held + name)
        os.utime(held + name, (stamp, stamp))
        return held + name

    def account(self) -> None:
        # A step may have done anything to these folders, and the result matters more than its account.
        try:
            self.result["disk"] = self.look()
        except OSError:
            self.result.pop("disk", None)

    def look(self) -> Dict[str, Any]:
        disk: Dict[str, Any] = {"time": time.time(), "free_bytes": shutil.disk_usage(self.persist).free}
        for key, folder, ending in (("held", "held/", ""), ("captures", "inputs/", ".bin")):
            # A link stands for a capture that could not be kept.
            paths = [
                p for p in newest_first(self.folder + folder) if p.endswith(ending) and not os.path.islink(p)
            ]
            files = [(os.path.basename(path), size_of(path)) for path in paths]
            disk[key] = {
                "count": len(files),
                "bytes": sum(size for _, size in files),
                "newest": files[:LISTED_FILES],
            }
        return disk
