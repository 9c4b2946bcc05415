"""Finds the Python source of a PTX file, which the emulator runs instead of the PTX."""

import json
from hashlib import sha256
from pathlib import Path

from upmass.kernels import store
from upmass.kernels.debug_info import LIBRARY_COMPILED
from upmass.kernels.model import CompiledKernel, CompileResult, KernelSource


def remember(build: CompileResult, folder: Path, cache: Path) -> None:
    """Copy a build's sources into the cache, since the job's files may change before its window runs."""
    for name in build.job_files:
        copy = _snapshot(cache, _key(build)) / name
        if not copy.exists():
            store.write_whole(copy, (folder / name).read_bytes())
    for kernel in build.kernels:
        entry = {**_describe(build, kernel), "root": build.request.root}
        store.write_whole(_entry(cache, kernel.ptx), json.dumps(entry).encode())


def find_source(ptx: bytes, cache: Path) -> KernelSource | None:
    """Find the Python function that a PTX file was compiled from.

    Args:
        ptx: The file's contents.
        cache: The cache that `compile_kernels` was given.

    Returns:
        The source, or None if this is neither a library kernel nor one that was built with this cache.
    """
    ptx = ptx.rstrip(b"\0")
    if _entry(cache, ptx).exists():
        fields = json.loads(_entry(cache, ptx).read_bytes())
        root = fields.pop("root")
        return KernelSource(None if root is None else _snapshot(cache, fields["key"]) / root, **fields)
    for build in filter(None, map(store.read, LIBRARY_COMPILED.glob("*.json"))):
        for kernel in build.kernels:
            if kernel.ptx == ptx:
                return KernelSource(None, **_describe(build, kernel))
    return None


def _describe(build: CompileResult, kernel: CompiledKernel) -> dict[str, str]:
    functions = {wanted.name: wanted.function for wanted in build.request.kernels}
    return {
        "module": build.request.module,
        "function": functions.get(kernel.name, kernel.name),
        "signature": kernel.signature,
        "key": _key(build),
    }


def _key(build: CompileResult) -> str:
    return sha256(json.dumps([build.job_files, build.upmass_files], sort_keys=True).encode()).hexdigest()[:32]


def _snapshot(cache: Path, key: str) -> Path:
    return cache / "kernels" / "sources" / key


def _entry(cache: Path, ptx: bytes) -> Path:
    return cache / "kernels" / f"index-{store.FORMAT}" / f"{sha256(ptx).hexdigest()}.json"
