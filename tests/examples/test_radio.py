import os

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

import upmass
from support.example_radio import (
    JOB,
    RATE_HZ,
    compare,
    judge,
    judge_spectrum,
    make_input,
    samples_of,
)
from support.example_runs import Run, truth_of


def test_40_mb_come_down_as_under_100_kb_with_every_signal(rehearse, tmp_path):
    given = make_input(tmp_path)
    assert given["capture"].stat().st_size == 40_000_000
    _, down = rehearse(JOB, **given)
    judge(down, **given)
    run = Run(down)
    assert run.bytes_down() < 100_000

    spectrum, waterfall = upmass.review(down).plots
    assert spectrum.x == waterfall.x == ("frequency (MHz)", 2022, pytest.approx(2023, abs=0.001))
    assert waterfall.y == ("time (s)", pytest.approx(0, abs=0.1), pytest.approx(10, abs=0.1))

    # The burst is on from 47.5% to 72.5% of the time.
    (burst,) = (each for each in truth_of(given["capture"])["signals"] if each["kind"] == "burst")
    column = round(((burst["frequency_hz"] - 2022.5e6) / RATE_HZ + 0.5) * 1024) // 2
    (lit,) = np.nonzero(run.picture("waterfall.png")[:, column] > 100)
    assert (lit[0], lit[-1]) == pytest.approx((0.475 * 128, 0.725 * 128), abs=1)


@pytest.mark.parametrize("seed", range(1, 3))
def test_every_planted_signal_and_no_other(run_step, tmp_path, seed):
    given = make_input(tmp_path, seed, megabytes=3)
    judge(run_step(JOB, **given), **given)


def test_the_judges_tell_two_captures_apart(run_step, tmp_path):
    given, other = (make_input(tmp_path, seed, megabytes=1) for seed in (1, 2))
    down = run_step(JOB, **given)
    compare(down, run_step(JOB, **given))
    for wrong in (
        lambda: compare(down, run_step(JOB, **other)),
        lambda: judge(down, **other),
        lambda: judge_spectrum(down, **other),
    ):
        with pytest.raises(AssertionError):
            wrong()


