"""Each task's own measure, its interval, and the minimum that it is held to."""

import json

import numpy as np
import pytest
from scipy import stats

import upmass
from support.networks import Builder, classifier, smooth_images, write_models
from upmass.core.progress import Progress
from upmass.networks import batches, boxes, metrics
from upmass.networks.conversion import convert
from upmass.networks.minimum_match import MinimumMatch
from upmass.networks.predictions import Prediction
from upmass.networks.reading import to_graph
from upmass.networks.store import Match
from upmass.networks.tasks import Task
from upmass.results import formatting


def compared(kind, found, wanted, **more):
    counter = metrics.MatchCounter(Task(kind, [], **more))
    for ours, theirs in zip(found, wanted, strict=True):
        counter.add(
            Prediction([np.array(11)], [np.array(ours)]), Prediction([np.array(10)], [np.array(theirs)])
        )
    return counter.match()


@pytest.mark.parametrize("same", [40, 37, 5])
def test_top_classes_have_wilsons_interval(same):
    match = compared("classify", [[0]] * same + [[1]] * (40 - same), [[0]] * 40)
    wanted = stats.binomtest(same, 40).proportion_ci(method="wilson")
    assert (match.agreement, match.samples) == (same / 40, 40)
    assert match.interval == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("count", [4, 30])
def test_an_interval_in_decibels_mostly_holds_the_truth(count):
    noises = np.random.default_rng(0).gamma(8, 1 / 8, (100, count))
    found = [metrics.interval(np.column_stack([x * 0 + 100, x]), metrics.decibels) for x in noises]
    assert 88 <= sum(low <= 20 <= high for low, high in found) < 100


def test_numbers_that_may_not_be_classes_are_judged_in_decibels():
    match = compared("classify", [[1]] * 9, [[1]] * 9, is_certain=False)
    assert (match.agreement, match.snr_db, match.interval) == (None, 20, (20, 20))


def test_numbers_that_may_be_no_classes_are_poor_only_by_their_decibels():
    found, wanted = [[0]] * 5 + [[1]] * 5, [[0]] * 2 + [[1]] * 8
    for is_certain, snr_db, is_poor in [(True, 16, True), (False, 16, False), (False, 14, True)]:
        match = compared("classify", found, wanted, is_certain=is_certain)
        assert MinimumMatch().finds_poor(match.model_copy(update={"snr_db": snr_db})) == is_poor


def test_a_mask_that_loses_its_rare_class_is_poor_though_most_pixels_agree():
    wanted = np.zeros((10, 10), int)
    wanted[0, :4] = 2
    match = compared("segment", [wanted * 0] * 3, [wanted] * 3)
    assert match.agreement == pytest.approx((0.96 + 0) / 2) and MinimumMatch().finds_poor(match)


def test_boxes_are_kept_once_and_only_in_their_class():
    ship, buoy = [0, 0, 10, 10, 0.9, 0], [20, 20, 30, 30, 0.8, 1]
    found = [[1, 0, 11, 10, 0.9, 0], [0, 1, 10, 11, 0.8, 0], [20, 20, 30, 30, 0.7, 0]]
    match = compared("detect", [found, [buoy]], [[ship, buoy], [buoy]])
    assert (match.boxes, match.agreement) == ((3, 2, 2), pytest.approx(4 / 7, abs=1e-4))
    assert formatting.match(match).startswith("2 of 3 boxes kept and 2 added, an F1 of 0.571 (95% interval: ")


def test_both_yolos_outputs_give_the_same_boxes_after_suppression():
    rows = np.array(
        [[5, 5, 10, 10, 0.5, 0.1], [6, 5, 10, 10, 0.8, 0], [6, 5, 10, 10, 0, 0.3], [50, 5, 4, 4, 0.2, 0]]
    )
    as_v5 = np.column_stack([rows[:, :4], np.full(4, 0.8), rows[:, 4:] / 0.8])
    for found in boxes.decode(rows.T, boxes_last=True), boxes.decode(as_v5, boxes_last=False):
        np.testing.assert_allclose(found, [[1, 0, 11, 10, 0.8, 0], [1, 0, 11, 10, 0.3, 1]])


