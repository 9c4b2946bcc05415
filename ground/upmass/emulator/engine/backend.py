"""Links a lowered kernel with the scheduler and the runtime, and compiles it for this machine."""

import re
from typing import Any

from llvmlite import binding as llvm

from upmass.emulator.engine import frontend, runtime, threads
from upmass.emulator.engine.machine import target_machine
from upmass.emulator.engine.program import Program
from upmass.emulator.engine.retarget import retarget
from upmass.emulator.errors import Unsupported
from upmass.kernels import KernelSource

KEPT = ("launch", "thread", "state", "dynamic_shared", "frames")
LINKED_LATER = ("llvm.", "start_thread", "resume_thread", "poison_shared_memory")


def build(source: KernelSource, registers: int) -> Program:
    machine = target_machine()
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)

    def link(text: str) -> None:
        part = llvm.parse_assembly(re.sub(r"^\s*define .*\)", r"\g<0> alwaysinline", text, flags=re.M))
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)

    for text in frontend.lower_kernel(source):
        link(retarget(text))
    shared_arrays = {
        array.name: machine.target_data.get_abi_size(array.global_value_type)
        for array in module.global_variables
        if array.name.startswith("_cudapy_smem")
    }
    cooperating = any(runtime.waits(function.name) for function in module.functions)
    scheduler, modules = frontend.lower_scheduler(cooperating)
    for text in modules:
        link(retarget(text))

    parts = [
        threads.common(scheduler, shared_arrays),
        threads.COOPERATING_THREADS if cooperating else threads.INDEPENDENT_THREADS,
    ]
    for function in module.functions:
        if function.is_declaration and not function.name.startswith(LINKED_LATER):
            parts += runtime.define(function.name, str(function.global_value_type))
    link("\n".join(dict.fromkeys(parts)))

    _inline_everything(module, machine)
    if cooperating:
        module = _finish_coroutine(module)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # These cost compile time, and gain little between the checks.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    places, messages = frontend.places_and_messages(source)
    return Program(machine.emit_object(module), sum(shared_arrays.values()), registers, places, messages)


def _inline_everything(module: Any, machine: Any) -> None:
    for function in module.functions:
        if not function.is_declaration and function.name not in KEPT:
            function.linkage = "internal"
    for variable in module.global_variables:
        if variable.name.startswith("_cudapy_smem"):
            variable.linkage = "external"  # else LLVM assumes that nothing changes it across a barrier
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_lower_atomic_pass()  # one thread runs at a time
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def _finish_coroutine(module: Any) -> Any:
    for function in module.functions:
        if function.name != "thread" and threads.LEAVE in str(function):
            raise Unsupported("a barrier or warp operation inside a recursive device function")
    return llvm.parse_assembly(str(module).replace(threads.LEAVE, "br label %suspended"))
