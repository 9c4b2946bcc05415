"""What is asked of the compiler, and what it gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from upmass.core.errors import Problem


@dataclass(frozen=True)
class CompiledKernel:
    """One kernel for one signature."""

    name: str
    signature: str
    path: str
    """Where it lies in the job's folder on board."""
    ptx: bytes
    registers: int
    shared_bytes: int
    warnings: list[Problem]


@dataclass(frozen=True)
class KernelSource:
    """The Python that a PTX file came from."""

    folder: Path | None
    """To put on sys.path: a snapshot of the module and what it reads. None for the library."""
    module: str
    function: str
    signature: str
    key: str
    """A hash of all its source."""


@dataclass(frozen=True)
class Wanted:
    name: str
    function: str
    signatures: list[str]
    """Empty: those of its decorator."""
    launch: dict[str, Any] | None = None


@dataclass(frozen=True)
class Request:
    """Kernels of one module."""

    module: str
    """Its import name."""
    root: str | None
    """The folder that it is imported from, relative to the job's. None for the library."""
    kernels: list[Wanted]
    """Empty: every kernel whose decorator has a signature."""


@dataclass(frozen=True)
class Build:
    """The answer to a request, with the hash of every file that went into it."""

    request: Request
    kernels: list[CompiledKernel] = field(default_factory=list)
    job_files: dict[str, str] = field(default_factory=dict)
    upmass_files: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