@pytest.mark.parametrize(
    ("minimum", "match", "is_met"),
    [
        (MinimumMatch(), Match(snr_db=5, agreement=0.9), True),
        (MinimumMatch(), Match(snr_db=50, agreement=0.89), False),
        (MinimumMatch(), Match(snr_db=50, agreement=0.8, task="segment"), True),
        (MinimumMatch(40), Match(snr_db=50, agreement=0.84, task="detect"), False),
        (MinimumMatch(agreement=0.8), Match(snr_db=50, agreement=0.84, task="detect"), True),
        (MinimumMatch(), Match(snr_db=14.9), False),
        (MinimumMatch(10), Match(snr_db=14.9), True),
        (MinimumMatch(), Match(), True),
    ],
)
def test_a_poor_match_meets_only_a_lower_minimum(minimum, match, is_met):
    assert minimum.is_met_by(match) == is_met


def test_a_minimum_is_not_judged_on_a_few_samples(tmp_path):
    np.save(tmp_path / "s.npy", smooth_images(89))
    with pytest.raises(upmass.JobError, match=r"(?s)takes 30 held-out samples, not 29.*Give 90"):
        upmass.check(write_models(tmp_path, {"net": classifier()}, samples="s.npy", agreement=0.99))


def test_a_stored_model_with_a_poor_match_does_not_fly(tmp_path):
    upmass.check(write_models(tmp_path, {"net": classifier()}, exact=False))
    file = tmp_path / "compiled/models/net/model.json"
    record = json.loads(file.read_text())
    record["versions"][0]["match"] = {"snr_db": 9, "agreement": 0.6, "samples": 40}
    file.write_text(json.dumps(record))
    with pytest.raises(upmass.JobError, match=r"(?s)poorly: 9\.0 dB and 60\.0% of top.*set agreement"):
        upmass.check(tmp_path)


def test_no_copy_of_a_held_out_sample_is_rounded_on_or_counted(tmp_path):
    x = smooth_images(30)
    np.save(tmp_path / "s.npy", np.concatenate([x, x, x[..., ::-1], np.rot90(x, 1, (2, 3))]))
    with pytest.raises(upmass.JobError, match=r"takes 30 held-out samples, not 10\."):
        upmass.check(write_models(tmp_path, {"net": classifier()}, samples="s.npy", agreement=0.9))


@pytest.mark.parametrize(("rows", "count"), [(4, 90), (16, 186), (32, 186)])
def test_a_fixed_batch_holds_out_enough_for_a_minimum(rows, count):
    b = Builder()
    lowered = convert(to_graph(b.model(b("Relu", b.input(rows, 2)))))
    samples = {"x0": np.arange(2 * count, dtype="float32").reshape(-1, 2)}
    used, _, held_out, *_ = batches.for_training(lowered, samples)
    judged = np.concatenate([each["x0"] for each in held_out])
    assert len(judged) >= 30 and sorted([*judged[:, 0], *used["x0"][:, 0]]) == list(samples["x0"][:, 0])


def test_an_update_is_not_judged_on_what_its_base_was_trained_on():
    b = Builder()
    lowered, x = convert(to_graph(b.model(b("Relu", b.input("n", 2))))), np.arange(600, dtype="float32")
    base = batches.for_training(lowered, {"x0": x[:400].reshape(-1, 2)})
    update = batches.for_training(lowered, {"x0": x[4:].reshape(-1, 2)}, base.hashes)
    judged = np.concatenate([each["x0"] for each in update.held_out])
    assert len(judged) == 50 and not np.isin(judged, [*base.used["x0"], *update.used["x0"]]).any()


def test_a_detector_that_finds_nothing_in_its_samples_is_not_passed_on_its_decibels(tmp_path):
    b = Builder()
    model = b.model(b("Sigmoid", b("Sub", b("MatMul", b.input("n", 5, 8), b.random(8, 20)), np.float32(30))))
    np.save(tmp_path / "s.npy", np.random.default_rng(0).random((9, 5, 8)))
    with pytest.raises(upmass.JobError, match="finds no box"):
        upmass.check(write_models(tmp_path, {"net": model}, samples="s.npy", task="detect", budget="9 KB"))


def test_samples_of_one_class_are_pointed_out(tmp_path):
    b, notes, progress = Builder(), [], Progress()
    progress.note = notes.append
    model = b.model(b("Softmax", b("MatMul", b.input("n", 2), np.array([[1.0, -1], [1, -1]]))))
    np.save(tmp_path / "s.npy", np.random.default_rng(0).random((9, 2)))
    upmass.check(write_models(tmp_path, {"net": model}, samples="s.npy"), progress=progress)
    assert any("only one class" in note for note in notes)
