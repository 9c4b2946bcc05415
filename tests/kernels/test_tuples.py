"""Tuples as the arguments of numba kernels."""

from support.emulator import Steps, build_job
from upmass.emulator import Emulator

KERNELS = """
    from numba import cuda

    @cuda.jit
    def nested(out, first, given, last):
        (flag, (wave, values)), small = given
        out[0], out[1], out[2], out[3] = first, flag, wave.real, wave.imag
        out[4], out[5], out[6] = values[1], small, last

    @cuda.jit
    def third(out, pair):
        out[0] = pair[0] // 3 + pair[1]
"""
SIGNATURES = {
    "nested": "float32[::1], int8, ((bool, (complex64, int32[::1])), uint8), float32",
    "third": ["float32[::1], UniTuple(int64, 2)", "float32[::1], (float32, float32)"],
}
STEP = """
    from collections import namedtuple
    out, values, found = gpu.zeros(7), gpu.to_device(array("i", [5, 6])), []
    gpu.kernel("nested")[1, 1](out, -1, ((True, (2 + 3j, values)), 200), 0.5)
    found.append(list(out.copy_to_host()))
    for pair in (7, 1), (7.5, 0.25), namedtuple("Pair", "a b")(9, 2), (1, 2, 3), (1, "a"), 4, (2**70, 1):
        try:
            gpu.kernel("third")[1, 1](out, pair)
            found.append(out[0])
        except (TypeError, ValueError) as error:
            found.append(str(error))
    print(json.dumps(found))
"""


def test_members_arrive_and_choose_the_signature(tmp_path, python36):
    build_job(tmp_path / "job", tmp_path / "cache", SIGNATURES, files={"kernels.py": KERNELS})
    with Emulator(tmp_path / "gpu", tmp_path / "cache"):
        found = Steps(python36, tmp_path / "job", tmp_path / "gpu").run(STEP).value
    takes = "third takes (float32[:], (int64, int64)) or (float32[:], (float32, float32)), not (float32[:], "
    assert found == [
        [-1, 1, 2, 3, 6, 200, 0.5],
        *(3, 2.25, 5),
        *(takes + "(int, int, int))", takes + "(int, str))", takes + "int)"),
        f"{2**70} does not fit int64",
    ]
