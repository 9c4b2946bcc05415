"""Sets a CUDA C kernel's __constant__ and __device__ variables. Jobs call it as `kernel.set_constant`."""

from ctypes import byref, c_size_t
from typing import Any

from upmass_onboard.arrays import DeviceArray, to_device
from upmass_onboard.driver import call, create


def set_constant(kernel: Any, name: str, data: Any) -> None:
    source = data if isinstance(data, DeviceArray) else to_device(data)
    using = [each for each in kernel._signatures if name in each.get("variables", ())]
    if not using:
        raise LookupError("%s uses no variable %r" % (kernel.name, name))
    for signature in using:
        size = c_size_t()
        pointer = create("cuModuleGetGlobal_v2", byref(size), kernel._load(signature), name.encode())
        if source.nbytes > size.value:
            raise ValueError("%d bytes do not fit %s, which has %d" % (source.nbytes, name, size.value))
        call("cuMemcpyDtoD_v2", pointer, source.pointer, source.nbytes)
        signature["constants"] = [each for each in signature.get("constants", ()) if each != name]
