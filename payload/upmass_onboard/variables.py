"""A CUDA C kernel's __constant__ and __device__ variables. Jobs set them with `kernel.set_constant`.

In a kernel's header, `variables` has those that the job may set, and `constants` those that it must.

Kernels that share a variable are in one PTX module. Their headers have `shares`, the names of them all, and
`entry`, the kernel's name in that module. The first one's file has the module, and the others only a header.
A name that the module has twice is numbered there, as in `taps$1`.
"""

import json
from ctypes import byref, c_size_t
from typing import Any, Callable, Dict, List

from upmass_onboard.arrays import DeviceArray, to_device
from upmass_onboard.driver import CudaError, call, create

Signature = Dict[str, Any]
# This is `gpu.kernel`. It is passed in because `gpu` imports this module.
Finder = Callable[[str], Any]


def prepare(kernel: Any, signature: Signature, find: Finder) -> None:
    """Make a signature ready to launch, or refuse it if a constant has no value yet."""
    for name in signature.get("constants", ()):
        raise CudaError("%s needs set_constant(%r, ...) first" % (kernel.name, name.split("$")[0]))
    _load(kernel, signature, find)


def set_constant(kernel: Any, name: str, data: Any, find: Finder) -> None:
    source = data if isinstance(data, DeviceArray) else to_device(data)
    using = [
        (signature, symbol)
        for signature in kernel._signatures
        for symbol in signature.get("variables", ())
        if symbol.split("$")[0] == name
    ]
    if not using:
        raise LookupError("%s uses no variable %r" % (kernel.name, name))
    for signature, symbol in using:
        sharers, size = _load(kernel, signature, find), c_size_t()
        pointer = create("cuModuleGetGlobal_v2", byref(size), signature["module"], symbol.encode())
        if source.nbytes > size.value:
            raise ValueError("%d bytes do not fit %s, which has %d" % (source.nbytes, name, size.value))
        call("cuMemcpyDtoD_v2", pointer, source.pointer, source.nbytes)
        for sharer in sharers:
            sharer["constants"] = [each for each in sharer.get("constants", ()) if each != symbol]


def _load(kernel: Any, signature: Signature, find: Finder) -> List[Signature]:
    """Load a signature's module, and return all the signatures that are in it."""
    if "shares" not in signature:
        kernel._load(signature)
        return [signature]
    kernels = list(map(find, signature["shares"]))
    sharers = [each for other in kernels for each in other._signatures if "shares" in each]
    if "module" not in signature:
        first = sharers[0]
        # The emulator reads each kernel's arguments and allowed findings from the module's first line.
        headers = {each["entry"]: {"args": each["args"], "allow": each.get("allow", [])} for each in sharers}
        first["ptx"] = b"//%s\n%s" % (
            json.dumps({"entries": headers}).encode(),
            first["ptx"].partition(b"\n")[2],
        )
        module = kernels[0]._load(first)
        for each in sharers:
            each.update(module=module, function=create("cuModuleGetFunction", module, each["entry"].encode()))
    return sharers
