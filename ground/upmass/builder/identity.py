"""Whether two releases are the same job: equal but for upmass's own files, which an upgrade changes.

upmass's own files are its runtime, the library's kernels, and a bundled job as it was shipped.
"""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from upmass.builder import runtime
from upmass.builder.release import Release, modules_used
from upmass.kernels import CompiledKernel
from upmass_onboard.loader import digest

# The job hash of every version of a bundled job that has shipped. Add to the end after editing one.
SHIPPED_JOBS = {"cuda_demo": ["6784594f701b", "11643162476e"], "probe": ["855a73ea9c26", "46333071f00b"]}


@dataclass(frozen=True)
class JobIdentity:
    job_hash: str
    """A hash of the job alone. Runs record it, and their windows carry it."""
    release_ids: frozenset[str]
    """The job's release today and in upmass 0.1, whose runs have no job hash."""
    is_bundled: bool = False

    def matches(self, release_id: str, job_hash: str | None) -> bool:
        return job_hash == self.job_hash or release_id in self.release_ids


def identify(release: Release, kernels: Iterable[CompiledKernel] = ()) -> JobIdentity:
    """The job's own `kernels` count by their sources, since another compiler may write other PTX."""
    old = _version_0_1()
    own = {path: key for path, key in release.hashes.items() if path.startswith("job/")}
    library = {path: name for path in own if (name := _library_kernel(path, release.files[path].data))}
    sources = {f"job/{kernel.path}": kernel.source_hash for kernel in kernels if kernel.source_hash}
    job_hash = digest(release.manifest_with(own | library | sources))[:12]
    for name, shipped in SHIPPED_JOBS.items():
        if job_hash in shipped:
            return JobIdentity(shipped[0], frozenset([release.id, old["jobs"][name]]), is_bundled=True)
    old_files = own | {path: old["kernels"].get(name, "") for path, name in library.items()}
    for used in {"runner", *modules_used(release.plan, release.files)}:
        old_files |= {runtime.path_of(name): old["modules"][name] for name in old["imports"].get(used, ())}
    return JobIdentity(job_hash, frozenset([release.id, digest(release.manifest_with(old_files))]))


def _library_kernel(path: str, data: bytes) -> str | None:
    """A library kernel's name and argument types. Only the library's PTX has a launch shape in its header."""
    header = data.partition(b"\n")[0] if path.startswith("job/kernels/") and path.endswith(".ptx") else b""
    if not header.startswith(b"//{") or b'"launch"' not in header:
        return None
    name = path.removeprefix("job/kernels/").partition(".")[0]
    return " ".join([name, *(f"{dtype}:{axes}" for dtype, axes in json.loads(header[2:])["args"])])


@functools.cache
def _version_0_1() -> Any:
    """The hashes of upmass 0.1's own files. They are history, so the file is never edited."""
    return json.loads(files(__package__).joinpath("version_0_1.json").read_bytes())
