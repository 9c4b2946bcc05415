"""Finds which columns of a list hold the name, the position, the priority and the job's parameters."""

import re
from collections.abc import Iterable, Iterator, Mapping

from upmass.campaigns.place_files import PlaceTable
from upmass.core.errors import JobError, Problem
from upmass.core.spelling import did_you_mean, nearest
from upmass.core.text import clipped, printable
from upmass.job import KeyLocator

_KINDS = "place|site|port|harbou?r|airport|station|volcano|city|town|location|target|title|label"
_OF_ANOTHER_THING = "region|subregion|country|state|county|province|alt|alternate|alternative|file|user|owner"
_UNITS = "( (decimal|deg|degrees|dd|wgs 84))*"
# For each role that a column can have, the patterns of its header, the most reliable first. The first pattern
# that matches any header is used.
_PATTERNS = {
    "name": ["name", rf"(?!.*\b({_OF_ANOTHER_THING})\b).*(\b|{_KINDS})name\b.*", _KINDS],
    "lat": [r"lat(itude)?", rf"lat(itude)?( \d)?{_UNITS}( n| north)?", r".*\blat(itude)?( \d)?", "y"],
    "lon": [
        r"l(on|ng|ong|ongitude)",
        rf"l(on|ng|ong|ongitude)( \d)?{_UNITS}( e| east)?",
        r".*\bl(on|ng|ong|ongitude)( \d)?",
        "x",
    ],
    "priority": ["priority"],
}
_MEANINGS = {"name": "names", "lat": "latitudes", "lon": "longitudes", "priority": "priorities"}
_SYNONYMS = {"latitude": "lat", "longitude": "lon", "long": "lon"}
_MISSPELLING_CUTOFF = 0.8


def header_score(cells: list[str], named: Iterable[str]) -> int:
    """Score a row as a header: how many roles it has a column for, plus how many `named` headers it has."""
    words = set(map(_words, cells))
    return sum(bool(_guesses(role, cells)) for role in _PATTERNS) + len(
        words & set(map(_words, filter(None, named)))
    )


class PlaceColumns:
    """The index of each column that is used."""

    def __init__(
        self,
        file: str,
        table: PlaceTable,
        named: Mapping[str, str],
        parameters: Iterable[str],
        locator: KeyLocator,
    ) -> None:
        self._file, self._table, self._locator = file, table, locator
        self._problems: list[Problem] = []
        roles, parameters = list(_PATTERNS) if table.separator else ["name", "priority"], list(parameters)
        chosen = dict(self._named(named, [*roles, *parameters]))
        for role in roles:
            if role not in chosen:
                chosen[role] = self._single_match(role, _guesses(role, table.headers))
        for name in parameters:
            if name not in chosen:
                chosen[name] = self._single_match(name, self._with_header(name))
        found = {key: index for key, index in chosen.items() if index is not None}
        if not self._problems:
            self._check_absent([key for key in chosen if key not in found and key not in named], found, roles)
        if self._problems:
            raise JobError(self._problems)
        self.roles = {role: found[role] for role in roles if role in found}
        self.parameters = {name: found[name] for name in parameters if name in found}

    def _named(self, named: Mapping[str, str], keys: list[str]) -> Iterator[tuple[str, int | None]]:
        for written, header in named.items():
            key = written if written in keys else _SYNONYMS.get(written.lower(), written.lower())
            found = self._with_header(header) if header else []
            if key not in keys:
                fix = f"{did_you_mean(written, keys)} With this list and job, it can name: {', '.join(keys)}."
                self._report_in_campaign(
                    written,
                    f"`columns` has {written!r}, which is neither a place's field nor a parameter.",
                    fix,
                )
            elif not found and (header or key in ("lat", "lon")):
                fix = f"{did_you_mean(header, self._shown())} {self._listing()}"
                self._report_in_campaign(written, f"{self._file} has no column {header!r}.", fix)
            elif found[1:]:
                self._report_in_campaign(
                    written, f"{self._file} has several columns {header!r}.", "Rename one."
                )
            yield key, found[0] if found else None

    def _with_header(self, name: str) -> list[int]:
        """The indices of the columns with exactly this header, or else with it in another case or spacing."""
        headers, plain = list(enumerate(self._table.headers)), _words(name).replace(" ", "")
        exact = [at for at, header in headers if header == name]
        return exact or [at for at, header in headers if plain and _words(header).replace(" ", "") == plain]

    def _single_match(self, key: str, found: list[int]) -> int | None:
        if found[1:]:
            shown = [self._shown()[at] for at in found]
            self._report_at_header(
                f"Several columns could hold {_MEANINGS.get(key, key)}: {', '.join(shown[:8])}.",
                f'Name one in {self._locator.file}: columns = {{ {key} = "{shown[0]}" }}.',
            )
        return found[0] if found else None

    def _check_absent(self, keys: list[str], found: Mapping[str, int], roles: list[str]) -> None:
        unused = [header for at, header in enumerate(self._shown()) if at not in found.values() and header]
        for key in keys:
            # The name column may be missing only if the list has no unused column that could hold the names.
            if key in roles and (key in ("lat", "lon") or (key == "name" and unused)):
                self._report_at_header(
                    f"upmass cannot tell which column holds the {_MEANINGS[key]}. {self._listing()}",
                    f'Name it in {self._locator.file}: columns = {{ {key} = "..." }}.'
                    " The list needs a header row.",
                )
            elif near := nearest(key, unused, _MISSPELLING_CUTOFF):
                self._report_at_header(
                    f"The column {near!r} nearly names the{' parameter' * (key not in roles)} {key}.",
                    f'Rename it, or write columns = {{ {key} = "{near}" }} in {self._locator.file}.'
                    f' If it is something else, write {key} = "" there.',
                )

    def _shown(self) -> list[str]:
        return [clipped(" ".join(printable(header).split()), 60) for header in self._table.headers]

    def _listing(self) -> str:
        return f"The columns are {clipped(', '.join(self._shown()), 400)}."

    def _report_at_header(self, message: str, fix: str) -> None:
        self._problems.append(Problem(self._file, self._table.header_line, message, fix))

    def _report_in_campaign(self, key: str, message: str, fix: str) -> None:
        self._problems.append(self._locator.problem(("columns", key), message, fix.strip()))


def _guesses(role: str, headers: list[str]) -> list[int]:
    words = list(map(_words, headers))
    for pattern in _PATTERNS[role]:
        if found := [at for at, header in enumerate(words) if re.fullmatch(pattern, header)]:
            return found
    return []


def _words(header: str) -> str:
    """`decimalLatitude`, `LATITUDE1` and `PORT_NAME` as lower-case words and numbers, with spaces between."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:100])
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).casefold()
