"""Ordered-statistic CFAR: the bins that stand over their neighbours' median, grouped into signals."""

import math
from itertools import groupby
from statistics import median
from typing import Dict, Iterator, List, NamedTuple, Sequence, Tuple

# Noise alone gets this many standard deviations over its mean in about one bin of 10^9.
SIGMAS = 6
# Hann segments that overlap by half are not quite independent.
INDEPENDENT_SHARE = 0.95
# A sidelobe is at least this many times weaker than its transmitter's peak, and its neighbours come within
# LOBE_DROP times of it, with gaps of at most LOBE_GAP bins between them.
LOBE_BELOW, LOBE_DROP, LOBE_GAP = 8, 6, 32
# A carrier's power falls LINE_DROP times within LINE_BINS. Over MAX_LINES of them about one peak are the
# harmonics of a pattern that it repeats.
LINE_DROP, LINE_BINS, MAX_LINES = 100, 3, 6
# A receiver's own noise varies by less than this ratio over a sixteenth of the band, and begins to fall
# outside this share of its filter's width.
RIPPLE, FLAT_SHARE = 1.3, 0.9


class Signal(NamedTuple):
    centre: float  # in bins from 0 Hz
    bins: int
    snr: float  # its peak over the noise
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


def noise_levels(
    spectrum: Sequence[float], floor: Sequence[float], factor: float, passband: float
) -> List[float]:
    """The noise under each bin. A strong signal's skirts raise the floor, which is noise only where level.

    `passband` is the share of the band that the receiver's filter lets through.
    """
    size, step = len(spectrum), len(spectrum) // 64
    level = {}
    for middle in range(0, size, step):
        around = sorted(spectrum[i % size] for i in range(middle - 4 * step, middle + 4 * step))
        if around[6 * step] < around[2 * step] * max(RIPPLE, math.sqrt(factor)):
            level[middle] = around[4 * step]
    edge = int(size / 2 * (1 - FLAT_SHARE * min(passband, 1)))
    passed = range(edge, size - edge)
    # Where lobes fill the band, the noise shows only in their nulls.
    deepest = min(spectrum[i] for i in passed)
    noise: List[float] = []
    for start in range(0, size, step):
        nearest = min(filter(passed.__contains__, level), key=lambda at: abs(at - start), default=-1)
        noise += floor[start : start + step] if start in level else [level.get(nearest, deepest)] * step
    return [min(pair) for pair in zip(noise, floor)]


def signals(
    spectrum: Sequence[float], floor: Sequence[float], noise: Sequence[float], factor: float
) -> Tuple[List[Signal], int]:
    """The peaks that are not sidelobes of a stronger one, and how many are."""
    found = sorted(peaks(spectrum, floor, noise, factor), key=lambda each: -spectrum[each.top])
    kept: List[Signal] = []
    lines: Dict[Signal, List[Signal]] = {}
    for peak in found:
        source = next((each for each in kept if is_sidelobe(peak, each, kept, spectrum, floor)), None)
        if not source:
            kept.append(peak)
        elif is_line(peak.top, spectrum) or stands_on_noise(peak, source, spectrum, noise, factor):
            lines.setdefault(source, []).append(peak)
    kept += [line for family in lines.values() if len(family) <= MAX_LINES for line in family]
    return kept, len(found) - len(kept)


def between(peak: Signal, other: Signal, size: int) -> List[int]:
    """The bins from one peak up to the other, by the shorter way round the band."""
    distance = (other.top - peak.top + size // 2) % size - size // 2
    return [i % size for i in range(peak.top, peak.top + distance, 1 if distance > 0 else -1)]


def is_line(at: int, spectrum: Sequence[float]) -> bool:
    """Whether a bin is the top of a peak as narrow as a bare carrier's."""
    around = [spectrum[(at + i) % len(spectrum)] for i in range(-LINE_BINS, LINE_BINS + 1)]
    return max(around) == around[LINE_BINS] > LINE_DROP * max(around[0], around[-1])


def stands_on_noise(
    peak: Signal, stronger: Signal, spectrum: Sequence[float], noise: Sequence[float], factor: float
) -> bool:
    """Whether there is only noise on the way to a stronger peak, short of that one's skirt."""
    path = between(peak, stronger, len(spectrum))
    return median(spectrum[i] / noise[i] for i in path[: 2 * len(path) // 3 + 1]) < math.sqrt(factor)


def is_sidelobe(
    peak: Signal, stronger: Signal, kept: List[Signal], spectrum: Sequence[float], floor: Sequence[float]
) -> bool:
    """Modulation spreads a train of lobes to both sides. Another transmitter stands alone, or on one side."""
    size, height = len(spectrum), spectrum[peak.top]
    if height * LOBE_BELOW > spectrum[stronger.top]:
        return False
    # For a faint peak, half its height in dB over the floor: noise must not count as a lobe.
    level = height / min(LOBE_DROP, math.sqrt(height / floor[peak.top]))
    path = between(peak, stronger, size)
    gaps = (len(list(run)) for low, run in groupby(path, lambda i: spectrum[i] < level) if low)
    if max(gaps, default=0) > max(LOBE_GAP, 2 * peak.bins):
        return False
    # The lobes of two tones mirror about the middle between them, whether the tones make one peak or two.
    tones = [each.top for each in kept if spectrum[each.top] * LOBE_BELOW > spectrum[stronger.top]]
    mirrors = [stronger.top + tone - peak.top for tone in tones] + [round(2 * stronger.centre) - peak.top]
    slack = len(path) // 3
    return any(spectrum[(at + i) % size] >= level for at in mirrors for i in range(-slack, slack + 1))


def peaks(
    spectrum: Sequence[float], floor: Sequence[float], noise: Sequence[float], factor: float
) -> Iterator[Signal]:
    size = len(spectrum)
    ratios = [power / level for power, level in zip(spectrum, floor)]
    # The band's two ends meet, so begin where there is no signal to cut in two. Negative indices wrap.
    quietest = ratios.index(min(ratios))
    # A signal extends as far as half the threshold in dB, so that noise does not break up its skirts.
    for raised, group in groupby(range(quietest - size, quietest), lambda i: ratios[i] > math.sqrt(factor)):
        for bins in split_at_lines(list(group), spectrum) if raised else []:
            # The receiver's own offset fills the three bins around 0 Hz, which alone are no signal.
            off_centre = [i for i in bins if abs(i % size - size // 2) > 1]
            if any(ratios[i] > factor for i in off_centre):
                excess = [spectrum[i] - noise[i] for i in bins]
                centre = sum(i * power for i, power in zip(bins, excess)) / sum(excess)
                snr = max(spectrum[i] / noise[i] for i in off_centre)
                top = max(bins, key=lambda i: spectrum[i]) % size
                yield Signal(centre % size - size // 2, len(bins), snr, sum(excess), top)


def split_at_lines(bins: List[int], spectrum: Sequence[float]) -> List[range]:
    """Separate carriers whose skirts touch, at the lowest bins between them."""
    highest = max(bins, key=lambda i: spectrum[i])
    tops = [i for i in bins if i == highest or is_line(i, spectrum)]
    cuts = [min(range(a, b), key=lambda i: spectrum[i]) for a, b in zip(tops, tops[1:])]
    harmonics = sum(is_line(highest + i, spectrum) for i in range(-4 * LOBE_GAP, 4 * LOBE_GAP) if cuts and i)
    ends = [bins[0], *(cuts if harmonics <= MAX_LINES else []), bins[-1] + 1]
    return [range(start, end) for start, end in zip(ends, ends[1:])]
