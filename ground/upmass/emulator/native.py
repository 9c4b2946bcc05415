"""Compiles LLVM IR for this machine, keeps the code in the cache, and loads it."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from upmass.core.board import BOARD
from upmass.core.disk import write_whole

Build = Callable[[], tuple[Any, dict[str, Any]]]
"""Returns a module of LLVM's, or its text, and facts to keep with the code."""


class NativeCode:
    """Machine code in this process. It is compiled only if the cache lacks it.

    Args:
        source: What `build` makes the code from. It is part of the cache's key.
        exported: The functions whose addresses are wanted.

    Attributes:
        addresses: The exported functions' addresses, by name.
        facts: What `build` returned with the module.
    """

    def __init__(self, folder: Path, source: bytes, exported: list[str], build: Build) -> None:
        # A file is a hash of the rest, a line of JSON, then an object file.
        file = folder / sha256(_version() + source).hexdigest()[:32]
        digest, _, content = (file.read_bytes() if file.exists() else b"").partition(b"\n")
        if digest != sha256(content).hexdigest().encode():
            module, facts = build()
            content = json.dumps(facts).encode() + b"\n" + _compile(module, exported)
            # A cache that cannot be written must not make the job's launch fail.
            with suppress(OSError):
                write_whole({file: sha256(content).hexdigest().encode() + b"\n" + content})
        facts_line, _, code = content.partition(b"\n")
        self.facts: dict[str, Any] = json.loads(facts_line)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.addresses: dict[str, int] = {name: self._engine.get_function_address(name) for name in exported}

    def share(self) -> None:
        """Let code that is loaded later call the exported functions."""
        for name, address in self.addresses.items():
            llvm.add_symbol(name, address)


@cache
def _version() -> bytes:
    """A hash of all that the machine code depends on, which also versions the cache's format."""
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]
    machine = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    board = BOARD.max_block_threads, BOARD.multiprocessors, BOARD.resident_threads
    return sha256(repr((code, machine, board, llvmlite.__version__)).encode()).digest()


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )


def _compile(module: Any, exported: list[str]) -> bytes:
    machine = _target_machine()
    module = llvm.parse_assembly(module) if isinstance(module, str) else module
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    for function in module.functions:
        if not (function.is_declaration or function.name in exported or function.name.startswith("rounded")):
            function.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # These slow the compiler, and gain little in code that checks every access.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
