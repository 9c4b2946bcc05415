"""Ordered-statistic CFAR: the bins that stand over their neighbours' median, grouped into signals."""

import math
from itertools import groupby
from typing import Iterator, List, NamedTuple, Sequence

# Noise alone gets this many standard deviations over its mean in about one bin of 10^9.
SIGMAS = 6
# Hann segments that overlap by half are not quite independent.
INDEPENDENT_SHARE = 0.95
# A sidelobe is at least this many times weaker than its transmitter's peak, and its neighbours come within
# LOBE_DROP times of it, with gaps of at most LOBE_GAP bins between them.
LOBE_BELOW, LOBE_DROP, LOBE_GAP = 8, 6, 32


class Signal(NamedTuple):
    centre: float  # in bins from 0 Hz
    bins: int
    snr: float  # its peak over the floor
    power: float
    top: int  # the index of its highest bin


def decibels(ratio: float) -> float:
    return 10 * math.log10(ratio)


def threshold(segments: int, min_snr_db: float) -> float:
    """How many times its noise floor a bin must hold: less, the more segments were averaged."""
    # Averaged noise has a gamma distribution, whose cube root is close to normal (Wilson and Hilferty).
    variance = 1 / (9 * max(1, segments * INDEPENDENT_SHARE))
    by_chance = (1 + SIGMAS * math.sqrt(variance) / (1 - variance)) ** 3
    # A real receiver's floor ripples, and no averaging removes that.
    return max(by_chance, math.pow(10, min_snr_db / 10))


def signals(spectrum: Sequence[float], floor: Sequence[float], factor: float) -> List[Signal]:
    """The peaks that are not sidelobes of a stronger one."""
    kept: List[Signal] = []
    for peak in sorted(peaks(spectrum, floor, factor), key=lambda each: -spectrum[each.top]):
        if not any(is_sidelobe(peak, stronger, spectrum) for stronger in kept):
            kept.append(peak)
    return kept


def is_sidelobe(peak: Signal, stronger: Signal, spectrum: Sequence[float]) -> bool:
    """Modulation spreads a train of lobes to both sides. Another transmitter stands alone, or on one side."""
    size, height = len(spectrum), spectrum[peak.top]
    if height * LOBE_BELOW > spectrum[stronger.top]:
        return False
    # For a faint peak, half its height in dB over the floor: noise must not count as a lobe.
    level = height / min(LOBE_DROP, math.sqrt(peak.snr))
    distance = (stronger.top - peak.top + size // 2) % size - size // 2
    between = (spectrum[i % size] for i in range(peak.top, peak.top + distance, 1 if distance > 0 else -1))
    gaps = (len(list(run)) for low, run in groupby(between, lambda power: power < level) if low)
    if max(gaps, default=0) > max(LOBE_GAP, 2 * peak.bins):
        return False
    # The lobes of two tones mirror about the middle between them.
    mirrors, slack = (stronger.top + distance, round(2 * stronger.centre) - peak.top), abs(distance) // 3
    return any(spectrum[(at + i) % size] >= level for at in mirrors for i in range(-slack, slack + 1))


def peaks(spectrum: Sequence[float], floor: Sequence[float], factor: float) -> Iterator[Signal]:
    size = len(spectrum)
    ratios = [power / noise for power, noise in zip(spectrum, floor)]
    # The band's two ends meet, so begin where there is no signal to cut in two. Negative indices wrap.
    quietest = ratios.index(min(ratios))
    # A signal extends as far as half the threshold in dB, so that noise does not break up its skirts.
    for raised, group in groupby(range(quietest - size, quietest), lambda i: ratios[i] > math.sqrt(factor)):
        bins = list(group)
        # The receiver's own offset fills the three bins around 0 Hz, which alone are no signal.
        peak = max((ratios[i] for i in bins if abs(i % size - size // 2) > 1), default=0)
        if raised and peak > factor:
            excess = [spectrum[i] - floor[i] for i in bins]
            centre = sum(i * power for i, power in zip(bins, excess)) / sum(excess)
            top = max(bins, key=lambda i: spectrum[i]) % size
            yield Signal(centre % size - size // 2, len(bins), peak, sum(excess), top)
