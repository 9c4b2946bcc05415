"""The run's plain-text log. It is written to disk at once, and the middle of a huge output is left out."""

import os
import re
from typing import Dict, Tuple

# Of each step's output, this much of the head is kept, and as much of the tail.
KEPT_BYTES = 500000
# Excerpts from the middle, between the head and the tail, are limited to about this size.
EXCERPT_BYTES = 200000
CONTEXT_LINES = 8
# A longer line is taken in pieces, which keeps each excerpt small.
LINE_BYTES = 300
# Every failure that the ground can recognise has one of these words. The last few also mark healthy lines.
# A shorter word would turn up in random text too often.
WORDS = (
    b"error fail cuda cufft status invalid illegal fault abort kill signal memory alloc assert traceback"
    b" except sanitizer race hazard leak uninit unsupp undefined expect timed terminate launch address space"
    b" device corrupt substit unbound parsing [trt] nvrm *** ===== cannot found errno returned fatal disk"
    b" test result warn success pass"
).split()
# This maps the digits 2 to 9 to 1, so that lines that differ only in nonzero digits count as repeats.
_FOLD = bytes.maketrans(b"23456789", b"1" * 8)


def line_end(data: bytearray, at: int) -> int:
    """Where to cut at or soon after `at`. Half a line can read as a failure, as `CUDA error: no e` does."""
    found = re.search(rb"[\r\n]", data[at : at + LINE_BYTES])
    return at + found.end() if found else at


class Excerpts:
    """Samples the lines that may show a failure, with their neighbours, for the ground to judge.

    Each combination of `WORDS` has its own quota, so that a flood of one message cannot crowd out another.
    """

    def __init__(self) -> None:
        self.text = b""
        # For each combination of words, the lines that were kept, each with its form.
        self.kept: Dict[Tuple[bytes, ...], Dict[bytes, bytes]] = {}

    def add(self, data: bytes) -> None:
        lowered = data.lower()
        present = [word for word in WORDS if word in lowered]
        lines = re.findall(rb"[^\r\n]{0,%d}\r?\n?" % LINE_BYTES, data) if present else []
        seen = set()
        end = 0
        for index, line in enumerate(lines):
            line = line.lower().translate(_FOLD, b"0")
            if line not in seen:
                seen.add(line)
                if self.is_new(line, tuple([word for word in present if word in line])):
                    start = max(end, index - CONTEXT_LINES)
                    if start > end or not end:
                        self.text += b"\n[upmass] ...\n"
                    end = index + CONTEXT_LINES
                    self.text += b"".join(lines[start:end])

    def is_new(self, line: bytes, words: Tuple[bytes, ...]) -> bool:
        kept = self.kept.get(words, {})
        # Keep 12 lines per combination and 3 per form. Once a third is full, take only new combinations.
        if not words or line in kept or len(kept) > 11 or len(self.text) * (3 if kept else 1) > EXCERPT_BYTES:
            return False
        # A line's form is its punctuation alone, which all lines from one print statement share.
        form = re.sub(rb"[a-z_][\w.]*|[\s.-]|(?<=1)[.1]+", b"", line)
        if list(kept.values()).count(form) > 2:
            return False
        self.kept.setdefault(words, kept)[line] = form
        return True


class Log:
    def __init__(self, path: str) -> None:
        self.file = open(path, "w+b", 0)  # noqa: SIM115
        self.ends_line = True
        self.begin()

    def begin(self) -> int:
        """Start a new section with its own size limit, so that one step's flood cannot hide the next step."""
        self.start = self.file.seek(0, os.SEEK_END)
        self.total = self.synced = self.head = 0
        self.tail = bytearray()
        self.excerpts = Excerpts()
        return self.start

    def write(self, data: bytes) -> None:
        # Nothing is cut from an output of up to twice KEPT_BYTES, so that much goes straight to disk.
        self.file.write(data[: max(0, 2 * KEPT_BYTES - self.total)])
        self.total += len(data)
        self.tail += data
        self.ends_line = self.tail[-1:] == b"\n"
        if len(self.tail) > 2 * KEPT_BYTES:
            self.trim()

    def trim(self) -> None:
        """Drop from `tail` the head, which is on disk, and the middle."""
        if not self.head:
            self.head = line_end(self.tail, KEPT_BYTES)
            del self.tail[: self.head]
        excess = len(self.tail) - KEPT_BYTES - LINE_BYTES
        if excess > 0:
            cut = line_end(self.tail, excess)
            self.excerpts.add(bytes(self.tail[:cut]))
            del self.tail[:cut]

    def say(self, text: str) -> None:
        self.write((("" if self.ends_line else "\n") + "[upmass] " + text + "\n").encode(errors="replace"))

    def sync(self) -> None:
        if not os.path.exists(self.file.name):  # a step deleted the log
            os.makedirs(os.path.dirname(self.file.name), exist_ok=True)
            self.file.seek(0)
            so_far = self.file.read()
            self.file = open(self.file.name, "w+b", 0)  # noqa: SIM115
            self.file.write(so_far)
        if self.synced < self.total:
            self.synced = self.total
            if self.head:
                self.trim()
                self.file.seek(self.start + self.head)
                gap = b"\n[upmass] %d bytes left out, but for any excerpts above\n"
                gap %= self.total - self.head - len(self.tail)
                self.file.write(self.excerpts.text + gap + self.tail)
                self.file.truncate()
            os.fsync(self.file.fileno())
