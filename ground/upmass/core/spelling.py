"""Finds the word that a user most likely meant to type."""

import difflib
from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice most like `word`, whatever the case, if their similarity (0 to 1) reaches `cutoff`."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    found = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """`Did you mean X?`, or empty text if no choice is close."""
    meant = nearest(word, choices, cutoff)
    return f"Did you mean {meant}?" if meant else ""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the nearest choice, if one is close, and then lists them all."""
    names = sorted(choices)
    return f"{did_you_mean(word, names)} It has: {', '.join(names) or 'none'}.".strip()
