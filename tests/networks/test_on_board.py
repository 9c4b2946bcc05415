"""What the runtime does around a network: the self-check, batches, the choice of algorithms, and errors."""

import numpy as np
import pytest

from support.networks import Board, assert_close, by_onnxruntime, classifier, smooth_images, write_models

START = """
from upmass_onboard import cudnn, files, nn
x = files.load("x", "float32").reshape(-1, 3, 16, 16)
def answer():
    files.save_npy("y.npy", nn.load("net")(x))
    print("null")
def spoil(names, result):
    '''Make these calls do nothing and return this status.'''
    find = cudnn._cudnn.function
    cudnn._cudnn.function = lambda name: (lambda *arguments: result) if name in names else find(name)
"""
FUSED, PLAIN = "cudnnConvolutionBiasActivationForward", "cudnnConvolutionForward"
X = smooth_images(7)


@pytest.fixture(scope="module")
def staged(python36, kernel_cache, tmp_path_factory):
    job = write_models(tmp_path_factory.mktemp("job"), {"net": classifier()})
    with Board(python36, kernel_cache).stage(job) as board:
        X.tofile(board.folder / "x")
        yield board


def answered(staged, script):
    step = staged.run(START + script + "\nanswer()")
    assert step.value is None
    assert_close([np.load(staged.folder / "y.npy")], by_onnxruntime(classifier(), X))
    return step


def test_a_refused_fused_call_gives_way_to_the_plain_ones(staged):
    assert answered(staged, f"spoil([{FUSED!r}], 9)").said("models")[0]["self_check"] == "passed"


def test_a_fused_call_with_wrong_results_is_caught_and_avoided(staged):
    step = answered(staged, f"spoil([{FUSED!r}], 0)")
    assert step.said("models")[0]["self_check"] == "passed with plain calls"


@pytest.mark.parametrize(("status", "cause"), [(0, "where the ground computed"), (9, "NOT_SUPPORTED")])
def test_with_no_call_that_works_the_model_fails_by_name(staged, status, cause):
    step = staged.run(START + f"spoil([{FUSED!r}, {PLAIN!r}], {status})\nanswer()")
    assert step.status == 1 and "model net failed its self-check" in step.output and cause in step.output
    assert step.said("models")[0]["self_check"] == "failed"


def test_a_batch_is_split_to_fit_the_memory_that_is_free(staged):
    answered(
        staged,
        "gpu.memory_info = lambda: (120000, 2000000000)\nassert nn.load('net').batch_size([x.shape]) < 7",
    )


def test_an_input_too_large_for_the_memory_is_told_to_be_cut(staged):
    step = staged.run(START + "net = nn.load('net'); gpu.memory_info = lambda: (9000, 2000000000); net(x)")
    assert "MemoryError: model net needs" in step.output and "cut it into tiles" in step.output


# These choices are right for one row, as at load, and leave a larger batch's last row wrong.
WRONG_IN_A_BATCH = """
convolve = cudnn.Convolution._convolve
def faulty(layer, choice, method):
    convolve(layer, choice, method)
    if len(layer.output) > 1 and (%s):
        layer.output[-1].copy_to_device(layer.output[0])
cudnn.Convolution._convolve = faulty
"""


@pytest.mark.parametrize("faulty", ["choice.fused", "choice.algorithm == 1"])
def test_an_algorithm_that_is_wrong_only_at_the_real_batch_is_avoided(staged, faulty):
    answered(staged, WRONG_IN_A_BATCH % faulty)


def test_with_no_algorithm_that_is_right_at_the_real_batch_every_call_fails(staged):
    again = "try:\n    answer()\nexcept gpu.CudaError:\n    answer()"
    step = staged.run(START + WRONG_IN_A_BATCH % True + again)
    assert step.status == 1 and "model net failed its self-check: no algorithm" in step.output


def test_tuning_takes_the_fastest_algorithm_that_is_right(staged):
    script = """
net = nn.load("net")
net(x)
layer = net._plan.layers[0]
idle, fastest, convolve = cudnn.AlgorithmChoice(99, 0, True), layer.choices[-1], layer._convolve
layer._convolve = lambda choice, method: choice == idle or convolve(choice, method)
cudnn.Convolution._timed = lambda layer, choice, runs: {idle: 1e-6, fastest: 2e-6}.get(choice, 3e-6)
layer.choices.insert(1, idle)
gpu.ENGINE = "cuda"
net(x)
assert layer.choices[0] == fastest, layer.choices
"""
    answered(staged, script)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "net(gpu.zeros((2, 16, 16, 3)))",
            "model net cannot take (2, 16, 16, 3): it takes (batch, 3, 16, 16)",
        ),
        ("net(gpu.zeros((3, 16, 16)))", "model net cannot take (3, 16, 16): it takes (batch, 3, 16, 16)"),
        ("net(x, x)", "it takes (batch, 3, 16, 16)"),
        ("net()", "it takes (batch, 3, 16, 16)"),
        ("net(gpu.zeros((2, 3, 16, 16), 'uint8'))", "model net takes float32 device arrays"),
        ("nn.load('other')", "no model 'other': name it under [models]"),
    ],
)
def test_a_wrong_input_is_named(staged, call, message):
    assert message in staged.run(START + "net = nn.load('net')\n" + call).output


def test_a_results_memory_is_used_again_only_when_no_view_of_it_is_left(staged):
    script = """
net = nn.load("net")
kept = net(x)[2:]
before, other = kept.copy_to_host(), net(gpu.zeros(x.shape)).pointer
print(json.dumps([kept.copy_to_host() == before, net(x).pointer == other]))
"""
    assert staged.run(START + script).value == [True, True]


def test_a_result_can_be_saved_and_asked_for_its_full_scale_like_any_array(staged):
    script = """
from upmass_onboard import files
y = nn.load("net")(x)
files.save_npy("scores.npy", y)
print(y.full_scale)
"""
    assert staged.run(START + script).value == 1


def test_an_empty_batch_gives_an_empty_result(staged):
    assert staged.run(START + "print(json.dumps(nn.load('net')(x[:0]).shape))").value == [0, 5]
