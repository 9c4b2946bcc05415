"""Files around the upload limit. The limit is scaled down, so that these take a moment."""

import random

import pytest

from upmass.operations.uplink import pack

NOISE = random.Random(1).randbytes(2_000_000)


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(pack, "MAX_UPLOAD_BYTES", 1_000_000)
    monkeypatch.setattr(pack, "_MAX_ESTIMATE", 1_500_000)


@pytest.mark.parametrize("base", [b"", NOISE[::-1]], ids=["new", "unrelated base"])
def test_noise_is_refused_from_samples_alone(monkeypatch, base):
    compressor = pack.lzma.LZMACompressor

    class Counting:
        def __init__(self, *arguments, **keywords):
            self.stream = compressor(*arguments, **keywords)
            self.flush = self.stream.flush

        def compress(self, data):
            assert len(data) < 10_000
            return self.stream.compress(data)

    monkeypatch.setattr(pack.lzma, "LZMACompressor", Counting)
    with pytest.raises(pack.TooLarge) as refusal:
        pack.encode(NOISE, base)
    assert refusal.value.estimate == len(NOISE)


def test_noise_that_repeats_far_apart_still_flies():
    assert pack.encode(NOISE[:400_000] * 6).cost < 450_000


@pytest.mark.parametrize("change", [b"x", b"longer"])
def test_a_small_change_to_a_file_over_the_limit_goes_as_a_delta(change):
    assert pack.encode(NOISE[:999] + change + NOISE[1000:], NOISE).cost < 2000
