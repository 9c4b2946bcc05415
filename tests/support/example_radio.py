"""Judges examples/radio by scipy and by what was planted. See example_runs."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_equal
from scipy import signal

from support.example_runs import EXAMPLES, Run, ground_script, truth_of

JOB = EXAMPLES / "radio"
RATE_HZ = 1_000_000
# The tolerances that the example's README states.
SPECTRUM_TOLERANCE = 1e-3
TABLE_TOLERANCES = {"frequency_hz": 10, "width_hz": 1000, "snr_db": 0.02, "power_dbfs": 0.02}


def make_input(folder, seed=0, megabytes=40, quiet=False):
    file = Path(folder) / f"capture-{seed}.iq"
    ground_script("radio/make_capture.py")["make_capture"](file, megabytes, seed, quiet)
    return {"capture": file}


def judge(folder, capture):
    judge_signals(folder, capture)
    judge_spectrum(folder, capture)


def judge_signals(folder, capture):
    """Every planted signal and no other, each within a kHz and a dB."""
    found, planted = Run(folder).tables["signals"], truth_of(capture)["signals"]
    assert_equal(len(found), len(planted), f"found {found}, planted {planted}")
    for column, tolerance in {"frequency_hz": 1000, "power_dbfs": 1}.items():
        values = ([row[column] for row in rows] for rows in (found, planted))
        assert_allclose(*values, rtol=0, atol=tolerance, err_msg=column)


def samples_of(capture):
    pairs = np.fromfile(capture, "<i2", Path(capture).stat().st_size // 4 * 2)
    return (pairs / 32768).view(complex)


def judge_spectrum(folder, capture):
    run = Run(folder)
    size, samples = run.figures["FFT size"], samples_of(capture)
    # By pieces that overlap as the segments do, since scipy holds all its segments at once.
    hop, total, count = size // 2, 0, 0
    for start in range(0, samples.size - size + 1, 1000 * hop):
        piece = samples[start : start + 1001 * hop]
        segments = piece.size // hop - 1
        density = signal.welch(piece, RATE_HZ, "hann", size, detrend=False, return_onesided=False)[1]
        total, count = total + density * segments, count + segments
    spectrum = np.load(run.file("spectrum.npy"))
    assert_allclose(spectrum, np.fft.fftshift(total / count), rtol=SPECTRUM_TOLERANCE)


def compare(folder, other):
    a, b = Run(folder), Run(other)
    assert_equal(list(a.figures), list(b.figures))
    for name, value in a.figures.items():
        assert_allclose(value, b.figures[name], rtol=0, atol=0.02, err_msg=name)
    assert_allclose(*(np.load(run.file("spectrum.npy")) for run in (a, b)), rtol=SPECTRUM_TOLERANCE)
    for column, tolerance in TABLE_TOLERANCES.items():
        values = ([row[column] for row in run.tables["signals"]] for run in (a, b))
        assert_allclose(*values, rtol=0, atol=tolerance, err_msg=column)
    # A level on the edge of a step may round either way.
    assert np.mean(a.picture("waterfall.png") != b.picture("waterfall.png")) <= 0.001
