"""`train = true`: tiny networks that are trained on the CPU, and the channels that then go."""

import shutil
import sys
import time

import numpy as np
import pytest
import torch

import upmass
from support.networks import Builder, assert_close, by_onnxruntime, fine_tuned, write_models
from upmass.core.progress import Progress
from upmass.job import ModelSpec
from upmass.networks import channels, decoded, store
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph
from upmass.networks.reference import Reference
from upmass.networks.tasks import Task, find_task
from upmass.networks.training import trainer
from upmass.networks.training.loop import STAGES, TrainingLoop
from upmass.networks.training.loss import DistillationLoss
from upmass.networks.training.quantised_network import PlainWeights, QuantisedNetwork
from upmass.networks.training.time_estimate import TimeEstimate

X = np.random.default_rng(0).normal(size=(96, 3, 2, 2)).repeat(2, 2).repeat(2, 3).astype("float32")
SETTINGS = {"samples": "samples.npy", "budget": 1750, "train": True, "task": "classify", "agreement": 0.7}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Other threads would only wait for each other, on a network so small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setattr(trainer, "MIN_STEPS", 200)
    monkeypatch.setattr(trainer, "STEPS_PER_ROOT", 0)
    monkeypatch.setattr(trainer, "MAX_BATCH", 32)
    yield
    torch.set_num_threads(threads)


def tiny(batch="n"):
    b = Builder()
    x = b("Relu", b.conv(b.input(batch, 3, 4, 4), 3, 16, strides=[2, 2]))
    x = b("Flatten", b("GlobalAveragePool", b("Relu", b.conv(x, 16, 32))))
    dense = b.random(3, 32) * 10
    return b.model(b("Gemm", x, dense - dense.mean(1, keepdims=True), b.random(3) / 10, transB=1))


def job_with(folder, model, **settings):
    write_models(folder, {"net": model}, **SETTINGS | settings)
    np.save(folder / "samples.npy", X)
    return folder


class Listener(Progress):
    def __init__(self, stop_at=None):
        self.stop_at, self.notes, self.stages = stop_at, [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, task, done, total):
        self.stages.append(done)
        if done == self.stop_at:
            raise KeyboardInterrupt


def test_it_resumes_fits_flies_and_is_updated(tmp_path, board, monkeypatch):
    model, folder = tiny(), tmp_path / "compiled/models/net"
    job = job_with(tmp_path, model)
    with pytest.raises(KeyboardInterrupt):
        upmass.check(job, progress=(first := Listener(stop_at=40)))
    (facts,) = upmass.check(job, progress=(second := Listener())).models
    assert "training takes about" in first.notes[0] and "resumes at 40%" in second.notes[0]
    assert second.stages[0] == 40
    assert facts.bytes <= 1750 and facts.agreement > 0.8
    assert facts.multiply_adds < 0.9 * (4 * 16 * 27 + 4 * 32 * 144)

    def on_board():
        return board.outputs(job, {"net": [[X[:32]]]})["net"][0][0]

    def error(found, original):
        return np.std(found - by_onnxruntime(original, X[:32])[0])

    base, chain = on_board(), store.read(folder)
    network = decoded.with_channels(convert(to_graph(model)), chain.channels)
    on_ground = Reference(network.graph, network.graph.outputs, list(network.weights))
    assert_close([base], on_ground.run({"x0": X[:32]}, decoded.sent_weights(network, chain)))

    store.mark_deployed(folder, lambda key: True)
    tuned = fine_tuned(model, 0.5)
    job_with(tmp_path, tuned, update_budget=700)
    assert upmass.check(job).models[0].update_bytes[0] <= 700
    assert store.read(folder).weights[0] == chain.weights[0]
    assert error(on_board(), tuned) < 0.7 * error(base, tuned)

    # Whoever has compiled/ needs no torch, and whoever has not is told how to get it.
    for name in [name for name in sys.modules if name.startswith("upmass.networks.training")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    upmass.check(job)
    record = folder / "model.json"  # as it is after deploys to a twin alone
    record.write_text(record.read_text().replace('"deployed": true', '"deployed": false'))
    assert upmass.check(job).models[0].update_bytes
    shutil.rmtree(folder)
    with pytest.raises(upmass.JobError, match=r'pip install "upmass\[train\]"'):
        upmass.check(job)


def test_the_other_layers_are_trained_if_a_new_head_alone_falls_short(tmp_path, monkeypatch):
    model = tiny()
    upmass.check(job_with(tmp_path, model, train=False, budget="9 KB"))
    store.mark_deployed(tmp_path / "compiled/models/net", lambda key: True)
    model.graph.initializer[-2].CopyFrom(fine_tuned(model, 0.5).graph.initializer[-2])
    monkeypatch.setattr(trainer, "MIN_STEPS", 1)
    job_with(tmp_path, model, budget="9 KB", snr_db=100)
    with pytest.raises(upmass.JobError, match="too poorly"):
        upmass.check(tmp_path, progress=(heard := Listener()))
    assert ["training takes" in note for note in heard.notes if "slowed" not in note] == [True, False, True]


def test_a_network_with_no_batch_and_no_classes_is_trained_too(tmp_path):
    b = Builder()
    x = b("Tanh", b("ConvTranspose", b.input(1, 3, 4, 4), b.random(3, 8, 2, 2), strides=[2, 2]))
    # Its rows are not independent, so each sample is taken whole.
    y = b("ReduceMean", b.conv(x, 8, 8), axes=[0], keepdims=0)
    write_models(tmp_path, {"net": b.model(y)}, samples="samples.npy", budget=1500, train=True)
    np.save(tmp_path / "samples.npy", X[:, None])
    (facts,) = upmass.check(tmp_path).models
    assert facts.bytes <= 1500 and facts.snr_db > 15


def test_the_estimate_of_time_counts_measuring_the_size():
    network = QuantisedNetwork([PlainWeights("w", torch.ones(1, 4), torch.zeros(4), torch.ones(1))])

    def slow_size():
        time.sleep(0.05)
        return 100

    loop = TrainingLoop(network, network.latent.sum, slow_size, budget=100, steps=STAGES, rate=0.1)
    assert loop.estimate_seconds(stage=40) >= 0.05 * (STAGES - 40)


@pytest.mark.parametrize("later_stage_seconds", [0.7, 1.8])
def test_the_last_time_that_is_announced_is_close_to_the_real_one(later_stage_seconds):
    estimate, now, ends = TimeEstimate(0, announced=70), 0, [70]
    for stage in range(1, STAGES + 1):
        now += 0.7 if stage < 30 else later_stage_seconds
        if left := estimate.correction(now, STAGES - stage):
            ends.append(now + left)
    assert abs(ends[-1] - now) < 30
    assert len(ends) == (1 if later_stage_seconds == 0.7 else 3)


def test_in_ci_a_long_training_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(trainer, "MIN_STEPS", 10**8)
    monkeypatch.setattr(trainer, "MAX_STEPS", 10**8)
    with pytest.raises(upmass.JobError, match=r"(?s)hours on .*this is CI.*commit compiled/"):
        upmass.check(job_with(tmp_path, tiny()))
    monkeypatch.setenv("UPMASS_TRAIN_IN_CI", "1")
    with pytest.raises(KeyboardInterrupt):
        upmass.check(tmp_path, progress=Listener(stop_at=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"budget": 600}, "cannot fit in 600 bytes"), ({"exact": True}, "cannot be exact")],
)
def test_what_training_cannot_do_is_refused_before_it(tmp_path, settings, message):
    with pytest.raises(upmass.JobError, match=message):
        upmass.check(job_with(tmp_path, tiny(), **settings), progress=Listener(stop_at=0))


