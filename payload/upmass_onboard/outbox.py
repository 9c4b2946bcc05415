"""Make what a job leaves fit for the downlink: flat, plainly named, under the run id and the cap."""

import contextlib
import errno
import glob
import hashlib
import os
import re
import shutil
from typing import Any, Callable, Dict, List, Set

from upmass_onboard.disk import Disk

# A folder with more files than this comes down as one archive.
FLAT_FILES = 32


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]+", "_", name)[-150:]


def describe(path: str) -> Dict[str, Any]:
    sha256 = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            sha256.update(block)
        return {"name": os.path.basename(path), "bytes": file.tell(), "sha256": sha256.hexdigest()}


class Outbox:
    def __init__(self, folder: str, run_id: str, cap: int, disk: Disk, note: Callable[[str], None]) -> None:
        self.folder = folder + "/"
        self.run_id = run_id
        self.room = cap
        self.disk = disk
        self.note = note
        self.settled = set(os.listdir(folder))
        self.collected: Set[str] = set()
        self.files: List[Dict[str, Any]] = []
        self.full = ""

    def sweep(self) -> None:
        """Take what a step put in the outbox itself, and forget what it took out."""
        os.makedirs(self.folder, exist_ok=True)
        present = set(os.listdir(self.folder))
        for file in [file for file in self.files if file["name"] not in present]:
            self.files.remove(file)
            self.settled.remove(file["name"])
            self.note("A later step removed " + file["name"])
        # Links first, before what they lead to is renamed.
        for name in sorted(
            present - self.settled, key=lambda name: (not os.path.islink(self.folder + name), name)
        ):
            path = self.folder + name
            self.take(path, name.replace(self.run_id, "").lstrip("._-") or name)
            if name not in self.settled:
                # Never rmtree on anything else: it would open a FIFO, and wait for ever.
                is_folder = os.path.isdir(path) and not os.path.islink(path)
                with contextlib.suppress(OSError):
                    shutil.rmtree(path) if is_folder else os.remove(path)
                if os.path.lexists(path):
                    self.settled.add(name)

    def collect(self, job: str, pattern: str, expected: bool) -> None:
        """Take what the job file lists under `outputs`, each file once."""
        paths = sorted(glob.glob(os.path.join(glob.escape(job), pattern), recursive=True))
        if expected and not any(
            os.path.isfile(path) or any(top[2] for top in os.walk(path)) for path in paths
        ):
            self.note("No file matches the output " + pattern)
        for path in map(os.path.normpath, paths):
            if path not in self.collected:
                self.take(path, os.path.relpath(path, job).lstrip("./"))

    def take(self, path: str, name: str) -> None:
        inside = [os.path.join(top, each) for top, _, names in os.walk(path) for each in sorted(names)]
        inside = [each for each in inside if each not in self.collected and os.path.isfile(each)]
        if 0 < len(inside) <= FLAT_FILES:
            for each in inside:
                self.take(each, name + "/" + os.path.relpath(each, path))
        elif inside or os.path.isfile(path):
            if not path.startswith(self.folder):
                self.collected.update([path, *inside])
            try:
                self.send(path, name, sum(map(os.path.getsize, inside or [path])), bool(inside))
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    self.full = f"{name} was not sent: {error}"
                self.note(f"{name} was not sent: {error}")

    def send(self, path: str, name: str, size: int, archive: bool) -> None:
        stem, extension = os.path.splitext(self.run_id + "_" + plain_name(name))
        while stem + extension + ".tar.gz" * archive in self.settled:
            stem += "_again"
        target = self.folder + stem + extension
        # What a link leads to is the job's to keep, so only the outbox's own files are moved.
        movable = os.path.realpath(path).startswith(
            os.path.realpath(self.folder) + "/"
        ) and not os.path.islink(path)
        if not size:
            self.note("The output " * (path in self.collected) + name + " is empty, and was not sent")
        elif size > self.room:
            # A folder counts before compression: trying a large one could outlast the window.
            if movable or "/upmass/work/" in os.path.realpath(path):
                if size > self.disk.quota:
                    raise OSError(f"its {size} bytes are over the downlink cap, and over held_quota")
                path = self.disk.hold(os.path.realpath(path), stem + extension, size)
            path = os.path.realpath(path)
            self.note(f"{name} ({size} bytes) is over the downlink cap. It stays on board as {path}")
        else:
            try:
                if archive:
                    target = shutil.make_archive(target, "gztar", path)
                else:
                    (os.replace if movable else shutil.copyfile)(path, target)
            except OSError:
                with contextlib.suppress(OSError):
                    os.remove(target + ".tar.gz" * archive)
                raise
            self.room -= os.path.getsize(target)
            self.settled.add(os.path.basename(target))
            self.files.append(describe(target))
