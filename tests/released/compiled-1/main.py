from array import array

from upmass_onboard import gpu

x = gpu.to_device(array("f", range(8)))
gpu.kernel("double")[1, 2](x)
assert list(x.copy_to_host()) == list(range(0, 16, 2))
