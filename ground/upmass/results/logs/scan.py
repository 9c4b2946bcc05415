"""Scans a log in one pass.

RE2 tries all the patterns at once, in linear time: first on a whole block, then, only if something matched,
on its lines. A line that shows a failure is tried once more, without its innocent phrases.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import compress, count
from pathlib import Path

import re2

from upmass.core.text import clipped
from upmass.results.files import check_size
from upmass.results.logs.blocks import blocks
from upmass.results.logs.conclusive import CONCLUSIVE, TOLERATED, is_tolerated_traceback
from upmass.results.logs.failures import FAILURES
from upmass.results.logs.harmless import HARMLESS, NOT_WARNINGS, WARNINGS
from upmass.results.logs.innocent import without_innocent_phrases
from upmass.results.logs.neighbours import is_excused
from upmass.results.logs.patterns import FailurePattern
from upmass.results.logs.samples import DETAILS, OPENERS, SampleReader
from upmass.results.logs.section import Section
from upmass.results.report import Line

MAX_LOG_BYTES = 1_000_000_000
LINE_CHARACTERS = 600
EVIDENCE_LINES = 6
CONTEXT_LINES = 4
HEAD_LINES = 300
TAIL_LINES = 300

_RULES = [*OPENERS, *DETAILS]
# RE2 reports matches by index in the pattern set. The samples' rules come first, then the failures.
_OPENERS = frozenset(range(len(OPENERS)))
_DETAILS = frozenset(range(len(OPENERS), len(_RULES)))
_FAILURES = dict(enumerate(FAILURES, len(_RULES)))
_CATCH_ALL = next(number for number, failure in _FAILURES.items() if failure.kind == "error")
_HARMLESS, _NOT_WARNING = 0, 2  # their places in the set of harmless lines
_NONZERO_NUMBER = re.compile(rb"[1-9](?<![A-Za-z].)\d*")  # but not a digit of a name, as in onnx2trt
_HASH = re.compile(rb"\b(?!0+\b)[0-9a-f]{8,64}\b")

Matcher = Callable[[bytes], list[int] | None]  # the numbers of the patterns that match


def _any_of(patterns: Sequence[str]) -> str:
    return "(?im)" + "|".join(f"(?:{pattern})" for pattern in patterns)


def _compiled(patterns: list[str]) -> Matcher:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # bytes: far fewer states than UTF-8 needs
    options.max_mem = 32 << 20
    options.never_nl = True
    together = re2.Set.SearchSet(options)
    for pattern in patterns:
        together.Add(pattern)
    together.Compile()
    match: Matcher = together.Match
    return match


@cache
def _matchers() -> tuple[Matcher, Matcher]:
    """Return the matcher for samples and failures, and the matcher for harmless lines."""
    rules = ["(?m)" + pattern.pattern for pattern, _ in _RULES]
    failures = [_any_of(failure.patterns) for failure in FAILURES]
    return _compiled(rules + failures), _compiled(list(map(_any_of, (HARMLESS, WARNINGS, NOT_WARNINGS))))


@cache
def _conclusive_matcher() -> Matcher:
    return _compiled([_any_of(CONCLUSIVE), _any_of(TOLERATED)])


def _is_conclusive(number: int, lines: list[bytes], index: int) -> bool:
    found = _conclusive_matcher()(without_innocent_phrases(lines[index]))
    return found == [0] and not is_tolerated_traceback(_FAILURES[number], lines, index)


def _worth_reading(lines: Iterable[bytes]) -> list[bytes]:
    """Return the distinct lines that are neither harmless nor warnings."""
    match = _matchers()[1]
    return [
        line
        for line in set(lines)
        if not (found := match(line)) or (_NOT_WARNING in found and _HARMLESS not in found)
    ]


def _failures_in(line: bytes) -> set[int]:
    return _FAILURES.keys() & (_matchers()[0](without_innocent_phrases(line)) or ())


def _is_all_innocent(block: bytes, suspected: set[int]) -> bool:
    """Whether every match of the `suspected` failures in this block is harmless.

    Lines that differ only in numbers or hashes are judged once.
    This keeps a log quick to read that says "0 errors" or "error: 0.01" on every line.
    """
    match = _matchers()[0]
    lines = set(_NONZERO_NUMBER.sub(b"1", _HASH.sub(b"1", block)).split(b"\n"))
    if not suspected.issubset(match(b"\n".join(lines)) or ()):
        return False
    return not any(match(line) and _failures_in(line) for line in _worth_reading(lines))


class Scan:
    """Scans a log on construction, and fills in `sections`, which are in order and start at byte 0.

    Attributes:
        reader: What the CUDA samples printed.
        tail: The log's last lines.
    """

    def __init__(self, path: Path, sections: Sequence[Section]) -> None:
        check_size(path, MAX_LOG_BYTES, "log")
        self.reader = SampleReader()
        self._kept: dict[int, str] = {}
        self._number = 1  # of the line that the next block starts in
        recent: deque[tuple[int, bytes]] = deque(maxlen=2)
        ends = [*(section.start for section in sections[1:]), path.stat().st_size]
        with path.open("rb") as file:
            for section, end in zip(sections, ends, strict=True):
                self._section = section
                self._wanted_failures = set(_FAILURES) if section.searched else set()
                if section.conclusive_only:
                    self._wanted_failures.discard(_CATCH_ALL)
                first = self._number
                for block in blocks(file, end - section.start):
                    self._read(block)
                    recent.append((self._number, block))
                    self._number += block.count(b"\n")
                self.reader.close()
                section.failed_sample, self.reader.last_failed = self.reader.last_failed, None
                self.tail = _last_lines(recent)
                section.last_lines = [line for line in self.tail if line.number >= first]
                self._kept.update(
                    (line.number, line.text) for line in section.last_lines[-CONTEXT_LINES * 2 :]
                )
        self._kept.update((line.number, line.text) for line in self.tail)

    def excerpt(self) -> list[Line]:
        return [Line(number=number, text=text) for number, text in sorted(self._kept.items())]

    def _read(self, block: bytes) -> None:
        if self._number <= HEAD_LINES and block:
            self._keep(block.removesuffix(b"\n").split(b"\n", HEAD_LINES), 0, HEAD_LINES + 1 - self._number)
        match = _matchers()[0]
        hits = set(match(block) or ())
        in_sample = self.reader.run or hits & _OPENERS
        wanted = hits & (self._wanted_failures | _OPENERS | (_DETAILS if in_sample else frozenset()))
        if not wanted or (wanted <= self._wanted_failures and _is_all_innocent(block, wanted)):
            return
        lines = block.removesuffix(b"\n").split(b"\n")
        meanings = {
            line: _classify(line, found)
            for line in _worth_reading(lines)
            if (found := match(line)) and not wanted.isdisjoint(found)
        }
        reader, by_line = self.reader, list(map(meanings.get, lines))
        for index, (rule, groups, failure) in zip(
            compress(count(), by_line), filter(None, by_line), strict=True
        ):
            if rule is not None and (reader.run or rule in _OPENERS):
                _RULES[rule][1](reader, *groups)
            if not failure or failure not in self._wanted_failures or is_excused(lines, index):
                continue
            if not self._section.conclusive_only or _is_conclusive(failure, lines, index):
                self._record(failure, lines, index)

    def _record(self, number: int, lines: list[bytes], index: int) -> None:
        failure = _FAILURES[number]
        self.reader.saw_error()
        evidence = self._section.evidence.setdefault(failure, [])
        shown = _traceback(lines, index) if failure.kind == "python" else [index]
        for at in shown:
            if not evidence or evidence[-1].number < self._number + at:
                line = Line(number=self._number + at, text=_around(failure, lines[at]))
                evidence.append(line)
                self._kept[line.number] = line.text
        self._keep(lines, index - CONTEXT_LINES, index + CONTEXT_LINES + 1)
        self._keep(lines, shown[-1] - CONTEXT_LINES * 5, shown[-1] + 1)
        if len(evidence) >= EVIDENCE_LINES:
            self._wanted_failures.remove(number)
        if not failure.symptom:  # with a specific failure found, generic errors are not reported
            self._wanted_failures.discard(_CATCH_ALL)

    def _keep(self, lines: list[bytes], start: int, end: int) -> None:
        for index in range(max(start, 0), min(end, len(lines))):
            self._kept.setdefault(self._number + index, _text(lines[index]))


def failure_in(text: str) -> FailurePattern | None:
    """Return the known failure that a message from outside the log shows, if any."""
    return _FAILURES.get(min(_failures_in(text.encode()) - {_CATCH_ALL}, default=-1))


def _classify(line: bytes, found: list[int]) -> tuple[int | None, tuple[str, ...], int | None] | None:
    """Return the sample rule that matches this line, the rule's groups, and the failure that it shows."""
    failure = min(_failures_in(line), default=None) if max(found) in _FAILURES else None
    rule = min(found)
    # `re` can be slow on a long line, and no sample prints one.
    readable = rule < len(_RULES) and len(line) <= LINE_CHARACTERS
    if readable and (parsed := _RULES[rule][0].search(line.decode())):
        return rule, parsed.groups(), failure
    return (None, (), failure) if failure else None


