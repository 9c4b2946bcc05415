"""Gets one module's PTX: from `compiled/` if that is up to date, else from the compiler."""

import re
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from upmass.core.disk import FULL, write_whole
from upmass.core.errors import Problem
from upmass.core.progress import SILENT, Progress
from upmass.kernels import compiler, debug_info, store
from upmass.kernels.model import CompileRequest, CompileResult

if TYPE_CHECKING:
    from upmass.job import Job

_REGISTER_NUMBER = re.compile(rb"%[a-z]+\d+")


def load_or_compile(
    job: "Job",
    request: CompileRequest,
    record: Path,
    cache: Path,
    progress: Progress = SILENT,
    bubblewrap: Path | None = None,
) -> CompileResult:
    """Return the build that `record` names if it is up to date, and otherwise a new one."""
    # The cache takes what cannot go to `compiled/`: builds of a read-only job, of the installed library,
    # and of a module that read paths of this machine.
    cached_record = (
        cache / "kernels" / "compiled" / sha256(bytes(record.resolve())).hexdigest()[:16] / record.name
    )

    def stored(allow_outdated: bool) -> CompileResult | None:
        builds = (store.load_fresh(at, request, job.folder, allow_outdated) for at in (record, cached_record))
        return next(filter(None, builds), None)

    build = stored(allow_outdated=False)
    if not build and (reason := compiler.missing(request.language)):
        build = stored(allow_outdated=True)
        if not build:
            return CompileResult(request, problems=[_cannot_compile(job, record, reason)])
    if not build:
        build = compiler.run(request, job.folder, bubblewrap)
        if build.problems:
            return build
        outdated = stored(allow_outdated=True)
        build = _in_place_of(outdated, build, progress) if outdated else _with_booked_identity(build, record)
        # The compiler's environment is not quite the user's, so the variables are looked up here.
        variables = [key for key in build.inputs if key.startswith("variable:")]
        build.inputs.update({key: store.input_state(key, job.folder) for key in variables})
        _save(build, record, cached_record, progress)
    if request.root is not None or build.debug:
        found = build.debug or store.read_debug_info(build, record)
        found = found or _debug_info_in_cache(build, job.folder, cached_record, bubblewrap)
        for key in found.keys() & {debug_info.key_of(kernel.ptx) for kernel in build.kernels}:
            write_whole({debug_info.cache_file(key, cache): debug_info.encode({key: found[key]})})
    return build


def _with_booked_identity(build: CompileResult, record: Path) -> CompileResult:
    """If only this machine's inputs differ from the record's, to no effect, it is still the same job."""
    last = store.read(record)
    if last and replace(last, inputs={}) == replace(build, inputs={}):
        return replace(build, earlier_job_files=last.earlier_job_files)
    return build


def _save(build: CompileResult, record: Path, cached_record: Path, progress: Progress) -> None:
    is_the_jobs_own, local = build.request.root is not None, list(store.local_inputs(build).values())
    try:
        if is_the_jobs_own:
            store.set_edits_aside(build, record, progress)
            store.save(store.without_local_inputs(build), record)
        if local or not is_the_jobs_own:
            store.save(build, cached_record)
        if local:
            progress.note(
                f"{compiler.module_file(build.request)} reads {local[0]}, so a machine with no compiler "
                'cannot use compiled/. If no kernel needs that, move it under `if __name__ == "__main__":`.'
            )
    except OSError as error:
        if error.errno in FULL:
            raise
        store.save(build, cached_record)


def _in_place_of(outdated: CompileResult, build: CompileResult, progress: Progress) -> CompileResult:
    """Say which kernels an upgrade changed, and keep what identifies the runs that were booked before it."""
    before = {kernel.path: kernel for kernel in outdated.kernels}
    kernels, changed = [], set()
    for kernel in build.kernels:
        old = before.get(kernel.path, kernel)
        if old.ptx != kernel.ptx:
            changed.add(kernel.name)
        is_same = old.signature == kernel.signature
        kernels.append(kernel if is_same else replace(kernel, earlier_signature=old.signature))
    if changed:
        progress.note(
            f"{compiler.module_file(build.request)} was compiled by an earlier version of upmass. "
            f"Compiling it again changed {', '.join(sorted(changed))}. "
            f"{compiler.CHANGED_SINCE_OUTDATED[build.request.language]} Rehearse the job. "
            "Runs that are already booked keep the old code, unless you cancel them and deploy again."
        )
    saw_other_inputs = build.inputs or build.job_files != outdated.job_files
    return replace(build, kernels=kernels, earlier_job_files=outdated.job_files if saw_other_inputs else {})


def _debug_info_in_cache(
    build: CompileResult, folder: Path, record: Path, bubblewrap: Path | None
) -> dict[str, debug_info.DebugInfo]:
    """Compile again to get the debug info that `compiled/` has lost, and leave that folder as it is."""
    found = store.read_debug_info(build, record)
    if found or compiler.missing(build.request.language):
        return found
    again = compiler.run(build.request, folder, bubblewrap)
    if again.problems:
        return {}
    for flown, fresh in zip(build.kernels, again.kernels, strict=False):
        if (flown.name, flown.signature) == (fresh.name, fresh.signature):
            info = again.debug[debug_info.key_of(fresh.ptx)]
            # Another version of Python may give other instructions, and their line map would not fit.
            fits = _REGISTER_NUMBER.sub(b"", fresh.ptx) == _REGISTER_NUMBER.sub(b"", flown.ptx)
            lines = info.lines if fits else [""] * flown.ptx.count(b"\n")
            found[debug_info.key_of(flown.ptx)] = replace(info, lines=lines)
    store.save_debug_info(replace(build, debug=found), record)
    return found


def _cannot_compile(job: "Job", record: Path, reason: str) -> Problem:
    earlier = store.read(record)
    if earlier:
        changed = ", ".join(store.changed_files(earlier, job.folder)) or "the [kernels] table"
        state = f"the compiled kernels are stale ({changed} changed)"
    else:
        state = "the kernels have not been compiled by this version of upmass"
    fix = (
        "Run `upmass check` on this job on Linux or Windows, with a standard install of upmass, "
        "and bring its compiled/ folder here. Commit that folder with the job."
    )
    if earlier and store.LOCAL_INPUTS in earlier.inputs:
        fix = f'Move that read under `if __name__ == "__main__":`, or its file into the job\'s folder. {fix}'
    message = f"{state}, and this machine has no compiler: {reason}"
    return job.locator.problem(("kernels", "module"), message, fix)
