"""Turn I/Q samples into an averaged spectrum, a waterfall and a list of signals, a chunk at a time."""

import math
import os
import statistics
from array import array
from typing import Any, List, Sequence, Tuple

import detection
from samples import Recording, open_recording

from upmass_onboard import fft, files, gpu, record

FFT_SIZES = [1 << power for power in range(6, 14)]
BATCH_POINTS = 1 << 20  # 8 MB of complex64: each launch stays far from the watchdog
PICTURE_WIDTH, PICTURE_HEIGHT = 512, 128
GUARD_BINS, REACH_BINS = 3, 64
THREADS = 64
SILENCE = 1e-30  # replaces a power of 0, which has no logarithm


def setting(name: str, least: float) -> float:
    text = record.parameter(name) or ""
    try:
        if least <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise SystemExit(f"{name} is {text!r}. Give a number from {least} up.")


def launch(name: str, *arguments: Any) -> None:
    """One thread for each element of the last argument."""
    *height, width = arguments[-1].shape
    gpu.kernel(name)[(-(-width // THREADS), *height), THREADS](*arguments)


def fft_size(path: str, samples: int) -> int:
    """The size that was asked for or, in a shorter capture, the largest that fits."""
    asked = setting("fft_size", 0)
    if asked not in FFT_SIZES:
        raise SystemExit(f"fft_size is {asked:g}. Give one of {FFT_SIZES}.")
    if samples < FFT_SIZES[0]:
        raise SystemExit(f"The capture {path} has {samples} samples, and a spectrum needs {FFT_SIZES[0]}.")
    return max(size for size in FFT_SIZES if size <= min(asked, samples))


def waterfall(recording: Recording, window: Sequence[float], segments: int, per_row: int) -> gpu.DeviceArray:
    """Power by [time, frequency], each row the sum of `per_row` segments."""
    size, hop = len(window), len(window) // 2
    stored = recording.format
    batch = min(BATCH_POINTS // size, segments)
    weights = gpu.to_device(array("f", [weight / stored.full_scale for weight in window]))
    iq = gpu.device_array(((batch + 1) * hop, 2), stored.name)
    work = gpu.device_array((batch, size), "complex64")
    rows = gpu.zeros((-(-segments // per_row), size), "float32")
    for first in range(0, segments, batch):
        count = min(batch, segments - first)
        offset = recording.offset + first * hop * stored.sample_bytes
        files.load(recording.path, offset=offset, out=iq[: (count + 1) * hop])
        spectra = work[:count]
        launch("cut_segments", iq, float(stored.zero), weights, spectra)
        fft.fft(spectra, out=spectra)
        touched = rows[first // per_row : (first + count - 1) // per_row + 1]
        launch("add_power", spectra, first % per_row, per_row, touched)
    return rows


def save_waterfall(rows: gpu.DeviceArray, noise: List[float]) -> None:
    picture = gpu.device_array((len(rows), min(rows.shape[1], PICTURE_WIDTH)), "uint8")
    launch("paint", rows, gpu.to_device(array("f", [max(level, SILENCE) for level in noise])), picture)
    files.save_png("waterfall.png", picture)


def label_plots(centre: float, rate: float, size: int, row_seconds: float, rows: int) -> None:
    """Give the axes of both outputs. The report's page draws them on the ground."""
    frequency = ("frequency (MHz)", (centre - rate / 2) / 1e6, (centre + rate / 2 - rate / size) / 1e6)
    record.plot("spectrum.npy", x=frequency, values="power (dBFS/Hz)", decibels=True)
    time = ("time (s)", row_seconds / 2, (rows - 0.5) * row_seconds)
    record.plot("waterfall.png", x=frequency, y=time, values=("power over the noise (dB)", 0, 255 / 8))


def with_floor(density: gpu.DeviceArray) -> Tuple[List[float], List[float]]:
    floor = gpu.device_array(density.size, "float32")
    launch("noise_floor", density, GUARD_BINS, min(REACH_BINS, density.size // 4), floor)
    spectrum, noise = ([max(x, SILENCE) for x in each.copy_to_host()] for each in (density, floor))
    return spectrum, noise


def main() -> None:
    recording = open_recording(os.environ["CAPTURE"], record.parameter("format") or "int16")
    path, samples = recording.path, recording.samples
    centre, rate = setting("centre_hz", 0), recording.rate_hz or setting("rate_hz", 1)
    if recording.format.name != "int16":
        record.figure("samples read as", recording.format.name)
    size = fft_size(path, samples)
    segments = samples // (size // 2) - 1
    factor = detection.threshold(segments, setting("min_snr_db", 0))

    window = [0.5 - 0.5 * math.cos(2 * math.pi * i / size) for i in range(size)]
    to_density = 1 / (rate * sum(weight * weight for weight in window))
    per_row = -(-segments // PICTURE_HEIGHT)
    rows = waterfall(recording, window, segments, per_row)
    density = gpu.device_array(size, "float32")
    launch("average", rows, to_density / segments, density)
    if not all(map(math.isfinite, density.copy_to_host())):
        raise SystemExit(f"The capture {path}, read as {recording.format.name}, has NaN or infinite samples.")
    spectrum, floor = with_floor(density)
    under = detection.noise_levels(spectrum, floor, factor, setting("bandwidth_hz", 1) / rate)
    noise = statistics.median(under)
    signals, sidelobes = detection.signals(spectrum, floor, under, factor)

    files.save_npy("spectrum.npy", density)
    in_rows = [min(per_row, segments - first) for first in range(0, segments, per_row)]
    save_waterfall(rows, [noise / to_density * count for count in in_rows])
    label_plots(centre, rate, size, per_row * size / 2 / rate, len(in_rows))

    bin_hz, decibels = rate / size, detection.decibels
    found = sorted(
        (
            round(centre + offset * bin_hz, 1),
            bins * bin_hz,
            round(decibels(peak), 2),
            round(decibels(power * bin_hz), 2),
        )
        for offset, bins, peak, power, _ in signals
    )
    record.table("signals", ["frequency_hz", "width_hz", "snr_db", "power_dbfs"], found)
    record.figure("signals", len(found))
    if sidelobes:
        record.figure("peaks left out as sidelobes", sidelobes)
    record.figure("samples", samples)
    record.figure("FFT size", size)
    record.figure("noise floor", round(decibels(noise), 2), "dBFS/Hz")
    record.figure("threshold", round(decibels(factor), 2), "dB")


if __name__ == "__main__":
    main()
