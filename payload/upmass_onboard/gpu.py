"""Launch a job's kernels with numba's syntax, although the board has no numba.

    x = gpu.to_device(array("f", range(1000)))
    gpu.kernel("scale")[4, 256](x, 2.0)
    print(x.copy_to_host()[999])

A kernel's PTX begins with `//` and a line of JSON: `args` holds [dtype, dimensions] for each argument
(0 dimensions: a scalar; -1: a pointer; -2: a tuple, as `structs` describes), `launch` a library kernel's
launch shape. The module `variables` describes the fields for CUDA C's variables.

Its entry has the kernel's name and one parameter, a buffer in
which each argument starts at the next multiple of 8 bytes: an array as numba's 5 + 2 x ndim fields of 64
bits, a pointer as one, a scalar at its own width (bool: one byte; complex: real, imaginary).

`structs`, `launch_shapes`, `ufuncs` and `variables` fly only with jobs that need them, so they are imported
where they are used.
"""

import json
import os
from collections import defaultdict
from ctypes import addressof, byref, c_char_p, c_float, c_int, c_size_t, create_string_buffer
from functools import lru_cache
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from upmass_onboard.arrays import DeviceArray, device_array, pack_scalar, to_device, zeros
from upmass_onboard.driver import (
    ENGINE,
    CudaError,
    Owned,
    announce,
    call,
    create,
    cuda,
    device,
    error,
    memory_info,
    synchronize,
)

__all__ = [
    "ENGINE",
    "CudaError",
    "DeviceArray",
    "device",
    "device_array",
    "event",
    "kernel",
    "memory_info",
    "synchronize",
    "to_device",
    "zeros",
]

# The first letters of the dtypes that each kind of number may be passed as, the best first.
_NUMBERS: Dict[Any, str] = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


def _is_on_host(arg: Any) -> bool:
    try:
        memoryview(arg)
    except TypeError:
        return False
    return True


def _kind(arg: Any) -> Any:
    """What decides the signature: an array's (dtype, dimensions), a list for a tuple, or else the type."""
    if isinstance(arg, tuple):
        return list(map(_kind, arg))
    return arg._kind if isinstance(arg, DeviceArray) else type(arg)


def _distance(given: Any, wanted: List[Any]) -> int:
    """Return the cost of converting an argument to a parameter's type, or -1 if it cannot be converted."""
    dtype, ndim = wanted
    if ndim == -2:
        from upmass_onboard import structs

        return structs.distance(given, dtype, _distance)
    if ndim:
        return 0 if isinstance(given, tuple) and given[0] == dtype and ndim in (given[1], -1) else -1
    return _NUMBERS.get(given, "").find(dtype[0]) if isinstance(given, type) else -1


def _describe(kind: Any) -> str:
    if isinstance(kind, type):
        return kind.__name__
    if isinstance(kind, list):
        return "(%s)" % ", ".join(map(_describe, kind))
    dtype, ndim = kind
    if ndim == -2:
        return _describe([tuple(member[1:]) for member in dtype[1]])
    return str(dtype + ("[%s]" % ",".join(":" * ndim) if ndim > 0 else "*" * -ndim))


def _dimensions(lengths: Any) -> Tuple[int, ...]:
    lengths = lengths if isinstance(lengths, tuple) else (lengths,)
    if lengths[3:] or not all(isinstance(length, int) and 0 < length < 2**31 for length in lengths):
        raise ValueError("a grid or a block is 1 to 3 positive integers, not %r" % (lengths,))
    return (*lengths, 1, 1)[:3]


def _assemble(path: str) -> bytes:
    """Compile PTX with ptxas, for a driver whose JIT compiler is missing or disabled."""
    import subprocess
    import tempfile

    arch = "-arch=sm_" + device()["compute_capability"].replace(".", "")
    with tempfile.NamedTemporaryFile() as file:
        subprocess.check_call(["ptxas", arch, "-o", file.name, path])
        with open(file.name, "rb") as cubin:
            return cubin.read()


