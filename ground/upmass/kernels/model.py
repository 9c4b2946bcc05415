"""The compiler's requests and results. Their field names are the keys of the stored `compiled/*.json`."""

from dataclasses import dataclass, field
from typing import Any

from upmass.core.errors import Problem
from upmass.kernels.debug_info import DebugInfo, Language


@dataclass(frozen=True)
class CompiledKernel:
    """One kernel, compiled for one signature.

    Attributes:
        name: The name that `gpu.kernel` takes on board.
        signature: Its argument types, in normalized form.
        path: Its PTX file, relative to the job's folder on board.
        ptx: That file's contents.
        registers: The number of registers that one thread uses.
        shared_bytes: The static shared memory that one block uses.
        warnings: Problems that do not stop it from running, such as accidental float64.
        earlier_signature: The default signature that an older release gave it, if that was another.
        source_hash: For a job's own kernel, a hash of its sources and signature. It is not stored.
        earlier_source_hashes: The values that older releases gave `source_hash`. They are not stored.
    """

    name: str
    signature: str
    path: str
    ptx: bytes
    registers: int
    shared_bytes: int
    warnings: list[Problem]
    earlier_signature: str = field(default="", compare=False)
    source_hash: str = field(default="", compare=False)
    earlier_source_hashes: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class KernelRequest:
    """One kernel to compile.

    Attributes:
        name: Its name on board.
        function: Its name in the module.
        signatures: The signatures to compile. If empty, those of its decorator are used.
        launch: A library kernel's default launch shape.
    """

    name: str
    function: str
    signatures: list[str]
    launch: dict[str, Any] | None = None


@dataclass(frozen=True)
class CompileRequest:
    """The kernels to compile from one module.

    Attributes:
        module: The module's import name or, in CUDA C, its path in the job's folder.
        root: The folder that it is imported from, relative to the job's. None for the library.
        kernels: The kernels. If empty, every kernel whose decorator has a signature is compiled or, in
            CUDA C, every one that is not a template. Any that the module lacks are ignored.
    """

    module: str
    root: str | None
    kernels: list[KernelRequest]
    language: Language = "numba"


@dataclass(frozen=True)
class CompileResult:
    """The compiler's answer to a request.

    Attributes:
        request: What was asked for.
        kernels: The kernels that compiled.
        job_files: The hash of each of the job's files that the module imported or read. It is empty
            for a header that was searched for and not found.
        upmass_files: The hash of each file of this package that it imported.
        problems: The errors. A result that has any is never stored.
        debug: The kernels' line maps and checked builds, by `debug_info.key_of`. They have their own file.
        defined: The names of all the module's kernels, compiled or not.
        inputs: What else the module read, each with the state that `store.input_state` gave it.
        earlier_job_files: The `job_files` of an earlier release's build that this one replaced, if that
            release saw other inputs. They go on identifying the job, so that an upgrade books nothing.
    """

    request: CompileRequest
    kernels: list[CompiledKernel] = field(default_factory=list)
    job_files: dict[str, str] = field(default_factory=dict)
    upmass_files: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    debug: dict[str, DebugInfo] = field(default_factory=dict, compare=False, repr=False)
    defined: list[str] = field(default_factory=list, compare=False)
    inputs: dict[str, str] = field(default_factory=dict)
    earlier_job_files: dict[str, str] = field(default_factory=dict, compare=False)
