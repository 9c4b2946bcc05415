"""Decides whether two releases are the same job, so that upgrading upmass does not book its runs again.

The job hash therefore ignores what an upgrade may change: the runtime, the library's kernels, the version of
a bundled job, how a network's graph was fused, and the kernels that `frames` uses.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, product

from upmass.builder.release import FRAME_KERNELS, Release, RunPlan
from upmass.core.checkout import with_crlf
from upmass.kernels import LIBRARY_COMPILED, CompiledKernel
from upmass.networks import FUSED_KERNELS, origin_of
from upmass_onboard.disk import HELD_QUOTA
from upmass_onboard.loader import digest

# The job hash of every version of a bundled job that has shipped. Add to the end after editing one.
SHIPPED_JOBS = {
    "cuda_demo": ["6784594f701b", "11643162476e", "546dcf888b55"],
    "fetch": ["a49bffb8201c", "af0f06e74a1c"],
    "probe": ["855a73ea9c26", "46333071f00b", "5d1a491b602a"],
}
# An earlier checkout may have had CRLF or LF in each text file. Trying every combination takes exponential
# time, so it is done only up to this many files.
_MOST_FILES_COMBINED = 10
_GRAPH = re.compile(r"job/compiled/models/[^/]+/graph\.json")
# The argument types of these kernels in 0.2. They are part of the hashes that booked windows carry.
_FIRST_FRAME_KERNELS = {
    "nn_cut": [
        f"{frame}:1 int32:1 float32:1 float32:1 uint32:0 uint32:0" + " int32:0" * 8
        for frame in ("uint8", "uint16", "float32")
    ],
    "nn_paste": [
        f"{tile}:1 {out}:1 uint32:0 uint32:0" + " int32:0" * 5 + " float32:0"
        for tile, out in product(("float32", "int64"), ("float32", "uint8"))
    ],
}


@dataclass(frozen=True)
class JobIdentity:
    job_hash: str
    """A hash of the job alone. Runs record it, and their windows carry it."""
    release_id: str
    is_bundled: bool = False
    earlier_hashes: frozenset[str] = frozenset()
    """The hashes that 0.2 may have given this job, as it hashed text with the line endings on disk."""
    without_quota: "JobIdentity | None" = None
    """If the job sets `held_quota` to its default: the same job without the key, as 0.2 recorded it."""

    def matches(self, release_id: str, job_hash: str | None) -> bool:
        """Whether a run is of this job. One that was recorded with no job hash is compared by release."""
        if job_hash in (self.job_hash, *self.earlier_hashes) or release_id == self.release_id:
            return True
        # 0.2 left a default `held_quota` out of the release. But if the run's release is the one that this
        # version builds without that key, the user has added the key since, so the job has changed.
        earlier = self.without_quota
        return (
            earlier is not None and release_id != earlier.release_id and earlier.matches(release_id, job_hash)
        )


def identify(release: Release, kernels: Iterable[CompiledKernel] = ()) -> JobIdentity:
    """Compute a release's identity. The job's `kernels` are hashed by source, as compilers' PTX varies."""
    kernels = list(kernels)
    own = _with_first_frame_kernels(_before_fusing(release), release)
    compiled = {f"job/{kernel.path}": kernel for kernel in kernels if kernel.source_hash}
    sources = {path: kernel.source_hash for path, kernel in compiled.items()}

    def hash_with(changes: dict[str, str]) -> str:
        return digest(release.manifest_with(own | sources | changes))[:12]

    job_hash = hash_with({})
    for shipped in SHIPPED_JOBS.values():
        if job_hash in shipped:
            return JobIdentity(shipped[0], release.id, is_bundled=True)
    # The kernels' sources as they are now, and in each earlier form.
    forms = {(), *zip(*(kernel.earlier_source_hashes for kernel in compiled.values()), strict=True)}
    earlier = (
        hash_with(files | dict(zip(compiled, form, strict=False)))
        for files, form in product(_crlf_checkouts(release), forms)
    )
    without_quota = None
    if release.plan.held_quota == HELD_QUOTA:
        plan = RunPlan(**release.plan.model_dump(exclude_unset=True, exclude={"held_quota"}))
        without_quota = identify(Release(plan, release.files), kernels)
    return JobIdentity(job_hash, release.id, earlier_hashes=frozenset(earlier), without_quota=without_quota)


def _before_fusing(release: Release) -> dict[str, str]:
    """Map each of the job's paths to what identifies it.

    That is a file's hash, a library kernel's name and types, or for a network the hash of its graph before
    fusing.
    """
    files = {path: file.data for path, file in release.files.items() if path.startswith("job/")}
    found = {path: _library_kernel(path, data) or release.hashes[path] for path, data in files.items()}
    for path, data in files.items():
        if path.startswith("job/compiled/models/") and (origin := origin_of(data)):
            found[path], *unused = origin
            for name in FUSED_KERNELS:
                found.pop(f"job/kernels/{name}.ptx", None)
            for name in unused:
                place = f"job/kernels/{name}.ptx"
                found[place] = _library_kernel(place, (LIBRARY_COMPILED / f"{name}.ptx").read_bytes()) or ""
    return found


def _with_first_frame_kernels(found: dict[str, str], release: Release) -> dict[str, str]:
    """Replace the kernels of `frames` by those of 0.2, so that the hashes of booked windows still match."""
    if not found.get("job/kernels/nn_cut.ptx", "").startswith("nn_cut "):
        return found
    kept = {path: key for path, key in found.items() if key.split()[0] not in FRAME_KERNELS.values()}
    graphs = [file.data for path, file in release.files.items() if _GRAPH.fullmatch(path)]
    gives_maps = any(len(json.loads(graph)["outputs"][0]["shape"]) > 2 for graph in graphs)
    for name in ("nn_cut", "nn_paste") if gives_maps else ("nn_cut",):
        for number, arguments in enumerate(_FIRST_FRAME_KERNELS[name]):
            kept[f"job/kernels/{name}{f'.{number}' if number else ''}.ptx"] = f"{name} {arguments}"
    return kept


def _crlf_checkouts(release: Release) -> list[dict[str, str]]:
    """For each mix of line endings that a checkout may have had, return the hashes of its CRLF files."""
    text = {path: file.on_disk for path, file in release.files.items() if file.on_disk}
    crlf = {path: digest(with_crlf(data)) for path, data in text.items()}
    if len(text) > _MOST_FILES_COMBINED:
        return [{}, crlf, {path: key for path, key in crlf.items() if b"\r" in text[path]}]
    # A file that was committed with CRLF has it on Linux too, so any of them may have had it.
    return [
        {path: crlf[path] for path in chosen}
        for count in range(len(text) + 1)
        for chosen in combinations(text, count)
    ]


def _library_kernel(path: str, data: bytes) -> str | None:
    """A library kernel's name and argument types. Only the library's PTX has a launch shape in its header."""
    header = data.partition(b"\n")[0] if path.startswith("job/kernels/") and path.endswith(".ptx") else b""
    if not header.startswith(b"//{") or b'"launch"' not in header:
        return None
    name = path.removeprefix("job/kernels/").partition(".")[0]
    return " ".join([name, *(f"{dtype}:{axes}" for dtype, axes in json.loads(header[2:])["args"])])
