"""Where a key of `upmass.toml` was written. tomllib keeps no positions, so ask it about prefixes."""

import re
import tomllib
from bisect import bisect_left
from typing import Any, Literal

from upmass.core.errors import Problem

Key = tuple[str | int, ...]

_MAY_START_STATEMENT = re.compile(r"""\s*(\[|[\w"'.\- ]+=)""")


def lookup(data: Any, key: Key) -> Any:
    """The value at `key`, or None (which TOML cannot hold)."""
    for part in key:
        try:
            data = None if isinstance(data, str) else data[part]
        except (LookupError, TypeError):
            return None
    return data


class Origin:
    """Makes problems that point into the job file. A job of one script has no text, and so no lines."""

    def __init__(self, file: str, text: str = "") -> None:
        self.file = file
        self._lines = text.split("\n")
        self._data = tomllib.loads(text)
        starts = [number for number, line in enumerate(self._lines) if _MAY_START_STATEMENT.match(line)]
        self._cuts = [0, *starts, len(self._lines)]
        self._written_as: list[tuple[Key, Key]] = []
        self._prefixes: dict[int, dict[str, Any] | None] = {}

    def problem(
        self,
        key: Key,
        message: str,
        fix: str,
        severity: Literal["error", "warning"] = "error",
        holding: str | None = None,
    ) -> Problem:
        return Problem(self.file, self.line(key, holding), message, fix, severity)

    def taken_for(self, meant: Key, written: Key) -> None:
        """Notes that a misspelt or misplaced key is being read as another."""
        self._written_as.insert(0, (meant, written))

    def line(self, key: Key, holding: str | None = None) -> int | None:
        """The line of `key`, or of the nearest table around it. `holding` picks a line of a long value."""
        for meant, written in self._written_as:
            if key[: len(meant)] == meant:
                key = written + key[len(meant) :]
        while key and lookup(self._data, key) is None:
            key = key[:-1]
        if not key:
            return None
        after = bisect_left(range(len(self._cuts)), True, key=lambda cut: self._defined(key, cut))
        statement = range(self._cuts[after - 1], self._cuts[self._next_whole(after)])
        value = lookup(self._data, key)
        for text in (holding, value, key[-1]):
            if isinstance(text, str):
                word = re.compile(rf"^[^#]*(?<![\w.]){re.escape(text)}(?![\w.])")
                if found := [number for number in statement if word.search(self._lines[number])]:
                    return found[0] + 1
        return statement.start + 1

    def _defined(self, key: Key, cut: int) -> bool:
        return lookup(self._prefix(self._next_whole(cut)), key) is not None

    def _next_whole(self, cut: int) -> int:
        """The first cut from `cut` on that is not inside a multi-line value."""
        return next(later for later in range(cut, len(self._cuts)) if self._prefix(later) is not None)

    def _prefix(self, cut: int) -> dict[str, Any] | None:
        if cut not in self._prefixes:
            try:
                self._prefixes[cut] = tomllib.loads("\n".join(self._lines[: self._cuts[cut]]))
            except tomllib.TOMLDecodeError:
                self._prefixes[cut] = None
        return self._prefixes[cut]