@pytest.mark.parametrize(
    ("task", "shape", "last"),
    [
        ("classify", (5,), "Softmax"),
        ("segment", (3, 4, 4), "Identity"),
        ("segment", (1, 4, 4), "Sigmoid"),
        ("detect", (6, 20), "Identity"),
        ("detect", (20, 7), "Identity"),
        ("regress", (9,), "Identity"),
    ],
)
def test_each_tasks_distance_is_least_at_the_originals_answer(task, shape, last):
    b = Builder()
    lowered = convert(to_graph(b.model(b(last, b("Relu", b.input("n", *shape))))))
    found: Task = find_task(lowered, ModelSpec(file="m", task=task), {})
    torch.manual_seed(0)
    wanted, ours = torch.rand(2, 2, *shape) * 0.6 + 0.2
    ours = ours.clone().requires_grad_()
    loss = DistillationLoss(lowered, found)
    far = loss([ours], [wanted])
    far.backward()
    assert loss([wanted], [wanted]) < loss([(ours + wanted) / 2], [wanted]) < far
    assert ours.grad.all()


@pytest.mark.parametrize("seed", range(6))
def test_removing_unread_channels_changes_no_answer(seed):
    b = Builder(opset=(11, 17, 18)[seed % 3], seed=seed)

    def sparse(x, inputs, out):
        kept = (b.rng.random((out, 1, 1, 1)) < 0.7) & (b.rng.random((inputs, 1, 1)) < 0.4)
        return b("Conv", x, b.random(out, inputs, 1, 1) * kept, b.random(out))

    x = sparse(b.input("n", 3, 4, 4), 3, 16)
    halves = {"num_outputs": 2} if b.opset == 18 else {}
    left, right = b("Split", b("Mul", x, b("Sigmoid", x)), outputs=2, axis=1, **halves)
    wide = b("Conv", b("Relu", sparse(right, 8, 12)), b.random(12, 1, 3, 3), group=12, pads=[1] * 4)
    joined = b("Concat", left, b("Add", right, sparse(wide, 12, 8)), axis=1)
    pooled = b("Flatten", b("GlobalAveragePool", sparse(joined, 16, 10)))
    scores = b("MatMul", pooled, b.random(10, 4) * (b.rng.random((10, 1)) < 0.5))
    model = b.model(scores, b("Softmax", sparse(joined, 16, 3), axis=1))
    lowered = convert(to_graph(model))
    kept = channels.Channels(lowered.graph).read_by(lowered.weights)
    narrow = decoded.with_channels(lowered, channels.as_text(kept))
    assert sum(narrow.document["weights"]) < 0.8 * sum(lowered.document["weights"])
    assert_close(Reference(narrow.graph, narrow.graph.outputs).run({"x0": X}), by_onnxruntime(model, X))