def _traceback(lines: list[bytes], index: int) -> list[int]:
    """Return the lines to quote of a traceback: the last frame in the job's code, and the exception."""
    if b"Traceback" not in lines[index]:
        located = [at for at in range(max(index - 4, 0), index) if b'File "' in lines[at]]
        return [*located[-1:], index]
    depth = _indent(lines[index])
    end = next((at for at in range(index + 1, len(lines)) if _indent(lines[at]) <= depth), len(lines) - 1)
    frames = [at for at in range(index, end) if lines[at].lstrip().startswith(b'File "')]
    own = [at for at in frames if b"/upmass_onboard/" not in lines[at] and b"/lib/python" not in lines[at]]
    frame = (own or frames or [index])[-1]
    return sorted({frame, min(frame + 1, end), end})


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _around(failure: FailurePattern, line: bytes) -> str:
    """Shorten a long line so that it starts just before the text that matched."""
    found = len(line) > LINE_CHARACTERS and re2.search(_any_of(failure.patterns).encode(), line)
    start = max(found.start() - 80, 0) if found else 0
    return ("…" if start else "") + _text(line[start:])


def _text(line: bytes) -> str:
    return clipped(line[: LINE_CHARACTERS * 4 + 4].decode(errors="ignore").rstrip(), LINE_CHARACTERS)


def _last_lines(recent: Sequence[tuple[int, bytes]]) -> list[Line]:
    found: dict[int, bytes] = {}
    for first, block in recent:
        lines = block.removesuffix(b"\n").split(b"\n") if block else []
        skipped = max(len(lines) - TAIL_LINES, 0)
        found.update(enumerate(lines[skipped:], first + skipped))
    return [Line(number=number, text=_text(found[number])) for number in sorted(found)[-TAIL_LINES:]]
