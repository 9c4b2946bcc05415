"""`upmass.evaluate`, on networks whose answers can be read off their pixels."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import upmass
from support.networks import Builder, by_onnxruntime, classifier, smooth_images, write_models
from upmass.networks import boxes
from upmass.networks.evaluation import box_labels
from upmass.networks.evaluation.labels import Dataset

RGB = ["red", "green", "blue"]


def save(file, pixels):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, "uint8")).save(file)


def brightest_band(pooled):
    b = Builder()
    x = b("Conv", b.input("n", 3, 8, 8), np.eye(3).reshape(3, 3, 1, 1))
    return b.model(b("Flatten", b("GlobalAveragePool", x)) if pooled else b("Softmax", x, axis=1))


def square_finder():
    """Each cell of 8 by 8 pixels is a box, whose score is its brightness."""
    b = Builder()
    scores = b("Conv", b.input(1, 1, 32, 32), np.full((1, 1, 8, 8), 1 / 64), strides=[8, 8])
    y, x = np.mgrid[4:32:8, 4:32:8].reshape(2, 16)
    scores, places = b("Reshape", scores, [1, 1, 16]), np.stack([x, y, x * 0 + 8.0, x * 0 + 8.0])[None]
    return b.model(b("Concat", places, scores, axis=1))


def test_the_saved_network_gives_the_match_that_is_reported(tmp_path):
    x, model = smooth_images(150, seed=3), classifier()
    np.save(tmp_path / "s.npy", smooth_images(30))
    np.save(tmp_path / "x.npy", x)
    write_models(tmp_path, {"net": model}, samples="s.npy", budget="9 KB")
    files = {"onnx": tmp_path / "flown.onnx", "html": tmp_path / "page.html"}
    for _ in range(2):
        found = upmass.evaluate(tmp_path, data=tmp_path / "x.npy", **files)
    onnx.checker.check_model(files["onnx"], full_check=True)
    (flown,), (wanted,) = by_onnxruntime(onnx.load(files["onnx"]), x), by_onnxruntime(model, x)
    differing = np.flatnonzero(flown.argmax(1) != wanted.argmax(1))
    assert found.agreement == pytest.approx(1 - len(differing) / 150, abs=1e-4) and found.agreement < 1
    assert found.snr_db == pytest.approx(
        10 * np.log10(np.sum(wanted**2) / np.sum((flown - wanted) ** 2)), abs=0.1
    )
    assert found.worst and {each.sample for each in found.worst} <= {f"row {at}" for at in differing}
    assert files["html"].read_text().count('<img src="data:image/jpeg') == len(found.worst)
    with pytest.raises(upmass.InputError, match="not a network that --onnx saved"):
        upmass.evaluate(tmp_path, onnx=tmp_path / "net.onnx")


def test_data_that_holds_the_models_own_samples_is_pointed_out(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3))
    np.save(tmp_path / "s.npy", pixels[:9].transpose(0, 3, 1, 2) / 255)
    for number in range(5, 12):
        save(tmp_path / f"data/{number}.png", pixels[number])
    write_models(tmp_path, {"net": brightest_band(True)}, samples="s.npy")
    (note,) = upmass.evaluate(tmp_path, data=tmp_path / "data").notes
    assert note.startswith("4 of these are samples that it was rounded on")


def test_class_folders_give_accuracy_and_confusion(tmp_path):
    for name, bands in {"Red": [0, 0, 1], "blue": [2]}.items():
        for number, band in enumerate(bands):
            save(tmp_path / f"data/{name}/{number}.png", np.tile(np.eye(3)[band] * 99, (8, 8, 1)))
    (tmp_path / "data/blue/left.webp").touch()
    write_models(tmp_path, {"net": brightest_band(True)}, exact=True, classes=RGB)
    found = upmass.evaluate(tmp_path, data=tmp_path / "data")
    assert (found.measure, found.flown.value, found.flown.by_class) == ("accuracy", 0.75, [0.6667, None, 1])
    assert found.original.confusion == [[2, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert "without blue/left.webp" in found.notes[0]
    (tmp_path / "data/blue").rename(tmp_path / "data/bleu")
    with pytest.raises(upmass.InputError, match="bleu is named after none"):
        upmass.evaluate(tmp_path, data=tmp_path / "data")


@pytest.mark.parametrize("form", ["grey", "palette", "colour"])
def test_masks_give_mean_iou_with_each_pixel_counted_once(tmp_path, form):
    answer = np.zeros((8, 12), int)
    answer[:, 6:] = 2
    mask = answer.copy()
    mask[:, 6], mask[:, 0] = 0, 255
    save(tmp_path / "data/images/a.png", np.eye(3)[answer] * 200)
    image = Image.fromarray(mask.astype("uint8")).convert(
        {"grey": "L", "palette": "P", "colour": "RGB"}[form]
    )
    if form == "palette":
        image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    (tmp_path / "data/masks").mkdir()
    image.save(tmp_path / "data/masks/a.png")
    found = upmass.evaluate(write_models(tmp_path, {"net": brightest_band(False)}), data=tmp_path / "data")
    assert found.flown.confusion == [[40, 0, 8], [0, 0, 0], [0, 0, 40]]
    assert (found.measure, found.flown.value) == ("mean IoU", pytest.approx(40 / 48, abs=1e-4))


COCO = {
    "images": [{"id": 7, "file_name": "C:\\set\\a.png", "width": 58, "height": 20}],
    "categories": [{"id": 0, "name": "set"}, {"id": 3, "name": "Ship"}],
    "annotations": [{"image_id": 7, "category_id": 3, "bbox": [x, 8, 8, 8]} for x in (0, 42)],
}
YOLO = "".join(f"0 {x / 58} 0.6 {8 / 58} 0.4\r\n" for x in (4, 46))


@pytest.fixture
def ships(tmp_path):
    """A frame of two tiles, with two ships, and between their scores something that is none."""
    frame = np.zeros((20, 58))
    frame[8:16, :8], frame[:8, 16:24], frame[8:16, 42:50] = 250, 200, 30
    save(tmp_path / "data/images/a.png", frame)
    (tmp_path / "data/labels").mkdir()
    return write_models(tmp_path, {"net": square_finder()}, exact=True, task="detect", classes=["ship"])


@pytest.mark.parametrize(("name", "text"), [("labels/a.txt", YOLO), ("all.json", json.dumps(COCO))])
def test_boxes_in_either_form_give_ap50(ships, name, text):
    (ships / "data" / name).write_text(text, "utf-8-sig")
    for data in ("data", "data/images"):
        found = upmass.evaluate(ships, data=ships / data)
        assert (found.measure, found.boxes) == ("AP50", (2, 2, 0))
        assert found.flown.value == pytest.approx((51 + 50 * 2 / 3) / 101, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels/a.txt", "0 4 12 8 8", "Line 1 .* not a label in YOLO's form"),
        ("labels/a.txt", "\n1 .5 .5 .1 .1", "Line 2 .* has the class 1"),
        ("all.json", json.dumps(COCO).replace("58", "116"), "but all.json says 20 and 116"),
        ("all.json", json.dumps(COCO).replace("bbox", "box"), "at annotations.0.bbox"),
    ],
)
def test_wrong_labels_are_refused(ships, name, text, message):
    (ships / "data" / name).write_text(text)
    with pytest.raises(upmass.InputError, match=message):
        upmass.evaluate(ships, data=ships / "data")


@pytest.mark.parametrize(
    ("name", "text", "number"),
    [
        ("data.yaml", "nc: 2\nnames: [buoy, Ship]", 1),
        ("data.yaml", "names:\n  1: ship\n  0: buoy", 1),
        ("labels/classes.txt", "buoy\r\nship\r\n", 1),
        ("data.yaml", "names: [a, b", 0),
    ],
)
def test_yolos_classes_are_matched_by_name(tmp_path, name, text, number):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text("0 .5 .5 .1 .1")
    (tmp_path / name).write_text(text)
    image, notes = tmp_path / "images/a.png", []
    read = box_labels.boxes(Dataset(tmp_path, [image], None, ["ship", "buoy"], 2, notes.append))
    assert read(image, (10, 10))[0, 5] == number and len(notes) == 1


def test_a_detector_is_rounded_to_a_minimum_on_its_boxes(tmp_path):
    cells = np.random.default_rng(0).random((90, 1, 4, 4))
    np.save(tmp_path / "s.npy", cells.repeat(8, 2).repeat(8, 3))
    np.save(tmp_path / "dark.npy", cells.repeat(8, 2).repeat(8, 3) / 5)
    settings = {"task": "detect", "agreement": 0.97}
    (facts,) = upmass.check(
        write_models(tmp_path, {"net": square_finder()}, samples="s.npy", **settings)
    ).models
    total, kept, added = facts.boxes
    assert total == pytest.approx(30 * 16 * 0.75, rel=0.1)
    assert 0.97 <= facts.agreement == pytest.approx(2 * kept / (total + kept + added), abs=1e-4)
    with pytest.raises(upmass.JobError, match="finds no box"):
        upmass.check(write_models(tmp_path, {"net": square_finder()}, samples="dark.npy", **settings))


def test_a_box_in_a_crowd_counts_neither_way():
    ship, crowd = np.array([[0, 0, 9, 9, 0, 0.0]]), np.array([[20, 20, 90, 90, 1, 0.0]])
    found = np.array([[30, 30, 39, 39, 0.9, 0], [0, 0, 9, 9, 0.8, 0]])
    assert boxes.average_precisions([found], [ship], [crowd]) == {0: 1}
    assert boxes.average_precisions([found], [ship], [crowd[:0]]) == {0: 0.5}
