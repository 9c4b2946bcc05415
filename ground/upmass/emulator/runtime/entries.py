"""The runtime's functions as LLVM IR, under the names by which the server and kernels call them."""

from typing import Any

import numba
from llvmlite import binding as llvm

from upmass.emulator.runtime import accesses, races, scheduler
from upmass.emulator.runtime.pointers import launch_at, thread_at


def upmass_run_grid(launch: int) -> None:
    scheduler.run_grid(launch_at(launch, 0))


def upmass_load(launch: int, region: int, address: int, size: int, site: int, tag: int) -> None:
    accesses.load(launch_at(launch, 0), region, address, size, site, tag)


def upmass_store(launch: int, region: int, address: int, size: int, site: int, tag: int) -> None:
    accesses.store(launch_at(launch, 0), region, address, size, site, tag)


def upmass_fence(launch: int, thread: int, whole_device: int) -> None:
    races.fence(launch_at(launch, 0), thread_at(thread, 0), whole_device)


def runtime_module() -> Any:
    module = llvm.parse_assembly("")
    for function in (upmass_run_grid, upmass_load, upmass_store, upmass_fence):
        entry = numba.cfunc(numba.void(*[numba.int64] * function.__code__.co_argcount))(function)
        part = llvm.parse_assembly(entry.inspect_llvm())
        part.get_function(entry.native_name).name = function.__name__
        module.link_in(part)
    # Nothing here raises. Dropping numba's code for that lets the result load in a process without numba.
    python_calls = [
        each.name for each in module.functions if each.is_declaration and "llvm." not in each.name
    ]
    module.link_in(
        llvm.parse_assembly("".join(f"define void @{name}() {{ unreachable }}\n" for name in python_calls))
    )
    return module
