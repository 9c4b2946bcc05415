"""A model's base and its chain of updates, through deploys to the twin."""

import shutil

import numpy as np
import pytest

import upmass
from support.networks import by_onnxruntime, classifier, fine_tuned, smooth_images, write_models
from upmass.twin import BoardOptions, gateway
from upmass_onboard.nn_graph import read_weights

SCRIPT = """
import os
from upmass_onboard import files, nn
x = files.load(os.environ["INBOX"] + "/x", "float32").reshape(-1, 3, 16, 16)
files.save_npy(os.environ["OUTBOX"] + "/y.npy", nn.load("net")(x))
"""
X, BASE = smooth_images(20, seed=5), classifier()
TUNED, TUNED_AGAIN = fine_tuned(BASE, 0.1), fine_tuned(BASE, 0.1, seed=2)


class Project:
    def __init__(self, twin, folder):
        self.twin, self.job, self.settings = twin, folder / "job", twin.settings(folder / "home")
        self.compiled = self.job / "compiled/models/net"
        self.use(BASE)
        np.save(self.job / "samples.npy", smooth_images(60))

    def use(self, model, **settings):
        settings = {"samples": "samples.npy", "budget": "12 KB", "update_budget": "6 KB", **settings}
        write_models(self.job, {"net": model}, SCRIPT, **settings)

    def facts(self):
        return upmass.check(self.job, settings=self.settings).models[0]

    def files(self):
        return {file.name: file.read_bytes() for file in self.compiled.iterdir()}

    def deploy(self, satellite="FM1"):
        return upmass.deploy(satellite, self.job, settings=self.settings).runs[0]

    def flown(self, run):
        """The report, and the network's outputs."""
        self.twin.advance_until_idle()
        report = upmass.review(run.run_id, settings=self.settings)
        assert report.verdict == "pass", report.causes
        return report, np.load(next(file.path for file in report.files if file.name.endswith(".npy")))


@pytest.fixture
def project(tmp_path, python36, kernel_cache):
    (tmp_path / "inbox").mkdir()
    X.tofile(tmp_path / "inbox/x")
    with upmass.Twin(BoardOptions(kernel_cache, python36=python36), inbox=tmp_path / "inbox") as twin:
        yield Project(twin, tmp_path)


@pytest.fixture
def in_orbit(monkeypatch):
    """The twin no longer names itself, and so passes for Spire's service."""
    monkeypatch.setattr(gateway, "TWIN_HEADER", "Other")


def decibels(found, model):
    wanted = by_onnxruntime(model, X)[0]
    return 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))


def test_an_update_costs_its_budget_reaches_any_satellite_and_rolls_back_for_free(project):
    report, first = project.flown(project.deploy())
    (model,), facts = report.models, project.facts()
    assert (model.name, model.updates, model.self_check, model.snr_db) == ("net", 0, "passed", facts.snr_db)
    assert facts.bytes <= 12_000 and abs(decibels(first, BASE) - facts.snr_db) < 3

    project.use(TUNED)
    update = project.deploy()
    report, second = project.flown(update)
    assert update.uplink_bytes <= 6_500 and report.models[0].updates == 1
    assert decibels(second, TUNED) > decibels(first, TUNED) + 6
    assert project.facts().bytes == facts.bytes + project.facts().update_bytes[0]

    elsewhere = project.deploy("FM2")
    assert elsewhere.release == update.release
    np.testing.assert_array_equal(project.flown(elsewhere)[1], second)

    back = upmass.rollback("FM1", settings=project.settings).runs[0]
    assert back.uplink_bytes == 0
    np.testing.assert_array_equal(project.flown(back)[1], first)


def test_versions_that_were_never_deployed_are_dropped(project):
    project.facts()
    project.use(TUNED)
    assert project.facts().update_bytes == []
    project.deploy()
    base = project.files()["0.weights"]
    for model in (BASE, TUNED_AGAIN):
        project.use(model)
        assert len(project.facts().update_bytes) == 1
    project.deploy()
    project.use(fine_tuned(TUNED_AGAIN))
    assert len(project.facts().update_bytes) == 2 and project.files()["0.weights"] == base


def test_going_back_to_an_earlier_onnx_file_gives_its_release_again(project):
    first = project.deploy()
    project.use(TUNED)
    project.deploy()
    project.use(BASE)
    assert upmass.check(project.job, settings=project.settings).release == first.release


