"""A job's outputs: their names, which of them the job declared, and which losses fail its run."""

import glob
import os
import re
from collections import defaultdict
from typing import Any, Dict, List, Set, Tuple

from upmass_onboard.process import native

NAME_BYTES = 150
# A name keeps letters of any script, digits, `.`, `-` and `_`. Blanks and invisible marks are replaced too.
_UNSAFE = (
    r"[^\w.\xa1-\U0010ffff-]"
    r"|[\s\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufffd-\uffff]"
)


def plain_name(name: str) -> str:
    """Return an output's name as it follows the run id. Each stretch of unsafe characters becomes one `_`."""
    plain = re.sub("_* [ _]*", "_", re.sub(_UNSAFE, " ", name))
    return plain.encode()[-NAME_BYTES:].decode(errors="ignore")


def files_in(path: str) -> List[str]:
    inside = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return sorted(filter(os.path.isfile, inside or [path]))


def written(path: str) -> Tuple[int, int]:
    """A key that sorts files by when they were written. Within one clock tick, the inode decides."""
    found = os.stat(path)
    return found.st_mtime_ns, found.st_ino


class Output:
    """One file, or one folder that comes down as an archive."""

    def __init__(self, name: str, path: str, files: List[str]) -> None:
        self.name = name
        self.path = path  # where it is now
        self.files = files
        self.size = sum(map(os.path.getsize, files))
        self.written = max(map(written, files))
        self.patterns: Set[str] = set()  # those that match it, or a folder that it is in
        self.is_named = False  # a pattern matches the file itself
        self.is_new = True  # false for a file that came with the job, if no step wrote it
        self.is_movable = False  # true if the job does not need it to stay where it is
        self.original = ""  # for a link to a file in /persist, the path of that file
        self.sent_as = ""
        self.is_renamed = False
        self.listing: Dict[str, Any] = {}  # its entry in the result, while it is in the outbox
        self.hashed: object = None  # the version of the file that `listing` describes
        self.loss: Dict[str, Any] = {}


class Declared:
    """The job file's `outputs` and `optional_outputs`."""

    def __init__(self, plan: Dict[str, Any], run_id: str) -> None:
        self.run_id = run_id
        self.optional = plan.get("optional_outputs", [])
        self.patterns = plan.get("outputs", []) + self.optional

    def matches(self, folder: str) -> List[Tuple[str, str]]:
        """Each pattern with each path that it matches, a folder before its files."""
        return [
            (pattern, os.path.normpath(path))
            for pattern in self.patterns
            # Also try the pattern as a literal name, such as `frame[1].raw`, and prefixed by the run id.
            for form in sorted({pattern, glob.escape(pattern), self.run_id + "_" + pattern})
            for path in sorted(glob.glob(glob.escape(folder) + native(form), recursive=True))
        ]

    def mark(self, outputs: List[Output], matches: List[Tuple[str, str]]) -> None:
        patterns = defaultdict(set)
        for pattern, path in matches:
            for file in files_in(path):
                patterns[file].add(pattern)
        named = {path for _, path in matches}
        for output in outputs:
            output.patterns.update(*(patterns[file] for file in output.files))
            output.is_named = output.path in named

    def priority(self, output: Output) -> int:
        return min(map(self.patterns.index, output.patterns), default=len(self.patterns))

    def losses(self, outputs: List[Output], statuses: Set[str]) -> List[Dict[str, Any]]:
        """List the outputs that will never come down. `statuses` are the steps', or empty during the run."""
        # A step that failed or was skipped may be the one that would have written an output.
        all_ran = statuses == {"pass"}
        unmet = set(self.patterns).difference(
            self.optional, *(output.patterns for output in outputs if output.is_new and not output.loss)
        )
        losses = []
        lost = [output for output in outputs if output.loss]
        for output in lost:
            is_empty = not output.size
            expected = output.patterns.isdisjoint(self.optional) and (output.is_named or not is_empty)
            needed = expected or bool(output.patterns & unmet)
            fails = needed and (all_ran or not is_empty)
            losses.append(dict(output.loss, name=output.name, optional=not needed, fails=fails))
        if statuses and statuses <= {"pass", "skipped"}:
            for pattern in sorted(unmet.difference(*(output.patterns for output in lost))):
                why = "unchanged" if any(pattern in output.patterns for output in outputs) else "missing"
                losses.append({"name": pattern, "why": why, "fails": all_ran})
        return losses
