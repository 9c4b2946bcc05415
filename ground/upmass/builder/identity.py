"""Whether two releases are the same job: equal but for upmass's own files, which an upgrade changes.

upmass's own files are its runtime, the library's kernels, and a bundled job as it was shipped.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from upmass.builder.release import Release
from upmass.kernels import CompiledKernel
from upmass_onboard.loader import digest

# The job hash of every version of a bundled job that has shipped. Add to the end after editing one.
SHIPPED_JOBS = {
    "cuda_demo": ["6784594f701b", "11643162476e", "c439e5c81600"],
    "probe": ["855a73ea9c26", "46333071f00b", "cc28d69f80bf"],
}


@dataclass(frozen=True)
class JobIdentity:
    job_hash: str
    """A hash of the job alone. Runs record it, and their windows carry it."""
    release_id: str
    is_bundled: bool = False

    def matches(self, release_id: str, job_hash: str | None) -> bool:
        """A run that was recorded with no job hash is known by its release alone."""
        return job_hash == self.job_hash or release_id == self.release_id


def identify(release: Release, kernels: Iterable[CompiledKernel] = ()) -> JobIdentity:
    """The job's own `kernels` count by their sources, since another compiler may write other PTX."""
    own = {path: key for path, key in release.hashes.items() if path.startswith("job/")}
    library = {path: name for path in own if (name := _library_kernel(path, release.files[path].data))}
    sources = {f"job/{kernel.path}": kernel.source_hash for kernel in kernels if kernel.source_hash}
    job_hash = digest(release.manifest_with(own | library | sources))[:12]
    for shipped in SHIPPED_JOBS.values():
        if job_hash in shipped:
            return JobIdentity(shipped[0], release.id, is_bundled=True)
    return JobIdentity(job_hash, release.id)


def _library_kernel(path: str, data: bytes) -> str | None:
    """A library kernel's name and argument types. Only the library's PTX has a launch shape in its header."""
    header = data.partition(b"\n")[0] if path.startswith("job/kernels/") and path.endswith(".ptx") else b""
    if not header.startswith(b"//{") or b'"launch"' not in header:
        return None
    name = path.removeprefix("job/kernels/").partition(".")[0]
    return " ".join([name, *(f"{dtype}:{axes}" for dtype, axes in json.loads(header[2:])["args"])])
