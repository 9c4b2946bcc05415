"""Gathers a job's kernels as PTX, from its modules and from the library."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from upmass.core.disk import write_whole
from upmass.core.errors import JobError, Problem
from upmass.core.progress import SILENT, Progress
from upmass.core.spelling import suggest
from upmass.kernels import compiler, debug_info, requests, signatures, store
from upmass.kernels.loading import load_or_compile
from upmass.kernels.model import CompiledKernel, CompileResult
from upmass.kernels.registers import reuse_registers

if TYPE_CHECKING:
    from upmass.job import Job


def compile_kernels(
    job: "Job", cache: Path, progress: Progress = SILENT, bubblewrap: Path | None = None
) -> list[CompiledKernel]:
    """Return the PTX of every kernel that a job names, compiling only what is out of date.

    Args:
        job: The job. New PTX is saved in its `compiled/` folder.
        cache: Keeps what `find_debug_info` looks for, and the PTX of a read-only job.
        progress: Hears if an edited file in `compiled/` is renamed aside.
        bubblewrap: The `bwrap` that confines a numba module while it runs. None: the one on the PATH, if any.

    Returns:
        One item for each kernel and signature.

    Raises:
        JobError: A kernel does not compile, or is out of date on a machine with no compiler.
    """
    if not job.spec.kernels:
        return []
    problems: list[Problem] = []
    kernels: list[CompiledKernel] = []
    modules = requests.module_requests(job, problems)
    builds = [
        load_or_compile(job, request, record, cache, progress, bubblewrap)
        for record, request in modules.items()
    ]
    for build in builds:
        problems += build.problems
        kernels += _with_source_hashes(build, job.folder)
    if len(builds) == len(job.spec.kernels.modules):
        problems += [*_names_in_several_modules(job, builds), *_names_in_no_module(job, builds)]
    own = {kernel.name for kernel in kernels}
    library = job.spec.kernels.library
    for name, chosen in (requests.library_choices(job, library, problems) if library else {}).items():
        if name in own:
            message = f"{name} is both a library kernel and one of the job's own"
            fix = "Rename your kernel, or remove the name from `library`."
            problems.append(job.locator.problem(("kernels", "library"), message, fix))
        build = _library_build(job, name, cache)
        problems += build.problems
        named = [kernel for kernel in build.kernels if kernel.signature in chosen]
        kernels += [replace(kernel, path=compiler.path_on_board(name, n)) for n, kernel in enumerate(named)]
    problems += requests.unknown_allowances(job, {kernel.name for kernel in kernels}) if not problems else []
    if problems:
        warnings = [warning for kernel in kernels for warning in kernel.warnings]
        raise JobError(dict.fromkeys(problems + warnings))
    return kernels


def _with_source_hashes(build: CompileResult, folder: Path) -> Iterator[CompiledKernel]:
    """Give each kernel the hash by which a job is identified, which is the same in every checkout."""
    sources = build.earlier_job_files or build.job_files
    present = {name: store.present_hashes(folder, name) for name in sources}
    normalized = {unicodedata.normalize("NFC", name): key for name, (key, _) in present.items()}
    with_crlf = {name: key for name, (_, key) in present.items()}
    for kernel in build.kernels:
        # Other inputs differ between machines for many reasons, so only their effect on the PTX counts.
        effect = [kernel.ptx] if build.inputs and not build.earlier_job_files else []
        source_hash, *earlier = (
            sha256(repr([sorted(files.items()), kernel.name, signature, *effect]).encode()).hexdigest()
            for signature in (kernel.signature, kernel.earlier_signature or kernel.signature)
            for files in (normalized, sources, with_crlf)
        )
        yield replace(kernel, source_hash=source_hash, earlier_source_hashes=tuple(earlier))


def network_kernels(job: "Job", names: Iterable[str], cache: Path) -> list[CompiledKernel]:
    """Return the PTX of the library's kernels that a job's models launch, for every signature."""
    builds = [_library_build(job, name, cache) for name in sorted(names)]
    if problems := [problem for build in builds for problem in build.problems]:
        raise JobError(problems)
    return [_renumbered(kernel, cache) for build in builds for kernel in build.kernels]


def _renumbered(kernel: CompiledKernel, cache: Path) -> CompiledKernel:
    """Reuse register numbers, to save uplink. The line map still fits, so it is filed under the new hash."""
    ptx = reuse_registers(kernel.ptx.decode()).encode()
    key = debug_info.key_of(ptx)
    file = debug_info.cache_file(key, cache)
    if not file.exists() and (info := debug_info.find_debug_info(kernel.ptx, cache)):
        write_whole({file: debug_info.encode({key: info})})
    return replace(kernel, ptx=ptx)


def _names_in_several_modules(job: "Job", builds: list[CompileResult]) -> Iterator[Problem]:
    holders: dict[str, set[str]] = {}
    for build in builds:
        for kernel in build.kernels:
            holders.setdefault(kernel.name, set()).add(compiler.module_file(build.request))
    for name, files in holders.items():
        if len(files) > 1:
            message = f"{' and '.join(sorted(files))} each have a kernel {name}"
            yield job.locator.problem(("kernels", "signatures", name), message, "Rename one.")


def _names_in_no_module(job: "Job", builds: list[CompileResult]) -> Iterator[Problem]:
    defined = {name for build in builds for name in build.defined}
    for wanted in {each.name: each for build in builds for each in build.request.kernels}.values():
        asked = [build for build in builds if wanted in build.request.kernels]
        made = {each.signature for build in asked for each in build.kernels if each.name == wanted.name}
        for text in [text for text in wanted.signatures if text not in made] or ([] if made else [""]):
            function = signatures.bare_name(signatures.function_in(text)) or wanted.name
            # Say nothing if a module could not be read at all, since it may have the kernel.
            if not any(function in each.defined or (each.problems and not each.defined) for each in asked):
                files = " or ".join(compiler.module_file(build.request) for build in asked)
                fix = suggest(function, defined)
                if function in defined:
                    fix = 'Write its arrays as "float32[::1]" for numba, and as "float32*" for CUDA C.'
                message = f"there is no kernel {function} in {files}"
                yield job.locator.problem(("kernels", "signatures", wanted.name), message, fix)


def _library_build(job: "Job", name: str, cache: Path) -> CompileResult:
    return load_or_compile(
        job, requests.library_request(name), debug_info.LIBRARY_COMPILED / f"{name}.json", cache
    )
