"""Plots of kernel timing tables: time and bandwidth against size and against block size."""

import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from upmass.core.text import clipped, printable
from upmass.results.cells import Value
from upmass.results.page.pictures import Picture, embedded
from upmass.results.report import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PLOTS = 12
MAX_SERIES = 8
MAX_POINTS = 64

_MEASURES = {"ms": ("Time", "ms"), "gb_s": ("Bandwidth", "GB/s")}
COLOURS = ["#2563eb", "#d97706", "#059669", "#db2777", "#7c3aed", "#0891b2", "#65a30d", "#64748b"]
_MARKERS = "osD^vP<>"

Series = dict[str, dict[float, float]]


@dataclass(frozen=True)
class _Timing:
    kernel: str
    elements: float
    threads: float | None
    value: float


def plots(tables: list[Table]) -> list[Picture]:
    """Plot each table of kernel timings. A table without times, as from the emulator, gives no plot."""
    found: list[Picture] = []
    for table in tables:
        if len(found) < MAX_PLOTS:
            found += _table_plots(table)
    return found


def _table_plots(table: Table) -> list[Picture]:
    against_size, against_block, bars = [], [], []
    for measure, (title, unit) in _MEASURES.items():
        timings, axis = _timings(table, measure), f"{title.lower()} ({unit})"
        best = min if measure == "ms" else max
        by_size, by_block = _by_size(timings, best), _by_block(timings, best)
        if any(len(points) > 1 for points in by_size.values()):
            caption = f"{table.name}: {title.lower()} against size, at the best block size"
            against_size.append(_lines(caption, by_size, "elements", axis, log=measure == "ms"))
        elif len(by_size) > 1:
            bars.append(_bars(f"{table.name}: {title.lower()} of each kernel", by_size, axis))
        if by_block:
            caption = f"{table.name}: {title.lower()} against block size"
            against_block.append(_lines(caption, by_block, "threads in a block", axis, log=measure == "ms"))
    return against_size + against_block + bars


def _timings(table: Table, measure: str) -> list[_Timing]:
    timings = []
    for row in table.rows:
        cells = dict(zip(table.columns, row, strict=False))
        elements, value = _positive(cells.get("elements")), _positive(cells.get(measure))
        if elements and value:
            kernel = clipped(printable(str(cells.get("kernel") or table.name)), 30)
            timings.append(_Timing(kernel, elements, _threads(cells.get("block")), value))
    return timings


def _positive(value: Value) -> float | None:
    """Return the value if a logarithmic axis can show it, else None."""
    return value if isinstance(value, int | float) and 1e-15 < value < 1e18 else None


def _threads(block: Value) -> float | None:
    """Return a block's number of threads, given as a number or as dimensions: "16x16", "[16, 16]"."""
    if not isinstance(block, str):
        return _positive(block)
    sides = block.strip("[]()").replace(",", " ").replace("x", " ").split()
    return _positive(math.prod(map(int, sides))) if sides and all(map(str.isdecimal, sides)) else None


def _by_size(timings: list[_Timing], best: Callable[[float, float], float]) -> Series:
    series: Series = {}
    for timing in timings:
        points = series.setdefault(timing.kernel, {})
        points[timing.elements] = best(timing.value, points.get(timing.elements, timing.value))
    return series


def _by_block(timings: list[_Timing], best: Callable[[float, float], float]) -> Series:
    """Return each kernel's timings by block size, at the largest input that was timed with several."""
    groups: dict[tuple[str, float], dict[float, float]] = {}
    for timing in sorted(timings, key=lambda timing: timing.elements):
        if timing.threads:
            points = groups.setdefault((timing.kernel, timing.elements), {})
            points[timing.threads] = best(timing.value, points.get(timing.threads, timing.value))
    largest = {kernel: size for (kernel, size), points in groups.items() if len(points) > 1}
    kernels = dict.fromkeys(timing.kernel for timing in timings if timing.kernel in largest)
    return {f"{name}, {largest[name]:,.0f} elements": groups[name, largest[name]] for name in kernels}


def _lines(caption: str, series: Series, x_label: str, y_label: str, log: bool) -> Picture:
    axes = new_axes()
    lines = []
    for points, colour, marker in zip(series.values(), COLOURS, _MARKERS, strict=False):
        xs = sorted(points)[:: math.ceil(len(points) / MAX_POINTS)]
        lines += axes.plot(xs, [points[x] for x in xs], color=colour, marker=marker, markersize=4)
    axes.set_xscale("log", base=2)
    if x_label != "elements":
        axes.xaxis.set_major_formatter("{x:,.0f}")
    values = [value for points in series.values() for value in points.values()]
    if log and max(values) > 30 * min(values):
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, max(values) * 1.1)
    axes.set(xlabel=x_label, ylabel=y_label)
    labels = list(series)[:MAX_SERIES]
    columns = 2 if max(map(len, labels)) < 22 else 1
    legend = axes.legend(
        lines,
        ["."] * len(lines),
        frameon=False,
        fontsize=8,
        ncols=columns,
        loc="lower left",
        bbox_to_anchor=(0, 1),
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)  # a kernel's name is never TeX
    return picture(caption + _left_out(series), axes)


def _bars(caption: str, series: Series, x_label: str) -> Picture:
    axes = new_axes()
    names = list(series)[:MAX_SERIES]
    axes.barh(range(len(names)), [max(series[name].values()) for name in names], 0.6, color=COLOURS[0])
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set_xlabel(x_label)
    return picture(caption + _left_out(series), axes)


def _left_out(series: Series) -> str:
    return f" (the first {MAX_SERIES} of {len(series)} kernels)" if len(series) > MAX_SERIES else ""


def new_axes() -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(5.4, 3.3), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#94a3b8")
    axes.tick_params(color="#94a3b8", labelsize=9)
    axes.grid(color="#e2e8f0")
    axes.set_axisbelow(True)
    return axes


def picture(caption: str, axes: "Axes") -> Picture:
    figure = axes.figure.figure
    svg = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a name in a script that the font lacks
        figure.savefig(
            svg, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Picture(caption, embedded("image/svg+xml", svg.getvalue()))
