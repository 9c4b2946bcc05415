"""Upgrades a result from the runner of upmass 0.1.0 or 0.2.0, whose releases may still fly.

Those runners gave some facts only as English sentences. This is the one place that reads them: it turns them
into the fields that today's runner writes.
"""

import re
from typing import Any

_HELD = re.compile(
    r"(?P<name>.*) \((?P<bytes>\d+) bytes\) is over the downlink cap\. It stays on board as (?P<path>.*)",
    re.DOTALL,
)
_LOSSES = {
    "missing": re.compile(r"No file matches the output (?P<name>.*)", re.DOTALL),
    "empty": re.compile(r"The output (?P<name>.*) is empty, .*", re.DOTALL),
    "error": re.compile(r"(?P<name>.*) was not sent: (?P<error>.*)", re.DOTALL),
}
_UNMET_NEED = re.compile(r"needs (.*), which is not there", re.DOTALL)


def upgrade(document: dict[str, Any]) -> None:
    """Upgrade a result's JSON in place. Malformed parts are left as they are, for validation to report."""
    if "runner" in document:  # only later runners write their version
        return
    for step in _list_in(document, "steps"):
        if isinstance(step, dict) and (found := _UNMET_NEED.fullmatch(str(step.get("reason")))):
            step["unmet_need"] = found[1]
    notes = _list_in(document, "notes")
    other_notes = []
    for note in notes:
        if field := _as_field(str(note)):
            key, entry = field
            _list_in(document, key).append(entry)
        else:
            other_notes.append(note)
    notes[:] = other_notes


def _as_field(note: str) -> tuple[str, dict[str, str]] | None:
    """Return the key of the list in which today's runner would record this note, and its entry there."""
    if found := _HELD.fullmatch(note):
        return "held", found.groupdict()
    for why, pattern in _LOSSES.items():
        if found := pattern.fullmatch(note):
            return "losses", {"why": why, **found.groupdict()}
    return None


def _list_in(document: dict[str, Any], key: str) -> list[Any]:
    value = document.setdefault(key, [])
    return value if isinstance(value, list) else []
