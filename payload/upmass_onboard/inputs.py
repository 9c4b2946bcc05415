"""The capture that the bus copied from a sensor's payload. Flies only with jobs that have one."""

import contextlib
import os
import re
import shutil
from typing import TYPE_CHECKING

from upmass_onboard.outbox import describe

if TYPE_CHECKING:
    from upmass_onboard.runner import Runner

# Older captures are kept, newest first, while they fit in this with the present one.
QUOTA_BYTES = 1000000000
SAMPLE_BYTES = 16384


class Input:
    def __init__(self, runner: "Runner") -> None:
        self.runner = runner
        self.folder = runner.root + "/persist/upmass/inputs/"
        self.run_id = runner.options.get("input", runner.run_id)
        self.path = self.folder + self.run_id + ".bin"
        # Spire's documents show that /inbox exists, but it is emptied after the window. The ground looks
        # for its name in this file, to tell that a release takes its capture from there.
        os.makedirs(self.folder, exist_ok=True)
        for name in (self.run_id + ".log", self.run_id + ".bin"):
            self.keep(runner.root + "/inbox/" + name, self.folder + name)
        self.size = os.path.getsize(self.path) if os.path.isfile(self.path) else 0
        self.facts = runner.result["input"] = {"run_id": self.run_id, "bytes": self.size}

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
            self.runner.note(f"{copied} could not be kept for later runs: {error}")

    def check(self) -> bool:
        """Whether there is a capture to work on; if not, the result says why."""
        said = ""
        if os.path.isfile(self.folder + self.run_id + ".log"):
            with open(self.folder + self.run_id + ".log", encoding="utf-8", errors="replace") as file:
                said = file.read().strip()
            self.runner.log.say("the capture's log:\n" + said[-20000:])
        status = re.search(r"exit status (\d+)$", said)
        if status:
            self.facts["exit_code"] = int(status.group(1))
        if self.size and self.facts.get("exit_code") == 0:
            self.prune()
            return True
        state = "is incomplete" if self.size else "is empty" if os.path.isfile(self.path) else "is missing"
        if "input" in self.runner.options and not said:
            why, hint = "It is no longer kept.", "Deploy without --input-from, for a new capture."
        elif said:
            why, hint = "Its log ends:\n" + said[-500:], "Fix the command or duration under [capture]."
        else:
            why, hint = "Its window left no log.", "The capture window was skipped or cut. Deploy again."
        self.runner.blame(f"The capture {self.path} {state}. {why}", hint)
        return False

    def prune(self) -> None:
        os.utime(self.path)
        total = 0
        # A link to a capture that could not be kept leads nowhere after its window.
        paths = filter(os.path.exists, (self.folder + name for name in os.listdir(self.folder)))
        for path in sorted(paths, key=os.path.getmtime)[::-1]:
            if path.endswith(".bin"):
                total += os.path.getsize(path)
                if total > QUOTA_BYTES and path != self.path:
                    os.remove(path)
                    if os.path.exists(path[:-3] + "log"):
                        os.remove(path[:-3] + "log")

    def send_evidence(self) -> None:
        """Enough to reproduce a failure on the ground, where the whole capture would take days."""
        if self.size and os.path.isfile(self.path):
            with open(self.path, "rb") as file:
                with open(self.runner.outbox.folder + "input-sample.bin", "wb") as sample:
                    sample.write(file.read(SAMPLE_BYTES))
            self.runner.outbox.room += SAMPLE_BYTES
            self.runner.outbox.sweep()
            self.runner.save()
            self.facts["sha256"] = describe(self.path)["sha256"]
