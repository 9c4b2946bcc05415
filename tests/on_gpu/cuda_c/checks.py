"""Runs each check, and prints `ok` and its name if it passes. Python 3.6."""

import traceback
from array import array

from upmass_onboard import gpu


def check(function):
    try:
        function()
        print("ok", function.__name__)
    except Exception:
        traceback.print_exc()


def same(got, expected):
    assert list(got) == expected, list(got)


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was refused")


@check
def padded_and_packed_structs():
    out = array("d", [0] * 11)
    gpu.kernel("padded")[1, 1](out, -3, (200, 0.1, -300, True, -2, 250), (9, 1.5, 60000), -7)
    same(out, [-3, 200, 0.1, -300, 1, -2, 250, 9, 1.5, 60000, -7])


@check
def an_enum_takes_each_of_its_values():
    out = array("i", [0] * 2)
    gpu.kernel("enums")[1, 1](out, 200, -100)
    same(out, [200, -100])


@check
def a_list_for_a_struct_is_refused_with_the_types():
    said = refusal(TypeError, lambda: gpu.kernel("look_up")[1, 1](None, [1, 2]))
    assert said.startswith("look_up takes (int32*, ") and said.endswith("not (NoneType, list)"), said


@check
def vectors_at_any_multiple_of_8_bytes():
    out = array("d", [0] * 9)
    gpu.kernel("vectors")[1, 1](out, (1, 2, 3, 4.5), (5, 6.1), (7, 0, 255), (0, 9, 0))
    same(out, [1, 2, 3, 4.5, 5, 6.1, 7, 255, 9])


@check
def a_half_takes_a_number_and_not_its_bits():
    out = array("f", [0] * 4)
    gpu.kernel("halves")[1, 1](out, 4, (0.1, (-2.5, 65504)))
    same(out, [4, 1638 / 16384, -2.5, 65504])
    assert "float16" in refusal(ValueError, lambda: gpu.kernel("halves")[1, 1](out, 1e6, (0, (0, 0))))


@check
def bases_pointers_arrays_and_unions():
    pixels, mask = gpu.zeros(8), gpu.to_device(array("i", [0, 1]))
    weights = ((100, 0, 0, 1), (0, 2, 100, 0)), ((1, 2, 3), (4, 5, 6)), 2, 0.5
    launch = gpu.kernel("nested")[1, (3, 2)]
    launch((2, 3, pixels[2:], mask), (), weights)
    same(pixels.copy_to_host(), [0, 0, 102.5, 104.5, 106.5, -208.5, -210.5, -212.5])
    launch((2, 3, pixels, None), (), weights)
    same(pixels[3:6].copy_to_host(), [208.5, 210.5, 212.5])
    for wrong in ((2, 3, pixels), (2, 3, mask, mask), (2.5, 3, pixels, mask), (2, 3, 0, mask)):
        assert "(int32, int32, float32*, int32*)" in refusal(TypeError, lambda: launch(wrong, (), weights))  # noqa: B023


@check
def a_large_struct_is_indexed():
    out = array("i", [37, 0, 0, 0])
    gpu.kernel("look_up")[1, 1](out, (tuple((n, -n, 2 * n, n * n) for n in range(64)),))
    same(out, [37, -37, 74, 1369])


@check
def complex_numbers_as_pairs_or_as_they_are():
    out = gpu.zeros(2, "complex128")
    for a, b in (((3, 4), (0, 2)), (3 + 4j, 2j)):
        gpu.kernel("complexes")[1, 1](out, a, b)
        same(out.copy_to_host(), [-8, 6, 6, 0])


@check
def kernels_share_their_variables():
    advance, report, out = gpu.kernel("advance"), gpu.kernel("report"), array("i", [0] * 3)
    assert "set_constant('step'" in refusal(gpu.CudaError, advance[1, 1])
    gpu.kernel("overwrite").set_constant("step", array("i", [5]))
    advance[1, 1]()
    advance[1, 1]()
    advance.set_constant("bias", array("i", [100]))
    advance[1, 1](3)
    assert "set_constant('bias'" in refusal(gpu.CudaError, lambda: report[1, 1](out))
    report.set_constant("bias", array("i", [1000]))
    report[1, 1](out)
    same(out, [1123, 20, 3])
    advance.set_constant("counter", array("i", [-1000]))
    report[1, 1](out)
    same(out, [0, 20, 4])


@check
def a_const_variable_is_shared_too():
    out = array("i", [0])
    gpu.kernel("lower").set_constant("limits", array("i", [7, 8]))
    gpu.kernel("upper")[1, 1](out)
    same(out, [8])


@check
def a_kernel_that_shares_keeps_its_allowed_findings():
    for out in (array("i", [-1]), array("f", [-1])):
        gpu.kernel("overwrite")[1, 2](out)
        assert out[0] in (0, 5)


@check
def compound_literals_and_designated_initializers():
    out = array("f", [0] * 4)
    gpu.kernel("literals")[1, 1](out, 1)
    same(out, [2, 5, 4, 8])


@check
def the_macros_of_math_h():
    out = array("i", [0] * 5)
    gpu.kernel("classify")[1, 5](array("f", [float("nan"), float("-inf"), 0, 1e-40, 1]), out)
    same(out, [1100, 1001, 1012, 1013, 1014])


@check
def plain_char_is_unsigned():
    out = array("i", [0] * 3)
    gpu.kernel("widen")[1, 1](array("b", [-1]), out)
    same(out, [255, 0, 255])


@check
def a_launch_picks_the_overload():
    for code, more, expected in (("i", (), 1), ("f", (), 2), ("f", ((0, 3),), 3)):
        out = array(code, [0])
        gpu.kernel("fill")[1, 1](out, *more)
        same(out, [expected])
