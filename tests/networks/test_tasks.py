"""A model's task, its classes, and how pixels become its input."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import upmass
from support.networks import Builder, classifier, write_models
from upmass.job import ModelSpec
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph
from upmass.networks.samples import read_samples
from upmass.networks.tasks import find_task


def ending(*operators, channels=4):
    b = Builder()
    x = b.conv(b.input("n", 3, 32, 32), 3, channels)
    for op, *inputs, attributes in operators:
        x = b(op, x, *inputs, **attributes)
    return b.model(x)


def rows(*shape):
    size = int(np.prod(shape))
    cut = ("Slice", [0], [size], [1], {})
    return ending(("Flatten", {}), cut, ("Reshape", [-1, *shape], {}))


@pytest.mark.parametrize(
    ("model", "settings", "kind", "count"),
    [
        (classifier(), {}, "classify", 5),
        (classifier(), {"task": "regress"}, "regress", None),
        (rows(1), {}, "regress", None),
        (ending(), {}, "regress", None),
        (ending(), {"agreement": 0.9}, "segment", 4),
        (ending(("Softmax", {"axis": 1})), {}, "segment", 4),
        (ending(("ArgMax", {"axis": 1, "keepdims": 0})), {}, "segment", 4),
        (ending(("Sigmoid", {}), channels=1), {"task": "segment"}, "segment", 1),
        (rows(6, 21), {}, "detect", 2),
        (rows(63, 6), {}, "detect", 1),
        (rows(6, 20), {}, "regress", None),
    ],
)
def test_the_task_is_inferred(model, settings, kind, count):
    task = find_task(convert(to_graph(model)), ModelSpec(file="m", samples="s", **settings), {})
    assert (task.kind, task.class_count) == (kind, count)


def test_samples_are_read_as_the_job_says_and_what_is_not_read_is_named(tmp_path):
    for number in range(3):
        Image.new("RGBA", (16, 16), (10, 20, 30 + number, 40)).save(tmp_path / f"{number}.png")
    Image.new("RGB", (16, 16)).save(tmp_path / "left.bmp")
    (tmp_path / "0.txt").write_text("a label")
    (tmp_path / "masks").mkdir()
    Image.new("L", (16, 16)).save(tmp_path / "masks/0.png")
    spec, notes = ModelSpec(file="m", bands=[2, 0, 0], scale=0.1, mean=[1, 2, 3], std=2), []
    (samples,) = read_samples(tmp_path, convert(to_graph(classifier())), spec, notes.append).values()
    assert samples[..., 0, 0].min(0).tolist() == pytest.approx([1, -0.5, -1])
    assert len(notes) == 1 and notes[0].endswith("without left.bmp.") and len(samples) == 3
    pixels = np.uint8([[10, 20, 30 + number, 40] for number in range(3)])
    np.save(tmp_path / "s.npy", np.tile(pixels.reshape(3, 4, 1, 1), (16, 16)))
    (stored,) = read_samples(tmp_path / "s.npy", convert(to_graph(classifier())), spec, notes.append).values()
    np.testing.assert_array_equal(np.sort(stored, 0), np.sort(samples, 0))


def test_the_board_knows_the_use_and_new_names_start_no_rounding(board, tmp_path):
    model = classifier()
    helper.set_model_props(model, {"names": str(dict(enumerate("abcde")))})
    settings = {"exact": True, "samples": "s.npy", "mean": [1, 2, 3], "std": 2, "bands": [2, 1, 0]}
    np.save(tmp_path / "s.npy", np.linspace(-2, 3, 4 * 768).reshape(4, 3, 16, 16))
    script = """
import json
from upmass_onboard import nn
n = nn.load("net")
print(json.dumps([n.task, n.classes, n.bands, n.scale, n.mean, n.std, n.input_ranges]))
"""
    found = board.stage(write_models(tmp_path, {"net": model}, **settings)).run(script).value
    assert found == ["classify", list("abcde"), [2, 1, 0], None, [1, 2, 3], 2, [[-2, 3]]]
    (tmp_path / "s.npy").unlink()
    write_models(tmp_path, {"net": model}, classes=list("vwxyé"), **settings)
    assert board.stage(tmp_path).run(script).value[1] == list("vwxyé")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mean": [1, 2]}, "mean has 2 numbers, and the model takes 3"),
        ({"std": [1, 0, 1]}, "divided by it"),
        ({"mean": "0.5"}, "not a number or a list"),
        ({"classes": ["a"]}, "1 names, and the model has scores for 5"),
        ({"task": "detect"}, "neither YOLOv8's"),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(tmp_path, settings, message):
    with pytest.raises(upmass.JobError, match=message):
        upmass.check(write_models(tmp_path, {"net": classifier()}, exact=True, **settings))
