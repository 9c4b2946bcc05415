"""Draws the outputs that a job described with `record.plot`: lines, heat maps and maps of classes."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upmass.core.text import clipped, printable
from upmass.results.page.pictures import MAX_PIXELS, MAX_SIDE, Picture, open_image
from upmass.results.page.plots import COLOURS, new_axes, picture
from upmass.results.plot_records import OutputPlot
from upmass.results.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

MAX_PLOTS = 12
MAX_LEGEND = 16
MAX_CLASS = 65535
# A longer line is drawn as the range of the values in each of this many stretches, so that no peak is lost.
MAX_POINTS = 4096


def output_plots(report: Report, limit: int = MAX_PLOTS) -> tuple[dict[str, Picture], list[str]]:
    """Return the plots by the names of their files, and a sentence on each file that cannot be drawn."""
    paths = {file.name: file.path for file in report.files if file.state != "damaged"}
    drawn, problems = {}, []
    for plot in report.plots[:limit]:
        if path := paths.get(plot.file):
            try:
                drawn[plot.file] = _draw(plot, *_read(path))
            except (OSError, ValueError, EOFError) as error:
                problems.append(f"{plot.file} cannot be plotted: {error}.")
    if len(report.plots) > limit:
        problems.append(f"Only the first {limit} of {len(report.plots):,} plots are drawn.")
    return drawn, problems


def _read(path: Path) -> tuple["NDArray[Any]", int | None]:
    """Return a file's values, and for an image the value of white."""
    import numpy as np

    values: NDArray[Any]
    white = None
    if path.suffix == ".npy":
        values = np.lib.format.open_memmap(path, "r")  # mapped, so that its size is checked before it is read
    else:
        image = open_image(path)
        values, white = np.asarray(image), {"1": 1, "L": 255}.get(image.mode, 65535)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if values.ndim not in (1, 2) or values.dtype.kind not in "buif" or not 0 < values.size <= MAX_PIXELS:
        raise ValueError(
            f"it holds {values.dtype} in the shape {values.shape}. Save a grey image, or up to"
            f" {MAX_PIXELS:,} real numbers in one or two dimensions"
        )
    return values, white


def _draw(plot: OutputPlot, values: "NDArray[Any]", white: int | None) -> Picture:
    import numpy as np

    axes = new_axes()
    if plot.classes is not None:
        _draw_classes(axes, plot, np.atleast_2d(values))
        return picture(plot.file, axes)
    label, *ends = (plot.values,) if isinstance(plot.values, str) else plot.values
    values = values.astype(float)
    if ends and white:
        values = np.interp(values, (0, white), np.array(ends, float))
    with np.errstate(all="ignore"):
        values = 10 * np.log10(values) if plot.decibels else values
    values[~(abs(values) < 1e100)] = np.nan
    if values.ndim == 1:
        _draw_line(axes, plot, values)
        axes.set_ylabel(_label(label or "value"), parse_math=False)
    else:
        image = _show(axes, plot, values, cmap="viridis")
        axes.figure.colorbar(image).set_label(_label(label or "value"), parse_math=False)
    return picture(plot.file, axes)


def _draw_line(axes: "Axes", plot: OutputPlot, values: "NDArray[Any]") -> None:
    import numpy as np

    label, first, last = plot.x or ("index", 0, len(values) - 1)
    positions = np.linspace(first, last, len(values))
    if len(values) <= MAX_POINTS:
        axes.plot(positions, values, color=COLOURS[0], linewidth=1)
    else:
        starts = np.arange(0, len(values), math.ceil(len(values) / MAX_POINTS))
        lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        axes.fill_between(positions[starts], lows, highs, color=COLOURS[0], linewidth=1)
    axes.set_xlabel(_label(label), parse_math=False)
    axes.ticklabel_format(useOffset=False)


def _draw_classes(axes: "Axes", plot: OutputPlot, values: "NDArray[Any]") -> None:
    import numpy as np
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch

    present, counts = np.unique(values, return_counts=True)
    if not ((present >= 0) & (present <= MAX_CLASS) & (present == present.round())).all():
        raise ValueError(f"a map of classes holds whole numbers from 0 to {MAX_CLASS:,}")
    numbers = [int(number) for number in present]
    palette = np.zeros((numbers[-1] + 1, 3))
    palette[numbers] = [to_rgb(plot.colours[n]) if n < len(plot.colours) else _colour(n) for n in numbers]
    _show(axes, plot, values, palette=palette)
    names = dict(enumerate(plot.classes or ()))
    listed = sorted(np.argsort(-counts, kind="stable")[:MAX_LEGEND])
    legend = axes.legend(
        [Patch(color=palette[numbers[at]]) for at in listed],
        ["."] * len(listed),
        title=f"the {MAX_LEGEND} commonest of {len(numbers)}" if len(numbers) > MAX_LEGEND else None,
        frameon=False,
        fontsize=8,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for text, at in zip(legend.get_texts(), listed, strict=True):
        name = _label(names.get(numbers[at]) or f"class {numbers[at]}", 24)
        text.set(text=f"{name}, {counts[at] / values.size:.1%}", parse_math=False)


def _colour(number: int) -> tuple[float, ...]:
    """Return a class's colour. It depends only on the number, so that it is the same in every run."""
    from matplotlib import colormaps
    from matplotlib.colors import hsv_to_rgb

    if number < 20:
        # The palette alternates strong and pale colours. The strong ones go first.
        return tuple(colormaps["tab20"](2 * number % 20 + number // 10)[:3])
    return tuple(hsv_to_rgb((number * 0.618 % 1, 0.5 + number % 3 / 5, 0.6 + number % 2 / 3)))


def _show(
    axes: "Axes", plot: OutputPlot, values: "NDArray[Any]", palette: Any = None, cmap: str | None = None
) -> Any:
    """Draw a 2-D array with its first row on top, and label the axes."""
    height, width = values.shape
    x_label, *x_ends = plot.x or ("x (pixels)", 0, width - 1)
    y_label, *y_ends = plot.y or ("y (pixels)", 0, height - 1)
    (left, right), (top, bottom) = _edges(width, *x_ends), _edges(height, *y_ends)
    values = values[:: math.ceil(height / MAX_SIDE), :: math.ceil(width / MAX_SIDE)]
    image = axes.imshow(
        values if palette is None else palette[values.astype(int)],
        cmap=cmap,
        extent=(left, right, bottom, top),
        interpolation="nearest",
        aspect="auto" if palette is None else abs((right - left) * height / ((bottom - top) * width)),
    )
    axes.grid(False)
    axes.set_xlabel(_label(x_label), parse_math=False)
    axes.set_ylabel(_label(y_label), parse_math=False)
    axes.ticklabel_format(useOffset=False)
    return image


def _edges(count: int, first: float, last: float) -> tuple[float, float]:
    """Return the outer edges of `count` cells, given the middles of the first and the last."""
    half = (last - first) / max(count - 1, 1) / 2 or 0.5
    return first - half, last + half


def _label(text: object, length: int = 60) -> str:
    return clipped(printable(str(text)), length)