@pytest.mark.parametrize(
    ("size", "asked", "used"),
    [(2_500_003, 1024, 1024), (400_002, 2048, 2048), (4096, 1024, 1024), (4095, 1024, 512), (257, 1024, 64)],
)
def test_noise_of_any_length_has_scipys_spectrum_and_no_signal(run_step, tmp_path, size, asked, used):
    capture = make_input(tmp_path, size, megabytes=size / 1e6 + 0.001, quiet=True)["capture"]
    os.truncate(capture, size)
    run = Run(run_step(JOB, capture, fft_size=asked))
    assert (run.figures["samples"], run.figures["FFT size"], run.tables["signals"]) == (size // 4, used, [])
    _, density = signal.welch(
        samples_of(capture), RATE_HZ, nperseg=used, detrend=False, return_onesided=False
    )
    np.testing.assert_allclose(np.load(run.file("spectrum.npy")), np.fft.fftshift(density), rtol=1e-3)


def test_a_carrier_at_the_bands_end_is_one_signal(run_step, tmp_path):
    capture = make_input(tmp_path, megabytes=0.4, quiet=True)["capture"]
    iq = samples_of(capture) + 0.01 * np.exp(2j * np.pi * 0.4997 * np.arange(100_000))
    np.rint(iq.view(float) * 32768).astype("<i2").tofile(capture)
    (found,) = Run(run_step(JOB, capture, centre_hz=0)).tables["signals"]
    assert found["frequency_hz"] == pytest.approx(499_700, abs=50)


def test_a_dead_receiver_gives_no_signal(run_step, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(40_000))
    assert Run(run_step(JOB, tmp_path / "zeros")).tables["signals"] == []


@pytest.mark.parametrize(
    ("size", "parameters", "said"),
    [
        (255, {}, "The capture .*/short has 63 samples, and a spectrum needs 64"),
        (4096, {"fft_size": 1000}, "fft_size is 1000. Give one of"),
        (4096, {"format": "cs16"}, "format is 'cs16'. Give one of int16"),
        (4096, {"rate_hz": "1 MHz"}, "rate_hz is '1 MHz'. Give a number"),
    ],
)
def test_what_cannot_be_done_is_named(run_step, tmp_path, size, parameters, said):
    (tmp_path / "short").write_bytes(bytes(size))
    with pytest.raises(RuntimeError, match=f"^{said}"):
        run_step(JOB, tmp_path / "short", **parameters)


def keyed(kind, samples_per_symbol):
    """A strong transmitter at +100 kHz, a weak carrier at -300 kHz, and noise."""
    rng, count = np.random.default_rng(0), 100_000
    bits, t = rng.integers(0, 2, count).repeat(samples_per_symbol)[:count], np.arange(count)
    symbols = {"FSK": np.exp(2j * np.pi * np.cumsum(0.04 * bits - 0.02)), "OOK": bits, "PSK": 2 * bits - 1}[
        kind
    ]
    noise = 0.003 * rng.standard_normal(2 * count).view(complex)
    return 0.3 * symbols * np.exp(0.2j * np.pi * t) + 0.01 * np.exp(-0.6j * np.pi * t) + noise


def frequencies(run):
    return [round(row["frequency_hz"], -4) for row in run.tables["signals"]]


@pytest.mark.parametrize(("kind", "samples_per_symbol"), [("FSK", 130), ("OOK", 50), ("PSK", 90)])
def test_sidelobes_are_not_signals_but_another_transmitter_is(run_step, tmp_path, kind, samples_per_symbol):
    np.rint(keyed(kind, samples_per_symbol).view(float) * 32768).astype("<i2").tofile(tmp_path / "a")
    found = frequencies(Run(run_step(JOB, tmp_path / "a", centre_hz=0)))
    assert found in ([-300_000, 100_000], [-300_000, 80_000, 120_000])


@pytest.mark.parametrize(
    ("stored", "scale", "zero"), [("float32", 1, 0), ("int8", 128, 0), ("uint8", 128, 127.5)]
)
def test_other_receivers_samples_are_read_as_asked_and_said(run_step, tmp_path, stored, scale, zero):
    values = keyed("OOK", 50).view(float) * scale + zero
    (values if scale == 1 else np.rint(values)).astype(stored).tofile(tmp_path / "a")
    run = Run(run_step(JOB, tmp_path / "a", centre_hz=0, format=stored))
    assert (run.figures["samples read as"], frequencies(run)) == (stored, [-300_000, 100_000])
    assert run.tables["signals"][0]["power_dbfs"] == pytest.approx(-40, abs=1)


def test_a_wav_file_gives_its_own_rate_and_npy_is_refused(run_step, tmp_path):
    values = keyed("OOK", 50).view(float)
    wavfile.write(tmp_path / "a", 2_000_000, np.int16(values * 32768).reshape(-1, 2))
    assert frequencies(Run(run_step(JOB, tmp_path / "a", centre_hz=0))) == [-600_000, 200_000]
    np.save(tmp_path / "b.npy", values)
    with pytest.raises(RuntimeError, match=r"is a \.npy file"):
        run_step(JOB, tmp_path / "b.npy")


TIME = np.arange(100_000)


def tone(hz, amplitude):
    return amplitude * np.exp(2j * np.pi * hz / RATE_HZ * TIME)


def noise(deviation):
    return deviation * np.random.default_rng(1).standard_normal(2 * TIME.size).view(complex)


def signs(samples_per_symbol):
    return np.random.default_rng(2).choice([-1, 1], TIME.size).repeat(samples_per_symbol)[: TIME.size]


def save(path, iq):
    np.rint(32767 * iq.view(float).clip(-1, 1)).astype("<i2").tofile(path)
    return path


def test_int16_samples_that_would_pass_for_floats_are_read_as_int16(run_step, tmp_path):
    capture = save(tmp_path / "a", 0.49 * (1 + 1j) * signs(64) + tone(3e5, 0.01) + noise(0.01))
    assert (abs(np.fromfile(capture, "<f4")) < 1e6).all()
    down = run_step(JOB, capture)
    assert Run(down).figures["samples"] == TIME.size
    judge_spectrum(down, capture)


@pytest.mark.parametrize(
    ("iq", "parameters"),
    [
        (tone(1e5, 0.1) * signs(20), {}),
        (tone(1e5, 0.1) * np.exp(2j * np.pi * np.cumsum(0.0048 * signs(104))), {}),
        (tone(1e5, 0.1) * signs(20), {"bandwidth_hz": 700_000}),
    ],
    ids=["PSK", "FSK", "filtered PSK"],
)
def test_a_signals_own_skirts_are_not_taken_for_its_noise(run_step, tmp_path, iq, parameters):
    passed = abs(np.fft.fftfreq(TIME.size)) <= parameters.get("bandwidth_hz", RATE_HZ) / RATE_HZ / 2
    capture = save(tmp_path / "a", np.fft.ifft(np.fft.fft(iq + noise(0.001)) * passed))
    run = Run(run_step(JOB, capture, **parameters))
    density = 2 * 0.001**2 / RATE_HZ
    snr_db = 10 * np.log10(np.load(run.file("spectrum.npy")).max() / density)
    assert max(row["snr_db"] for row in run.tables["signals"]) == pytest.approx(snr_db, abs=2)
    assert run.figures["noise floor"] == pytest.approx(10 * np.log10(density), abs=2)


@pytest.mark.parametrize(
    ("iq", "expected"),
    [
        (tone(1e5, 0.1) + tone(7e4, 0.02) + tone(1.3e5, 0.0003), [70_000, 100_000, 130_000]),
        (tone(1e5, 0.1) + tone(9e4, 0.02) + tone(1.1e5, 0.02), [90_000, 100_000, 110_000]),
        (tone(1e5, 0.1) * np.exp(2j * np.pi * np.cumsum(0.05 * signs(100))), [50_000, 150_000]),
        (tone(1e5, 0.1) * (TIME // 50 % 2), [100_000]),
    ],
    ids=["carriers", "touching carriers", "wide FSK", "harmonics"],
)
def test_carriers_beside_a_strong_one_are_listed_but_lobes_are_not(run_step, tmp_path, iq, expected):
    run = Run(run_step(JOB, save(tmp_path / "a", iq + noise(0.001)), centre_hz=0))
    assert frequencies(run) == expected
    assert ("peaks left out as sidelobes" in run.figures) == (len(expected) < 3)
