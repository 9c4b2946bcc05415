"""Launches each kernel, and holds its answer against one worked out by hand."""

from array import array

from upmass_onboard import gpu


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was refused")


convolve, out = gpu.kernel("convolve"), gpu.zeros(4)
ramp = gpu.to_device(array("f", range(6)))
assert "set_constant('taps'" in refusal(gpu.CudaError, lambda: convolve[1, 8](ramp, out, 6))
assert "16 bytes do not fit taps" in refusal(ValueError, lambda: convolve.set_constant("taps", out))
assert "no variable 'tap'" in refusal(LookupError, lambda: convolve.set_constant("tap", out))
convolve.set_constant("taps", array("f", [100, 10, 1]))
convolve[[1], [8]](ramp.reshape(2, 3), out, 6)
assert list(out.copy_to_host()) == [12 + 2, 123 + 3, 234 + 5, 345 + 7]
assert "(float32*, float32*, uint64)" in refusal(TypeError, lambda: convolve[1, 8](ramp, 0, 6))

for code, weight in (("i", 1), ("f", 2)):
    answer = array(code, [0])
    gpu.kernel("total")[1, 64](array(code, range(64)), answer)
    assert answer[0] == 2016 * weight

values = gpu.to_device(array("H", range(10, 16)))
gpu.kernel("reverse")[1, 4, 0, 8](values[2:])
assert list(values.copy_to_host()) == [10, 11, 12, 11, 10, 9]

quads, halves = array("f", [1] * 8), array("H", [0x3C00, 0])
gpu.kernel("norm")[1, 1](quads, bytes([0, 0, 0, 9]), halves, array("f", [0, 4]), True, -5, 1, 16 + 2j)
assert list(quads[:4]) == [10, -19, -1, 9] and abs(quads[4] - 7.14159) < 1e-5 and halves[1] == 0x3E00

sevens = gpu.device_array(3, "int32")
gpu.kernel("fill_sevens")[1, 3](sevens)
gpu.kernel("increment")[1, 3](sevens)
assert list(sevens.copy_to_host()) == [8, 8, 8]
