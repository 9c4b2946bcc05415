"""Welch's method around cuFFT, and CFAR's noise estimate. No atomics, so sums have one order."""

import math
from typing import Any

from numba import complex64, cuda, float32


@cuda.jit
def cut_segments(iq: Any, zero: float, window: Any, segments: Any) -> None:
    """Windowed segments that overlap by half, from [sample, I or Q]."""
    i, segment = cuda.grid(2)
    if segment < segments.shape[0] and i < window.size:
        at = segment * (window.size >> 1) + i
        real, imaginary = float32(iq[at, 0]) - zero, float32(iq[at, 1]) - zero
        segments[segment, i] = complex64(complex(real * window[i], imaginary * window[i]))


@cuda.jit
def add_power(spectra: Any, done: int, per_row: int, rows: Any) -> None:
    """Adds each spectrum's power to its row of the waterfall, with 0 Hz moved to the middle.

    Each row takes `per_row` spectra, of which the first has had `done` already.
    """
    i, row = cuda.grid(2)
    size = spectra.shape[1]
    if row < rows.shape[0] and i < size:
        start = row * per_row - done
        total = float32(0)
        for segment in range(max(start, 0), min(start + per_row, spectra.shape[0])):
            value = spectra[segment, i]
            total += value.real * value.real + value.imag * value.imag
        rows[row, i ^ (size >> 1)] += total


@cuda.jit
def average(rows: Any, scale: float, spectrum: Any) -> None:
    i = cuda.grid(1)
    if i < spectrum.size:
        total = float32(0)
        for row in range(rows.shape[0]):
            total += rows[row, i]
        spectrum[i] = total * scale


@cuda.jit
def noise_floor(spectrum: Any, guard: int, reach: int, floor: Any) -> None:
    """The median of the `reach` bins on each side, past `guard`. Unlike a mean, it ignores other signals."""
    i = cuda.grid(1)
    wrap = spectrum.size - 1  # the size is a power of two
    if i < spectrum.size:
        # The median is the largest value that has at most half of the others below it.
        best = float32(0)
        for step in range(-reach, reach):
            candidate = spectrum[(i + step + (guard + 1 if step >= 0 else -guard)) & wrap]
            below = 0
            for distance in range(guard + 1, guard + reach + 1):
                below += spectrum[(i - distance) & wrap] < candidate
                below += spectrum[(i + distance) & wrap] < candidate
            if below <= reach:
                best = max(best, candidate)
        floor[i] = best


@cuda.jit
def paint(rows: Any, noise: Any, picture: Any) -> None:
    """Whole decibels over each row's noise, 8 grey levels apart: few levels make a small PNG."""
    x, y = cuda.grid(2)
    if y < picture.shape[0] and x < picture.shape[1]:
        bins = rows.shape[1] // picture.shape[1]
        peak = noise[y]
        for i in range(x * bins, (x + 1) * bins):
            peak = max(peak, rows[y, i])
        picture[y, x] = 8 * int(min(float32(10) * math.log10(peak / noise[y]), float32(31)))
