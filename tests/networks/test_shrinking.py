"""Budgets, minimum matches and samples, and the weights file that the rounding writes."""

import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from onnx import TensorProto
from PIL import Image

import upmass
from support.networks import Builder, classifier, smooth_images, write_models
from upmass.job import ModelSpec
from upmass.networks import shrinking, weights
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph
from upmass.networks.samples import read_samples

SAMPLES = smooth_images(90)


def facts(folder, samples=SAMPLES, **settings):
    if samples is not None:
        settings["samples"] = "samples.npy"
    write_models(folder, {"net": classifier()}, **settings or {"exact": False})
    if samples is not None:
        np.save(folder / "samples.npy", samples)
    return upmass.check(folder).models[0]


def test_a_budget_is_used_and_a_larger_one_matches_better(tmp_path):
    small, large = facts(tmp_path, budget="8 KB"), facts(tmp_path, budget=14_000)
    assert 7_500 < small.bytes <= 8_000 and 13_300 < large.bytes <= 14_000
    assert large.snr_db > small.snr_db + 6 and small.samples == 30


def test_the_work_and_the_memory_are_counted(tmp_path):
    found = facts(tmp_path, None, exact=True)
    assert found.multiply_adds == 64 * 24 * 27 + 64 * 24 * 216 + 16 * 48 * 216 + 192 * 5
    assert found.input_shapes == [[1, 3, 16, 16]] and 4 * 17_000 < found.memory_bytes < 4 * 25_000


def test_a_minimum_is_met_in_about_the_fewest_bytes(tmp_path):
    assert 25 <= facts(tmp_path, snr_db=25).snr_db < 28
    assert 40 <= facts(tmp_path).snr_db < 43
    assert facts(tmp_path, agreement=0.95).agreement >= 0.95


def test_with_no_samples_nothing_is_claimed_of_the_match(tmp_path):
    found = facts(tmp_path, None)
    assert (found.snr_db, found.agreement, found.exact) == (None, None, False) and found.bytes < 20_000


@pytest.mark.parametrize("settings", [{"budget": 500}, {"budget": "6 KB", "snr_db": 35}])
def test_the_budget_that_a_refusal_names_is_enough(tmp_path, settings):
    with pytest.raises(upmass.JobError) as refusal:
        facts(tmp_path, **settings)
    enough = re.search(r"Raise budget to (\d+ KB)", str(refusal.value))[1]
    assert facts(tmp_path, **settings | {"budget": enough}).snr_db >= settings.get("snr_db", 20)


def test_a_large_network_that_is_far_from_its_budget_is_sent_to_training_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(shrinking, "MANY_WEIGHTS", 10_000)
    monkeypatch.delattr(shrinking.Shrinker, "_round_finely")  # the slow part
    with pytest.raises(upmass.JobError, match=r"(?s)cannot fit it in 1,300 bytes: a first try.*train = true"):
        facts(tmp_path, budget=1300, snr_db=25)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (SAMPLES.transpose(0, 2, 3, 1), r"shape \(90, 16, 16, 3\).*Save them as \(samples, 3, 16, 16\)"),
        (SAMPLES[0], r"shape \(3, 16, 16\)"),
        (SAMPLES[:2], "There are 2 samples"),
        (SAMPLES * 0, "Every value in the samples is the same"),
        (SAMPLES * np.nan, "NaN"),
        (SAMPLES.astype(complex), "real numbers"),
        (np.array([{}]), "not a whole .npy"),
    ],
)
def test_wrong_samples_are_named(tmp_path, samples, message):
    with pytest.raises(upmass.JobError, match=f"(?s){message}"):
        facts(tmp_path, samples)


def test_samples_as_people_save_them_give_the_same_bytes(tmp_path):
    forms = [SAMPLES, SAMPLES.astype("float64"), SAMPLES[:, None], np.asfortranarray(SAMPLES)]
    found = [facts(tmp_path / str(number), form, budget="9 KB") for number, form in enumerate(forms)]
    assert found == found[:1] * len(forms)


def test_a_folder_of_images_serves_as_samples(tmp_path):
    write_models(tmp_path, {"net": classifier()}, samples="tiles")
    (tmp_path / "tiles/forest").mkdir(parents=True)
    for number, x in enumerate((SAMPLES[:30] * 40 + 128).clip(0, 255).astype("uint8")):
        Image.fromarray(x.transpose(1, 2, 0)).save(tmp_path / f"tiles/forest/{number}.PNG")
    (tmp_path / "tiles/._0.png").write_bytes(b"what macOS leaves in an archive")
    Image.new("RGB", (20, 16)).save(tmp_path / "tiles/wide.png")
    with pytest.raises(upmass.JobError, match=r"wide\.png is 16 high and 20 wide"):
        upmass.check(tmp_path)
    (tmp_path / "tiles/wide.png").unlink()
    assert upmass.check(tmp_path).models[0].samples == 10


def test_a_model_that_takes_uint8_gets_its_images_unscaled(tmp_path):
    b = Builder()
    x = b("Cast", b.input("n", 3, 4, 4, dtype=TensorProto.UINT8), to=TensorProto.FLOAT)
    for number in range(3):
        Image.new("RGBA", (4, 4), (200, 200, 7 + number, 99)).save(tmp_path / f"{number}.png")
    (samples,) = read_samples(
        tmp_path, convert(to_graph(b.model(b("Relu", x)))), ModelSpec(file="m"), print
    ).values()
    assert samples.shape == (3, 3, 4, 4) and samples[..., 0, 0].min(0).tolist() == [200, 200, 7]


@given(
    st.lists(st.tuples(st.sampled_from(["same", "exact", "codes"]), st.integers(1, 9))), st.integers(0, 99)
)
def test_a_weights_file_gives_back_what_was_written(kinds, seed):
    rng = np.random.default_rng(seed)
    sent = {str(at): rng.normal(size=(rows, 3)).astype("float32") for at, (_, rows) in enumerate(kinds)}
    changes = dict.fromkeys(sent)
    for (name, values), (kind, rows) in zip(sent.items(), kinds, strict=True):
        codes = rng.choice([0, 1, -1, 300, weights.MAX_CODE, -weights.MAX_CODE], values.shape).astype("int16")
        steps = rng.random(rng.choice([1, rows])).tolist()
        if seed % 2:
            steps = weights.Rounded.log_steps(codes, np.power(steps, 20)).steps
        changes[name] = {"same": None, "exact": -values, "codes": weights.Rounded(codes, steps)}[kind]
    read = weights.decode(weights.encode(changes, {}, log_steps=seed % 2), sent)
    np.testing.assert_equal(weights.apply(read, sent), weights.apply(changes, sent))
