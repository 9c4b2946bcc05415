"""The capture that the bus copied from a sensor's payload. Flies only with jobs that have one."""

import contextlib
import os
import re
import shutil
from typing import Any, Callable, Dict

from upmass_onboard.disk import BoardDisk, newest_first, remove
from upmass_onboard.outbox import Outbox, describe

# A job's captures are kept up to this total size. The least recently used are deleted first.
QUOTA_BYTES = 1000000000
SAMPLE_BYTES = 16384


def log_of(capture: str) -> str:
    """Return the log that the sensor's payload wrote. Its first line names the job that took the capture."""
    with contextlib.suppress(OSError), open(capture[:-3] + "log", "rb") as file:
        return file.read().decode(errors="replace")
    return ""


class CaptureInput:
    def __init__(
        self,
        root: str,
        options: Dict[str, str],
        result: Dict[str, Any],
        disk: BoardDisk,
        note: Callable[[str], None],
    ) -> None:
        self.result = result
        self.disk = disk
        self.note = note
        self.folder = root + "/persist/upmass/inputs/"
        self.run_id = options.get("input", result["run_id"])
        self.is_earlier = self.run_id != result["run_id"]
        self.path = self.folder + self.run_id + ".bin"
        # Spire's documents show that /inbox exists, but it is emptied after the window, so the capture
        # is moved to where later runs can read it.
        os.makedirs(self.folder, exist_ok=True)
        for name in (self.run_id + ".log", self.run_id + ".bin"):
            self.keep(root + "/inbox/" + name, self.folder + name)
        self.size = os.path.getsize(self.path) if os.path.isfile(self.path) else 0
        self.facts = result["input"] = {"run_id": self.run_id, "bytes": self.size}

    def keep(self, copied: str, kept: str) -> None:
        if not os.path.isfile(copied):
            return
        try:
            # Between disks this copies, and a power cut must not leave half a capture under its own name.
            shutil.move(copied, self.folder + "part.tmp")
            os.replace(self.folder + "part.tmp", kept)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.remove(self.folder + "part.tmp")
            # The steps can still read it where it is.
            os.symlink(copied, kept)
            self.note(f"{copied} could not be kept for later runs: {error}")

    def check(self, say: Callable[[str], None]) -> bool:
        """Whether there is a capture to work on; if not, the result says why."""
        text = re.sub(r"^job [0-9a-f]{12}\n", "", log_of(self.path)).strip()
        if text:
            say("the capture's log:\n" + text[-20000:])
        status = re.search(r"exit status (\d+)$", text)
        if status:
            self.facts["exit_code"] = int(status.group(1))
        if self.size and self.facts.get("exit_code") == 0:
            os.utime(self.path)
            # A run on an earlier capture adds nothing to the disk, so nothing needs deleting.
            if not self.is_earlier:
                self.prune()
            return True
        state = "is incomplete" if self.size else "is empty" if os.path.isfile(self.path) else "is missing"
        if self.is_earlier and not text:
            why, hint = "It is no longer kept.", "Deploy without --input-from, for a new capture."
        elif text:
            why, hint = "Its log ends:\n" + text[-500:], "Fix the command or duration under [capture]."
        else:
            why, hint = "Its window left no log.", "The capture window was skipped or cut. Deploy again."
        message = f"The capture {self.path} {state}. {why}"
        self.result["causes"].append({"message": message, "hint": hint})
        say(message)
        return False

    def prune(self) -> None:
        total = self.size
        for path in newest_first(self.folder):
            is_own = path.endswith(".bin") and log_of(path).startswith(f"job {self.disk.job}\n")
            if is_own and path != self.path:
                size = os.lstat(path).st_size
                total += size
                if total > QUOTA_BYTES:
                    remove(path)
                    remove(path[:-3] + "log")
                    self.result.setdefault("dropped_captures", []).append([os.path.basename(path), size])

    def send_sample(self, outbox: Outbox, save: Callable[[], None]) -> None:
        """Send the capture's first bytes, to help reproduce a failure. All of it would take days."""
        if self.size and os.path.isfile(self.path):
            # The sample is written directly, so that it does not count against the downlink cap.
            path = outbox.folder + outbox.unused_name("input-sample.bin")
            with open(self.path, "rb") as file, open(path, "wb") as sample:
                sample.write(file.read(SAMPLE_BYTES))
            self.result["files"].append(describe(path))
            save()
            self.facts["sha256"] = describe(self.path)["sha256"]
