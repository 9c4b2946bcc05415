"""Prepare a job's outputs for the downlink: no folders, safe names that start with the run id, a capped size.

This is done again after each step, so the outbox is ready to send even if the power is cut.
"""

import contextlib
import hashlib
import os
import shutil
from typing import Any, Callable, Dict, Iterator, List, Set

from upmass_onboard.disk import BoardDisk, as_text, remove
from upmass_onboard.outputs import NAME_BYTES, Declared, Output, files_in, plain_name, written
from upmass_onboard.process import native

# A folder with more files than this comes down as one archive.
FLAT_FILES = 32


def describe(path: str) -> Dict[str, Any]:
    sha256 = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            sha256.update(block)
        return {"name": as_text(os.path.basename(path)), "bytes": file.tell(), "sha256": sha256.hexdigest()}


def version(path: str) -> object:
    """Return a value that changes when the file is written, but not when its mode or link count does."""
    return written(path), os.path.getsize(path)


class Outbox:
    def __init__(
        self,
        root: str,
        work: str,
        plan: Dict[str, Any],
        result: Dict[str, Any],
        disk: BoardDisk,
        note: Callable[[str], None],
    ) -> None:
        self.work = work
        self.result = result
        self.disk = disk
        self.note = note
        self.run_id: str = result["run_id"]
        self.cap = plan["cap"]
        self.folder = root + "/outbox/"
        self.job = work + "/job/"
        self.declared = Declared(plan, self.run_id)
        self.uploaded = {path: version(path) for path in files_in(self.job)}
        # These entries of the outbox are not outputs: the log, the result, and whatever cannot be removed.
        self.others = set(os.listdir(self.folder))
        self.names: Set[str] = set()
        self.outputs: List[Output] = []

    def sweep(self) -> None:
        """Register the files that a step put in the outbox itself, and forget any that it removed."""
        os.makedirs(self.folder, exist_ok=True)
        for output in [each for each in self.outputs if not each.loss]:
            if not os.path.exists(output.path):
                self.outputs.remove(output)
                self.names.discard(output.sent_as)
                self.note("A later step removed " + as_text(os.path.basename(output.path)))
            elif output.listing:
                output.size = os.path.getsize(output.path)
        present = {self.folder + name for name in set(os.listdir(self.folder)) - self.others}
        new = present - {output.path for output in self.outputs if output.listing}
        self.take(self.folder, sorted(new))
        self.arrange()
        for path in new - {output.path for output in self.outputs if output.listing}:
            remove(path)
            if os.path.lexists(path):
                self.others.add(os.path.basename(path))
        self.report(set())

    def close(self, statuses: Set[str]) -> None:
        """Take the declared outputs from the job's folder, and keep the job's held files to their quota."""
        self.take(self.job, [path for _, path in self.declared.matches(self.job)])
        self.arrange()
        self.report(statuses)
        held = [output.path for output in self.outputs if output.is_movable and not output.listing]
        for loss in self.disk.evict(held) if held else ():
            self.result.setdefault("losses", []).append(loss)

    def take(self, folder: str, paths: List[str]) -> None:
        found = []
        seen: Set[str] = set()
        for path in paths:
            files = [file for file in files_in(path) if file not in seen]
            seen.update(files)
            for each in [path] if len(files) > FLAT_FILES else files:
                name = as_text(each[len(folder) :]) or "job"
                if self.run_id in name:
                    name = name.replace(self.run_id, "").lstrip("._-") or name
                found.append(Output(name, each, files if each == path else [each]))
        self.declared.mark(found, self.declared.matches(folder))
        # If two names become the same when cleaned, the one that was clean already keeps it.
        for output in sorted(found, key=lambda output: plain_name(output.name) != output.name):
            output.sent_as = self.unused_name(output.name, output.path)
            is_cut = len(output.name.encode()) > NAME_BYTES
            output.is_renamed = is_cut or output.sent_as != self.name_for(output.name)
            output.is_new = any(self.uploaded.get(file) != version(file) for file in output.files)
            output.is_movable = folder == self.folder
            real = os.path.realpath(folder) + "/"
            if any(os.path.realpath(file) != real + file[len(folder) :] for file in output.files):
                with self.losing_on_error(output):
                    self.follow_link(output)
        self.outputs += sorted(found, key=lambda output: output.written)

    def name_for(self, name: str) -> str:
        return native(self.run_id + "_" + plain_name(name))

    def unused_name(self, name: str, path: str = "") -> str:
        """Reserve a name in the outbox for the file or the folder that is now at `path`."""
        stem, extension = os.path.splitext(self.name_for(name))
        name, count = stem + extension, 0
        archive = ".tar.gz" * os.path.isdir(path)
        while any(
            each in self.names or (self.folder + each != path and os.path.lexists(self.folder + each))
            for each in (name, name + archive)
        ):
            count += 1
            name = f"{stem}_again{count if count > 1 else ''}{extension}"
        self.names.update([name, name + archive])
        return name

    def follow_link(self, output: Output) -> None:
        """Resolve a linked output without moving its target. Copy a target that may soon be deleted."""
        real = os.path.realpath(output.path)
        output.is_movable = False
        if real.startswith(os.path.realpath(self.disk.persist) + "/") and "/upmass/work/" not in real:
            output.path = output.original = real
        elif output.size <= max(self.cap, self.disk.quota):
            copy = self.work + "/copies/" + output.sent_as
            for file in output.files:
                target = copy + file[len(output.path) :]
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copyfile(file, target)
            output.path, output.is_movable = copy, True

    def arrange(self) -> None:
        """In order of priority, send each output that fits the cap, else hold it on board, else drop it."""
        room, quota = self.cap, self.disk.quota
        self.outputs.sort(key=self.declared.priority)
        for output in [each for each in self.outputs if not each.loss]:
            with self.losing_on_error(output):
                if not output.size:
                    self.lose(output, why="empty")
                # A folder counts at its uncompressed size, since compressing it could outlast the window.
                elif output.size <= room:
                    self.send(output)
                    room -= output.size
                elif output.original:
                    self.discard(output)
                    output.path = output.original
                elif output.size <= quota:
                    if not output.path.startswith(self.disk.held):
                        output.path = self.disk.hold(output.path, output.sent_as)
                    output.is_movable, output.listing = True, {}
                    quota -= output.size
                else:
                    self.lose(output, why="too_large", bytes=output.size)

    def send(self, output: Output) -> None:
        is_folder = os.path.isdir(output.path)
        target = self.folder + output.sent_as + ".tar.gz" * is_folder
        if not output.listing and output.path != target:
            remove(target)  # a link of this name must not be written through
            try:
                if is_folder:
                    shutil.make_archive(self.folder + output.sent_as, "gztar", output.path)
                else:
                    (shutil.move if output.is_movable else shutil.copyfile)(output.path, target)
            except OSError:
                remove(target)
                raise
            self.discard(output)
            output.path, output.sent_as, output.is_movable = target, os.path.basename(target), True
        # Hash the file again if a later step has changed it.
        now = version(output.path)
        if not output.listing or now != output.hashed:
            output.listing, output.hashed = describe(output.path), now
            output.size = output.listing["bytes"]
            if output.is_renamed:
                output.listing["written_as"] = output.name

    def discard(self, output: Output) -> None:
        if output.is_movable:
            self.disk.discard(output.path)
        output.is_movable, output.listing = False, {}

    def lose(self, output: Output, **loss: Any) -> None:
        self.discard(output)
        output.loss = loss

    @contextlib.contextmanager
    def losing_on_error(self, output: Output) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.lose(output, why="error", error=str(error))

    def report(self, statuses: Set[str]) -> None:
        result = self.result
        result["files"] = [output.listing for output in self.outputs if output.listing]
        result["held"] = [
            {"name": output.name, "bytes": output.size, "path": as_text(output.path)}
            for output in self.outputs
            if not (output.listing or output.loss)
        ]
        result["losses"] = self.declared.losses(self.outputs, statuses)
        for key in ("held", "losses"):
            if not result[key]:
                del result[key]
