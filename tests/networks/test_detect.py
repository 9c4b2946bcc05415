"""`frames.detect`: decoding on the GPU, and one box for each object across tiles."""

import numpy as np
import pytest

from support.networks import Board, Builder, classifier, write_models
from upmass.builder import build_job
from upmass.networks import calibration
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph
from upmass.networks.tasks import Task
from upmass_onboard import nn_boxes

IMPORT = "from upmass_onboard import files, frames, nn"
# A tile's pixels are the detector's output as they are, so that a frame can say what each tile finds.
BOXES, FIELDS = 40, 7


def echo(transposed=False, batch="n"):
    b = Builder()
    x = b("Squeeze", b("Mul", b.input(batch, 1, BOXES, FIELDS), 1.0), [1])
    return b.model(b("Transpose", x, perm=[0, 2, 1]) if transposed else x)


@pytest.fixture(scope="module")
def detect(python36, kernel_cache, tmp_path_factory):
    models = {"v5": echo(), "v8": echo(transposed=True, batch=2), "tiles": classifier()}
    job = write_models(tmp_path_factory.mktemp("job"), models, f"{IMPORT}\nframes.detect")
    board = Board(python36, kernel_cache).stage(job)

    def detect(name, frame, options="overlap=0"):
        np.float32(frame).tofile(board.folder / "frame")
        call = f"frames.detect(nn.load({name!r}), files.load('frame', 'float32', {frame.shape}), {options})"
        step = board.run(f"{IMPORT}\nprint(json.dumps({call}))")
        return step.output if step.status else np.reshape(step.value, (-1, 6))

    with board:
        yield detect


def frame_of(*tiles):
    """Tiles one below the other, each with these rows of the output and zeros for the rest."""
    frame = np.zeros((len(tiles), BOXES, FIELDS))
    for tile, rows in zip(frame, tiles, strict=True):
        tile[BOXES - len(rows) :] = np.reshape(rows, (-1, FIELDS))
    return frame.reshape(-1, FIELDS)


def test_yolov8s_best_class_is_thresholded_and_suppressed_within_its_class(detect):
    first = [
        [3, 10, 4, 8, 0.1, 0.9, 0.2],
        [3, 11, 4, 8, 0.1, 0.8, 0.2],  # the same object again
        [3, 11, 4, 8, 0.1, 0.2, 0.7],  # another class in its place
        [3, 30, 4, 8, 0.2, 0.2, 0.2],
    ]
    found = detect("v8", frame_of(first, [], [[5, 20, 8, 6, 0.25, 0, 0]]))
    np.testing.assert_allclose(
        found, [[1, 6, 5, 14, 0.9, 1], [1, 7, 5, 15, 0.7, 2], [1, 97, 7, 103, 0.25, 0]], rtol=1e-6
    )


def test_yolov5s_score_is_that_of_an_object_times_that_of_its_class(detect):
    frame = frame_of([[3, 10, 4, 8, 0.5, 0.2, 0.9], [3, 30, 4, 8, 0.9, 0.4, 0.1]])
    np.testing.assert_allclose(detect("v5", frame, "threshold=0.4"), [[1, 6, 5, 14, 0.45, 1]], rtol=1e-6)
    assert not detect("v5", frame, "threshold=0.5").size


def test_pixels_beyond_a_small_frame_and_nan_are_black(detect):
    frame = np.array([[2, 1, 2, 2, np.nan, 0.3], [2, 1, 1, 1, 0, 0.5]])
    np.testing.assert_allclose(detect("v8", frame), [[1.5, 0.5, 2.5, 1.5, 0.5, 1], [1, 0, 3, 2, 0.3, 1]])
    assert not detect("v5", np.array([[2, 1, 2, 2, 1.0]])).size


