"""Names places for people. A place is its name and its position together."""

from collections import Counter
from collections.abc import Iterable

from upmass.core.text import clipped, one_line

Position = tuple[float, float]
PlaceKey = tuple[str | None, Position]

_LONGEST_NAME = 40


def position_text(target: Position) -> str:
    """A latitude and a longitude, as --over takes them."""
    return ",".join(str(degrees).removesuffix(".0") for degrees in target)


def place_labels(places: Iterable[PlaceKey]) -> dict[PlaceKey, str]:
    """A short label for each place: its name, with its position if it has no name or shares one."""
    names = {place: clipped(one_line(place[0] or ""), _LONGEST_NAME) for place in places}
    uses = Counter(names.values())

    def label(name: str, position: str) -> str:
        return position if not name else name if uses[name] == 1 else f"{name} ({position})"

    return {place: label(name, position_text(place[1])) for place, name in names.items()}
