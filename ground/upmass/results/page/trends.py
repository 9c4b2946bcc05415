"""Plots of each figure of a history over time, with a mark wherever the release changed."""

from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from typing import TypeGuard

from upmass.core.text import clipped, printable
from upmass.core.times import HOUR
from upmass.results.cells import Value
from upmass.results.formatting import short_release
from upmass.results.history import History, HistoryRun
from upmass.results.page.pictures import Picture
from upmass.results.page.plots import COLOURS, new_axes, picture

MAX_TRENDS = 48
# With more places than this, each has only the small charts on its card.
MAX_PLACES = 3
# Past this many changes their labels would cover each other, so only the lines are drawn.
_MAX_LABELS = 12

_Points = list[tuple[HistoryRun, float]]


def is_plottable(value: Value) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e100


def release_changes(runs: list[HistoryRun]) -> set[str]:
    """The runs whose release is not that of the job's run before, on the same satellite and place."""
    series = defaultdict(list)
    for run in runs:
        if run.is_booked:
            series[run.job, run.satellite_id, run.place, run.target].append(run)
    return {
        new.run_id for each in series.values() for old, new in pairwise(each) if old.release != new.release
    }


def trends(history: History) -> tuple[list[Picture], int]:
    """Return a plot for each numeric figure of each job at each place, and how many had no room."""
    places = history.places
    groups = [(f" over {place.label}", place.runs) for place in places if len(places) <= MAX_PLACES]
    groups.append(("", [run for run in history.runs if not run.target]))
    wanted = []
    for where, runs in groups:
        figures: dict[tuple[str, str], _Points] = defaultdict(list)
        for run in runs:
            for label, value in run.values.items():
                if is_plottable(value):
                    figures[run.job, label].append((run, float(value)))
        wanted += [(where, label, points, job, runs) for (job, label), points in figures.items()]
    changed = release_changes(history.runs)
    plots = [
        _plot(
            f"{job}{where}", label, points, [run for run in runs if run.job == job and run.verdict], changed
        )
        for where, label, points, job, runs in wanted[:MAX_TRENDS]
    ]
    return plots, len(wanted) - len(plots)


def _plot(subject: str, figure: str, points: _Points, flown: list[HistoryRun], changed: set[str]) -> Picture:
    from matplotlib import dates

    def day(seconds: float) -> float:
        return float(dates.date2num(datetime.fromtimestamp(seconds, UTC)))  # type: ignore[no-untyped-call]

    axes = new_axes()
    satellites = sorted({run.satellite_id for run, _ in points})
    for at, satellite in enumerate(satellites):
        own = [(day(run.start), value) for run, value in points if run.satellite_id == satellite]
        label = clipped(printable(satellite), 20).replace("$", r"\$")
        axes.plot(
            *zip(*own, strict=True), color=COLOURS[at % len(COLOURS)], marker="o", markersize=4, label=label
        )
    if failed := [(day(run.start), value) for run, value in points if run.verdict != "pass"]:
        axes.plot(*zip(*failed, strict=True), "x", color="#c81e1e", markersize=9, label="did not pass")
    if failed or 1 < len(satellites) <= len(COLOURS):
        axes.legend(frameon=False, fontsize=8, ncols=5, loc="upper left", bbox_to_anchor=(0, -0.2))
    changes = [run for run in flown if run.run_id in changed]
    for run in changes:
        axes.axvline(
            day(run.start), color="#64748b", linestyle="--", linewidth=1, gid=f"release-{run.run_id}"
        )
        if len(changes) <= _MAX_LABELS:
            place = axes.get_xaxis_transform()
            label = printable(short_release(run.release))
            axes.text(day(run.start), 1.02, label, transform=place, fontsize=8, rotation=25, parse_math=False)
    first, last = flown[0].start, flown[-1].start
    margin = max(HOUR, (last - first) / 25)
    axes.set_xlim(day(first - margin), day(last + margin))
    locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]
    axes.set_xlabel("window's start (UTC)")
    axes.set_ylabel(clipped(printable(figure), 40), parse_math=False)
    return picture(f"{subject}: {figure}", axes)