@pytest.mark.parametrize(
    ("name", "frame", "options", "message"),
    [
        ("tiles", np.zeros((16, 16, 3)), "", "neither YOLOv8's"),
        ("v8", frame_of([[3, 10, 4, 8, 0, 7, 0]]), "", "with the score 7: it must give pixels, and scores"),
        ("v8", frame_of([[0.5, 0.5, 0.1, 0.2, 1, 0, 0]]), "", "a box of 0.1 by 0.2"),
        ("v8", frame_of([]), "threshold=25", "must be from 0 to 1"),
        ("v8", frame_of([]), "overlap=0.2", "the overlap must be in pixels"),
    ],
)
def test_mistakes_are_named(detect, name, frame, options, message):
    assert message in detect(name, frame, options)


@pytest.mark.parametrize("overlap", [0, 7, 20, 60])
@pytest.mark.parametrize("seed", range(20))
def test_objects_of_any_size_give_one_box_each_wherever_the_tiles_cut_them(seed, overlap):
    rng, side = np.random.default_rng(seed), 100
    size, objects = rng.integers(50, 500, 2), []
    for _ in range(30):
        corner = rng.integers(0, size - 6)
        box = np.r_[corner, np.minimum(corner + rng.integers(6, rng.choice([30, 260]), 2), size)]
        if all((box[:2] > other[2:] + 8).any() or (other[:2] > box[2:] + 8).any() for other in objects):
            objects.append(box)
    lefts, tops = ([*range(0, length - side, side - overlap), max(length - side, 0)] for length in size)
    found = {}
    for tile in [(x, y, x + side, y + side) for x in lefts for y in tops]:
        parts = [np.r_[np.maximum(box[:2], tile[:2]), np.minimum(box[2:], tile[2:])] for box in objects]
        found[tile] = [(*part, rng.random(), 0) for part in parts if (part[2:] > part[:2]).all()]
    boxes = nn_boxes.join(found, (0, 0, *size), 0.45)
    assert sorted(box[:4] for box in boxes) == sorted(map(tuple, objects))


def test_neighbours_that_one_tile_tells_apart_stay_apart():
    first, second = (70, 10, 110, 40, 0.9, 0), (75, 22, 115, 52, 0.8, 0)
    pieces = [(70, 10, 100, 40, 0.95, 0), (75, 22, 100, 52, 0.95, 0)]
    found = {(0, 0, 100, 100): pieces, (60, 0, 160, 100): [first, second]}
    assert nn_boxes.join(found, (0, 0, 160, 100), 0.45) == [first, second]


def test_a_sliver_is_dropped_only_if_another_tile_saw_all_around_it():
    sliver, piece = (90, 10, 100, 30, 0.9, 0), (50, 60, 100, 80, 0.8, 0)
    found = {(0, 0, 100, 100): [sliver, piece], (80, 0, 180, 100): []}
    assert nn_boxes.join(found, (0, 0, 180, 100), 0.45) == [piece]


def test_the_rounding_takes_care_of_scores_although_places_are_larger_numbers():
    b = Builder()
    x = b.input("n", 3, 8, 8)
    places, scores = b("Add", b("Mul", b.conv(x, 3, 4), 8.0), 160.0), b("Sigmoid", b.conv(x, 3, 1))
    lowered = convert(to_graph(b.model(b("Reshape", b("Concat", places, scores, axis=1), [0, 5, 64]))))
    layers, batch = calibration.find_layers(lowered), {x: b.rng.normal(size=(4, 3, 8, 8)).astype("float32")}
    calibration.measure_steps(lowered, layers, [batch], Task("detect", []), lambda: None)
    # By the errors of the output as it comes, the scores' steps would be five times as coarse as the places'.
    assert layers[1].step < layers[0].step


def test_a_job_pays_only_for_the_calls_that_it_names(tmp_path, kernel_cache):
    def extras(call):
        job = write_models(tmp_path, {"net": echo()}, f"{IMPORT}\nframes.{call}")
        names = {path.split("/")[-1].split(".")[0] for path in build_job(job, kernel_cache).release.files}
        return names & {"nn_maps", "nn_paste", "nn_detect", "nn_boxes", "nn_candidates"}

    assert extras("classify") == set()
    assert extras("stitch") == {"nn_maps", "nn_paste"}
    assert extras("detect") == {"nn_detect", "nn_boxes", "nn_candidates"}
    assert extras("classify\ngetattr(frames, input())") == extras("stitch") | extras("detect")
