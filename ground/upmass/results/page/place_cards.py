"""A history's places on its page: a dot on the map, and a card with values, charts and pictures."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from upmass.core.text import clipped
from upmass.results import formatting
from upmass.results.cells import Value
from upmass.results.history import History, HistoryPlace, HistoryRun
from upmass.results.page.output_plots import output_plots
from upmass.results.page.pictures import Picture, thumbnails
from upmass.results.page.trends import is_plottable
from upmass.results.page.world_map import MapPlace, world_map

if TYPE_CHECKING:
    from markupsafe import Markup

MAX_VALUES = 6
MAX_SQUARES = 60
MAX_PICTURE_BYTES = 10_000_000
# With more places than this, each card shows only one picture.
_FEW_PLACES = 48
_MAP_LABEL_LENGTH = 28
_CHART_WIDTH, _CHART_HEIGHT, _MARGIN = 150, 34, 4
# For each state of a place, its words in the map's legend and its colour.
_STATES = {
    "fail": ("the latest run failed or is overdue", "#c81e1e"),
    "gaps": ("it passed with gaps", "#d97706"),
    "pass": ("it passed", "#047857"),
    "open": ("no result yet", "#8190a8"),
}


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    run: HistoryRun
    value: Value


@dataclass(frozen=True)
class Reading:
    """One figure at one place: its latest value, the run that gave it, and a chart of its numbers."""

    label: str
    value: Value
    run: HistoryRun
    dots: list[Dot]

    @property
    def release_marks(self) -> list[float]:
        return [new.x for old, new in pairwise(self.dots) if old.run.release != new.run.release]


@dataclass(frozen=True)
class Card:
    place: HistoryPlace
    anchor: str
    readings: list[Reading]
    pictures: list[Picture]
    pictured: HistoryRun | None
    has_room: bool

    @property
    def latest(self) -> HistoryRun | None:
        return next((run for run in reversed(self.place.runs) if state_of(run) != "open"), None)

    @property
    def state(self) -> str:
        return state_of(self.latest) if self.latest else "open"


def places_on_page(history: History) -> dict[str, object]:
    """The values that history.html and place_card.html take from here."""
    cards = _cards(history)
    headline = _headline_figure(cards)
    return {
        "cards": cards,
        "card_of": {run_id: card for card in cards for run_id in card.place.run_ids},
        "map": cards and _map(cards, headline),
        "headline": headline,
        "period": _chart_period(history),
        "counts": Counter(state_of(run) for run in history.runs if run.is_booked),
        "state_of": state_of,
        "max_values": MAX_VALUES,
        "max_squares": MAX_SQUARES,
    }


def state_of(run: HistoryRun) -> str:
    return "fail" if run.is_failure else "open" if run.verdict != "pass" else "gaps" if run.gaps else "pass"


def _chart_period(history: History) -> tuple[int, int] | None:
    """Return the first and last time of the axis that all the cards' charts share."""
    times = [run.start for run in history.runs if run.target and run.figures]
    return (min(times), max(times)) if times else None


def _cards(history: History) -> list[Card]:
    """Return a card for each place. Those whose latest run failed come first."""
    places, period, room = history.places, _chart_period(history), MAX_PICTURE_BYTES
    cards = []
    for number, place in enumerate(places, 1):
        count = 0 if room <= 0 else 3 if len(places) <= _FEW_PLACES else 1
        pictured, pictures = _latest_pictures(history, place, count)
        room -= sum(len(picture.source) for picture in pictures)
        readings = _readings(place, period) if period else []
        cards.append(Card(place, f"place-{number}", readings, pictures, pictured, has_room=count > 0))
    return sorted(cards, key=lambda card: card.state != "fail")


def _best_first(runs: list[HistoryRun]) -> list[HistoryRun]:
    """Sort the runs latest first, but those that passed before the rest, whose values may be wrong."""
    return sorted(runs, key=lambda run: (run.verdict != "pass", -run.start))


def _latest_pictures(
    history: History, place: HistoryPlace, count: int
) -> tuple[HistoryRun | None, list[Picture]]:
    for run in _best_first(place.runs):
        if report := history.reports.get(run.run_id):
            drawn, _ = output_plots(report, count)
            others = thumbnails([file for file in report.files if file.name not in drawn], count - len(drawn))
            if drawn or others:
                return run, [*drawn.values(), *others]
    return None, []


def _readings(place: HistoryPlace, period: tuple[int, int]) -> list[Reading]:
    series: dict[tuple[str, str], dict[str, Value]] = defaultdict(dict)
    for run in place.runs:
        for label, value in run.values.items():
            series[run.job, label][run.run_id] = value
    several_jobs = len({job for job, _ in series}) > 1
    readings = []
    for (job, label), values in series.items():
        runs = [run for run in place.runs if run.run_id in values]
        latest = _best_first(runs)[0]
        numbers = [(run, value) for run in runs if is_plottable(value := values[run.run_id])]
        name = f"{job}: {label}" if several_jobs else label
        readings.append(Reading(name, values[latest.run_id], latest, _dots(numbers, period)))
    return readings


def _dots(numbers: list[tuple[HistoryRun, float]], period: tuple[int, int]) -> list[Dot]:
    def scaled(value: float, low: float, high: float, size: int) -> float:
        share = (value - low) / (high - low) if high > low else 0.5
        return round(_MARGIN + share * (size - 2 * _MARGIN), 1)

    heights = [-value for _, value in numbers]  # SVG counts downwards
    top, bottom = min(heights, default=0), max(heights, default=0)
    return [
        Dot(scaled(run.start, *period, _CHART_WIDTH), scaled(-value, top, bottom, _CHART_HEIGHT), run, value)
        for run, value in numbers
    ]


def _headline_figure(cards: list[Card]) -> str | None:
    """Return the label of the figure that the map shows, which is the first numeric one recorded."""
    return next((each.label for card in cards for each in card.readings if is_plottable(each.value)), None)


def _map(cards: list[Card], headline: str | None) -> "Markup":
    def dot(card: Card) -> MapPlace:
        values = {
            each.label: formatting.cell(each.value) for each in card.readings if not each.run.is_failure
        }
        value = f": {values[headline]}" if headline in values else ""
        name = clipped(card.place.name or card.place.label, max(8, _MAP_LABEL_LENGTH - len(value)))
        return MapPlace(
            name + value,
            *card.place.target,
            colour=_STATES[card.state][1],
            detail=", ".join(f"{label} {text}" for label, text in list(values.items())[:MAX_VALUES]),
            anchor=card.anchor,
        )

    return world_map([dot(card) for card in cards], legend=dict(_STATES.values()))
