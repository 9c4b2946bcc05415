"""The calls of libcuda that upmass_onboard.gpu makes."""

from ctypes import c_char, c_int, c_size_t, string_at
from typing import Dict, List, Tuple

from .connection import server
from .library import last_error, put, to_c_value

ERROR_NAMES = {
    1: "INVALID_VALUE",
    2: "OUT_OF_MEMORY",
    3: "NOT_INITIALIZED",
    500: "NOT_FOUND",
    700: "ILLEGAL_ADDRESS",
    701: "LAUNCH_OUT_OF_RESOURCES",
    710: "ASSERT",
    801: "NOT_SUPPORTED",
}


class Driver:
    """Every call waits for its work, so there is nothing to synchronise, and events hold no time."""

    def __init__(self) -> None:
        self.parameters: Dict[int, List[Tuple[int, int]]] = {}

    def _do_nothing(self, *words: int) -> None:
        pass

    def _new_handle(self, handle: int, *words: int) -> None:
        put(handle, 1)

    def cuInit(self, flags: int) -> None:
        server.start("CUDA")

    cuCtxSetCurrent = cuCtxSynchronize = cuModuleUnload = _do_nothing
    cuEventRecord = cuEventSynchronize = cuEventDestroy_v2 = _do_nothing
    cuDevicePrimaryCtxRetain = cuEventCreate = _new_handle

    def cuGetErrorName(self, code: int, text: int) -> None:
        name = "CUDA_ERROR_%s: %s" % (ERROR_NAMES.get(code, "UNKNOWN"), getattr(last_error, "text", ""))
        last_error.name = name.encode()
        put(text, to_c_value(last_error.name))

    def cuDeviceGet(self, device: int, ordinal: int) -> None:
        put(device, 0, c_int)

    def cuDeviceGetName(self, name: int, size: int, device: int) -> None:
        (c_char * size).from_address(name).value = b"emulator"[: size - 1]

    def cuDeviceGetAttribute(self, value: int, attribute: int, device: int) -> None:
        put(value, server.ask("attribute", attribute), c_int)

    def cuMemGetInfo_v2(self, free: int, total: int) -> None:
        for address, value in zip((free, total), server.ask("memory_info")):
            put(address, value)

    def cuMemAlloc_v2(self, address: int, size: int) -> None:
        put(address, server.ask("allocate", size))

    def cuMemFree_v2(self, address: int) -> None:
        server.free(address)

    def cuMemcpyHtoD_v2(self, target: int, source: int, size: int) -> None:
        server.ask("write", target, size, host=(c_char * size).from_address(source))

    def cuMemcpyDtoH_v2(self, target: int, source: int, size: int) -> None:
        server.ask("read", source, size, host=(c_char * size).from_address(target))

    def cuMemcpyDtoD_v2(self, target: int, source: int, size: int) -> None:
        server.ask("copy", target, source, size)

    def cuMemsetD8_v2(self, target: int, value: int, count: int) -> None:
        server.ask("fill", target, value, count, 1)

    def cuMemsetD32_v2(self, target: int, value: int, count: int) -> None:
        server.ask("fill", target, value, count, 4)

    def cuModuleLoadDataEx(self, module: int, ptx: int, *options: int) -> None:
        put(module, server.ask("load", string_at(ptx).decode("latin-1")))

    cuModuleLoadData = cuModuleLoadDataEx

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> None:
        handle, parameters = server.ask("function", module, string_at(name).decode())
        self.parameters[handle] = parameters
        put(function, handle)

    def cuModuleGetGlobal_v2(self, address: int, size: int, module: int, name: int) -> None:
        for target, value in zip((address, size), server.ask("variable", module, string_at(name).decode())):
            if target:
                put(target, value)

    def cuLaunchKernel(self, function: int, *words: int) -> None:
        shared_bytes, _stream, pointers, _extra = words[6:]
        packed = b""
        for number, (offset, size) in enumerate(self.parameters[function]):
            value = string_at(c_size_t.from_address(pointers + 8 * number).value, size)
            packed = packed.ljust(offset, b"\0") + value
        server.ask("launch", function, words[:3], words[3:6], shared_bytes, packed.hex())
