"""Finds the line on which a key of `upmass.toml` is written.

tomllib keeps no positions, so this searches for the shortest prefix of the file that defines the key.
"""

import re
import tomllib
from bisect import bisect_left
from typing import Any, Literal

from upmass.core.errors import Problem

KeyPath = tuple[str | int, ...]

_MAY_START_STATEMENT = re.compile(r"""\s*(\[|[\w"'.\- ]+=)""")


def lookup(data: Any, key: KeyPath) -> Any:
    """Return the value at `key`, or None if there is none. TOML has no null, so None is unambiguous."""
    for part in key:
        try:
            data = None if isinstance(data, str) else data[part]
        except (LookupError, TypeError):
            return None
    return data


class KeyLocator:
    """Makes problems that point at lines of the job file. A one-script job has no such lines."""

    def __init__(self, file: str, text: str = "") -> None:
        self.file = file
        self._lines = text.split("\n")
        self._data = tomllib.loads(text)
        starts = [number for number, line in enumerate(self._lines) if _MAY_START_STATEMENT.match(line)]
        self._cuts = [0, *starts, len(self._lines)]
        self._written_as: list[tuple[KeyPath, KeyPath]] = []
        self._prefixes: dict[int, dict[str, Any] | None] = {}

    def problem(
        self,
        key: KeyPath,
        message: str,
        fix: str,
        severity: Literal["error", "warning"] = "error",
        holding: str | None = None,
    ) -> Problem:
        """Return a problem at the line that `line` finds for `key` and `holding`."""
        return Problem(self.file, self.line(key, holding), message, fix, severity)

    def note_alias(self, meant: KeyPath, written: KeyPath) -> None:
        """Record that the misspelt or misplaced key `written` is being read as `meant`."""
        self._written_as.insert(0, (meant, written))

    def line(self, key: KeyPath, holding: str | None = None) -> int | None:
        """Return the line of `key`, or of the nearest table around it.

        If the value spans several lines, `holding` selects the one that contains that text.
        """
        for meant, written in self._written_as:
            if key[: len(meant)] == meant:
                key = written + key[len(meant) :]
        while key and lookup(self._data, key) is None:
            key = key[:-1]
        if not key:
            return None
        cuts = range(len(self._cuts))
        after = bisect_left(
            cuts, True, key=lambda cut: lookup(self._prefix(self._next_parsable(cut)), key) is not None
        )
        statement = range(self._cuts[after - 1], self._cuts[self._next_parsable(after)])
        value = lookup(self._data, key)
        for text in (holding, value, key[-1]):
            if isinstance(text, str):
                word = re.compile(rf"^[^#]*(?<![\w.]){re.escape(text)}(?![\w.])")
                if found := [number for number in statement if word.search(self._lines[number])]:
                    return found[0] + 1
        return statement.start + 1

    def _next_parsable(self, cut: int) -> int:
        """Return the first cut, from `cut` on, that is not inside a multi-line value."""
        return next(later for later in range(cut, len(self._cuts)) if self._prefix(later) is not None)

    def _prefix(self, cut: int) -> dict[str, Any] | None:
        """Parse the file up to a cut, which is a line that may start a statement. None if that fails."""
        if cut not in self._prefixes:
            try:
                self._prefixes[cut] = tomllib.loads("\n".join(self._lines[: self._cuts[cut]]))
            except tomllib.TOMLDecodeError:
                self._prefixes[cut] = None
        return self._prefixes[cut]
