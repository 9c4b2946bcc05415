"""Finds the satellites that a user named among those that the token may task."""

from collections.abc import Sequence

from upmass.core.errors import InputError
from upmass.tasking import Satellite, TaskingClient


def satellite_names(typed: str | Sequence[str]) -> list[str]:
    text = typed if isinstance(typed, str) else ",".join(typed)
    return sorted(set(text.upper().replace(",", " ").split()))


def find_satellites(
    client: TaskingClient, typed: str | Sequence[str], window_types: Sequence[str] = ()
) -> list[Satellite]:
    """`typed` is an id in any letter case, a list of ids, or `all` that offer these window types."""
    known = {satellite.id.upper(): satellite for satellite in client.satellites()}
    # A satellite that lists no window types is accepted: the service will refuse it if it must.
    able = [s for s in known.values() if not s.supported_windows or {*window_types} <= {*s.supported_windows}]
    ids = ", ".join(satellite.id for satellite in able)
    types = " and ".join(window_types)
    hint = (
        f"It can task: {ids}." if able else f"It can task no satellite{types and ' for '}{types}: ask Spire."
    )
    wanted = satellite_names(typed)
    if wanted == ["ALL"] and able:
        return able
    if not wanted or not known.keys() >= {*wanted}:
        # The error does not quote the input, which may be a token that was pasted in the wrong place.
        raise InputError("The token cannot task that satellite.", hint)
    for name in wanted:
        if known[name] not in able:
            raise InputError(f"{known[name].id} does not offer this token {types}.", hint)
    return [satellite for name, satellite in known.items() if name in wanted]


def find_satellite(client: TaskingClient, typed: str, window_types: Sequence[str] = ()) -> Satellite:
    found = find_satellites(client, typed, window_types)
    if len(found) > 1:
        raise InputError(
            "This command takes one satellite.", f"Name one of {', '.join(s.id for s in found)}."
        )
    return found[0]