def test_a_teammate_flies_the_same_bytes_with_no_samples(project, tmp_path):
    project.deploy()
    project.use(TUNED)
    release = project.deploy().release
    copy = shutil.copytree(project.job, tmp_path / "copy", ignore=shutil.ignore_patterns("samples.npy"))
    assert upmass.check(copy).release == release


def test_a_teammates_new_weights_go_as_an_update_of_what_i_deployed(project, in_orbit, tmp_path):
    upmass.deploy("FM1", project.job, dry_run=True, settings=project.settings)
    assert b'"deployed": true' not in project.files()["model.json"]
    project.deploy()
    base = project.files()["0.weights"]
    project.use(TUNED)
    (facts,) = upmass.check(project.job, settings=project.twin.settings(tmp_path / "theirs")).models
    assert len(facts.update_bytes) == 1 and project.files()["0.weights"] == base


def test_a_twins_deploys_count_for_that_twin_alone(project):
    project.deploy()
    project.use(TUNED)
    assert len(project.facts().update_bytes) == 1
    project.deploy()
    assert b'"deployed": true' not in project.files()["model.json"]
    elsewhere = project.settings.model_copy(update={"api_url": "http://127.0.0.1:9"})
    assert upmass.check(project.job, settings=elsewhere).models[0].update_bytes == []


@pytest.mark.parametrize("settings", [{"update_budget": "6 KB"}, {}])
def test_layers_that_did_not_change_are_not_sent_again(project, settings):
    project.deploy()
    new_head = fine_tuned(BASE, 0)
    new_head.graph.initializer[-2].CopyFrom(fine_tuned(BASE, 0.5).graph.initializer[-2])
    write_models(project.job, {"net": new_head}, SCRIPT, samples="samples.npy", budget="12 KB", **settings)
    assert project.facts().snr_db > 20
    steps = read_weights(project.files()["1.weights"])[0]["steps"]
    assert steps[:6] == [None] * 6 and steps[6]


def test_a_look_at_exact_weights_loses_nothing_that_was_deployed(project):
    release = project.deploy().release
    write_models(project.job, {"net": TUNED}, SCRIPT)
    assert decibels(project.flown(project.deploy())[1], TUNED) > 100
    project.use(BASE)
    (project.job / "samples.npy").unlink()
    assert upmass.check(project.job, settings=project.settings).release == release


def test_a_new_budget_that_can_have_no_effect_is_warned_of(project):
    project.deploy()
    project.use(TUNED, budget="50 KB")
    assert "another budget" in str(upmass.check(project.job, settings=project.settings).warnings[0])


def test_settings_that_ask_no_more_of_deployed_weights_send_nothing(project):
    project.deploy()
    project.use(TUNED, update_budget="4 KB")
    release = project.deploy().release
    (project.job / "samples.npy").rename(project.job / "moved.npy")
    project.use(TUNED, update_budget="3 KB", samples="moved.npy")
    assert upmass.check(project.job, settings=project.settings).release == release
    project.use(TUNED, update_budget="6 KB", samples="moved.npy")
    assert len(project.facts().update_bytes) == 2


def test_new_samples_alone_start_no_rounding(project):
    project.facts()
    before = project.files()
    np.save(project.job / "samples.npy", smooth_images(60, seed=9))
    project.facts()
    assert project.files() == before


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (classifier(width=16), {}, "layers differ from the deployed model's"),
        (classifier(seed=7), {"update_budget": 900}, "Raise update_budget to"),
        (BASE, {"budget": "9 KB"}, "made for another budget"),
    ],
    ids=["another graph", "no room", "another budget"],
)
def test_what_cannot_be_an_update_offers_a_new_base_and_loses_nothing(project, model, settings, cause):
    project.deploy()
    before = project.files()
    project.use(model, **settings)
    with pytest.raises(upmass.JobError, match=f"(?s){cause}.*whole model again.*delete compiled/models/net"):
        project.facts()
    assert project.files() == before
    shutil.rmtree(project.compiled)
    assert project.facts().update_bytes == []


@pytest.mark.parametrize("name", ["0.weights", "graph.json", "model.json"])
def test_a_damaged_stored_model_is_not_rounded_again_unasked(project, name):
    project.facts()
    (project.compiled / name).write_bytes(project.files()[name][:-9])
    with pytest.raises(upmass.JobError, match=r"(?s)missing or damaged.*version control"):
        project.facts()
