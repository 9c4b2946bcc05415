from array import array

from upmass_onboard import gpu

out = array("i", [0] * 3)
gpu.kernel("count")[1, 1](65)
gpu.kernel("report")[1, 1](array("b", [-1]), 2, out)
print(list(out))