def _field(arg: Any, dtype: Any, ndim: int) -> Any:
    """An argument's bytes in the kernel's parameter, padded to a multiple of 8."""
    if ndim == -2:
        from upmass_onboard import structs

        return structs.packed(arg, dtype) + bytes(-dtype[0] % 8)
    if ndim:
        return arg._packed if ndim > 0 else arg._packed[32:40]
    return pack_scalar(arg, dtype).ljust(8, b"\0")


def _launch_with_copies(launch: Callable[..., None], args: Sequence[Any]) -> None:
    """As numba does with host buffers: copy them in, launch, and copy the writable ones back."""
    copies = {}
    for arg in args:
        if _is_on_host(arg):
            copies[id(arg)] = to_device(arg)
    launch(*[copies.get(id(arg), arg) for arg in args])
    for arg in args:
        if id(arg) in copies and not memoryview(arg).readonly:
            copies[id(arg)].copy_to_host(arg)


def _tree() -> Any:
    return defaultdict(_tree)


class Kernel:
    """Call it as kernel[grid, block](...). A library kernel also knows its own launch shape: kernel(...)."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._signatures: List[Dict[str, Any]] = []
        self._cached_configure = lru_cache()(self._configure)
        stem = os.environ.get("UPMASS_JOB", ".") + "/kernels/" + name
        path = stem + ".ptx"
        while os.path.exists(path):
            with open(path, "rb") as file:
                ptx = file.read()
            self._signatures.append(dict(json.loads(ptx[2 : ptx.index(b"\n")].decode()), ptx=ptx, path=path))
            path = "%s.%d.ptx" % (stem, len(self._signatures))
        if not self._signatures:
            raise LookupError("no kernel %r: name it under [kernels] in upmass.toml" % name)
        self._launch_in_own_shape = self._launcher(None)

    def __getitem__(self, config: Tuple[Any, ...]) -> Callable[..., None]:
        try:
            return self._cached_configure(*config)
        except TypeError:  # a list cannot be a key of the cache
            return self._cached_configure(
                *[tuple(part) if isinstance(part, list) else part for part in config]
            )

    def _configure(self, grid: Any, block: Any, stream: Any = 0, shared: int = 0) -> Callable[..., None]:
        # All work goes to the default stream, so `stream` is ignored.
        return self._launcher((*_dimensions(grid), *_dimensions(block), shared, None))

    def __call__(self, *args: Any) -> None:
        self._launch_in_own_shape(*args)

    def _choose(self, kinds: Sequence[Any]) -> Dict[str, Any]:
        """The signature nearest to these arguments. The driver compiles each on its first use."""
        fitting = []
        for number, signature in enumerate(self._signatures):
            distances = list(map(_distance, kinds, signature["args"]))
            if len(kinds) == len(signature["args"]) and -1 not in distances:
                fitting.append((sum(distances), number, signature))
        if not fitting:
            wanted = " or ".join(_describe(list(map(tuple, each["args"]))) for each in self._signatures)
            raise TypeError("%s takes %s, not %s" % (self.name, wanted, _describe(list(kinds))))
        signature = min(fitting)[2]
        if "constants" in signature or "shares" in signature:
            from upmass_onboard import variables

            variables.prepare(self, signature, kernel)
        self._load(signature)
        return signature

    def set_constant(self, name: str, data: Any) -> None:
        """Copy a buffer or a device array to the start of a variable, for all the kernels of its file."""
        from upmass_onboard import variables

        variables.set_constant(self, name, data, kernel)

    def _load(self, signature: Dict[str, Any]) -> Any:
        if "module" not in signature:
            announce()
            log = create_string_buffer(4096)
            # The options are CU_JIT_ERROR_LOG_BUFFER and its size.
            options = (c_int * 2)(5, 6), (c_size_t * 2)(addressof(log), 4096)
            try:
                module = create("cuModuleLoadDataEx", signature["ptx"], 2, *options)
            except CudaError as cause:
                if not str(cause).endswith(("(221)", "(223)")):
                    raise CudaError("%s: %s\n%s" % (self.name, cause, log.value.decode())) from None
                module = create("cuModuleLoadData", _assemble(signature["path"]))
            signature["function"] = create("cuModuleGetFunction", module, self.name.encode())
            signature["module"] = module
        return signature["module"]

    def _launcher(self, config: Optional[Tuple[Any, ...]]) -> Callable[..., None]:
        """Make the function that launches the kernel with `config`."""
        # Launches that passed their checks are kept in a tree, with a level for each argument's type and
        # shape. The key None holds the launch whose arguments end there.
        checked, misses = _tree(), 0

        def launch(*args: Any) -> None:
            nonlocal misses
            node, fields = checked, []
            for arg in args:
                if isinstance(arg, DeviceArray):
                    node = node[arg._key]
                    fields.append(arg._packed)
                else:
                    node = node[str(_kind(arg)) if isinstance(arg, tuple) else type(arg)]
                    fields.append(arg)
            # It is taken out while in use, so that no other thread or signal handler changes its arguments.
            known = node.pop(None, None)
            if not known:
                misses += 1
                if misses % 100 == 0:  # Each miss may have added a branch.
                    checked.clear()
                if any(map(_is_on_host, args)):
                    return _launch_with_copies(launch, args)
                shape = config
                if "ufunc" in self._signatures[0]:
                    from upmass_onboard import ufuncs

                    # A ufunc's arguments are reshaped for each launch, so it is not kept.
                    shape, args = ufuncs.prepared(self.name, self._signatures, _distance, config, args)
                    node, fields = {}, [getattr(arg, "_packed", arg) for arg in args]
                call_args, parameter, kinds = self._check(shape, args)
                # Only scalars, pointers and tuples need packing at each launch.
                known = call_args, parameter, [(i, *kind) for i, kind in enumerate(kinds) if kind[1] < 1]
            call_args, parameter, unpacked = known
            for index, dtype, ndim in unpacked:
                fields[index] = _field(args[index], dtype, ndim)
            parameter.value = b"".join(fields)
            code = cuda.cuLaunchKernel(*call_args)
            node[None] = known
            if code:
                raise error("%s[%r, %r]" % (self.name, call_args[1:4], call_args[4:7]), code)
            return None

        return launch

    def _check(self, config: Optional[Tuple[Any, ...]], args: Sequence[Any]) -> Tuple[Any, Any, Any]:
        """Return cuLaunchKernel's arguments, the pointer among them to the parameter, and the types in it."""
        signature = self._choose(_kind(args))
        if "tile" in signature.get("launch", ()):
            from upmass_onboard import launch_shapes

            config = launch_shapes.checked(self.name, signature["launch"], config, args)
        if not config:
            raise TypeError("%s needs [grid, block]" % self.name)
        parameter = c_char_p()
        return (signature["function"], *config, byref(parameter), None), parameter, signature["args"]


kernel = lru_cache(None)(Kernel)


class event(Owned):
    """A mark in the GPU's queue, to time what lies between two of them."""

    def __init__(self) -> None:
        super().__init__("cuEventDestroy_v2", "cuEventCreate", 0)

    def record(self) -> "event":
        call("cuEventRecord", self.handle, None)
        return self

    def synchronize(self) -> None:
        call("cuEventSynchronize", self.handle)

    def elapsed_time(self, end: "event") -> Optional[float]:
        """Milliseconds from this event to `end`, for which it waits. None on the emulator."""
        end.synchronize()
        if ENGINE == "cpu":
            return None
        milliseconds = c_float()
        call("cuEventElapsedTime", byref(milliseconds), self.handle, end.handle)
        return milliseconds.value
