"""Turns a job's `[kernels]` table into requests for the compiler."""

from pathlib import Path
from typing import TYPE_CHECKING

from upmass.core.errors import InputError, Problem
from upmass.core.spelling import suggest
from upmass.kernels import signatures
from upmass.kernels.library.catalog import LIBRARY, NETWORK_KERNELS
from upmass.kernels.model import CompileRequest, KernelRequest

if TYPE_CHECKING:
    from upmass.job import Job


def library_request(name: str) -> CompileRequest:
    """Return the request that compiles every signature of a library kernel."""
    entry = (LIBRARY | NETWORK_KERNELS)[name]
    texts = [signatures.normalize(text) for text in entry.signatures]
    return CompileRequest(
        entry.module, None, [KernelRequest(name, entry.function, texts, dict(entry.launch))]
    )


def library_choices(job: "Job", items: list[str], problems: list[Problem]) -> dict[str, set[str]]:
    """The signatures that the job names, by kernel: "add" is all of them, "add:float32" is one."""
    known: dict[str, set[str]] = {}
    for name, entry in LIBRARY.items():
        for text in entry.signatures:
            for spelling in (name, f"{name}:{signatures.read(text)[0].dtype}"):
                known.setdefault(spelling, set()).add(signatures.normalize(text))
    chosen: dict[str, set[str]] = {}
    for item in items:
        name = item.partition(":")[0]
        if item in known:
            chosen.setdefault(name, set()).update(known[item])
        else:
            others = [spelling for spelling in known if spelling.startswith(f"{name}:")] or list(LIBRARY)
            message, fix = f"the library has no kernel {item!r}", suggest(item, others)
            problems.append(job.locator.problem(("kernels", "library"), message, fix, holding=item))
    return chosen


def unknown_allowances(job: "Job", kernels: set[str]) -> list[Problem]:
    """Return a problem for each name under `[kernels.allow]` that is none of the job's kernels."""
    return [
        job.locator.problem(
            ("kernels", "allow", name), f"the job has no kernel {name!r}", suggest(name, kernels)
        )
        for name in (job.spec.kernels.allow if job.spec.kernels else ())
        if name not in kernels
    ]


def module_request(job: "Job", problems: list[Problem]) -> CompileRequest | None:
    """Return the request for the job's own module, and add what is wrong to `problems`.

    Returns None if the job has no module, or if nothing in it can be compiled.
    """
    # Imported here because the emulator imports this package at every step, and needs no job parser.
    from upmass.job import ground_file_problem

    table = job.spec.kernels
    if not table or not table.module:
        if table and table.signatures:
            fix = 'Add module = "kernels.py" under [kernels].'
            problems.append(
                job.locator.problem(("kernels", "signatures"), "there are signatures but no module", fix)
            )
        return None
    if problem := ground_file_problem(job, ("kernels", "module"), table.module):
        problems.append(problem)
        return None
    folder = job.folder.resolve()
    file = (folder / table.module).resolve()
    if file.suffix != ".py" or "." in file.stem:
        message = f"{table.module} is not a Python module in the job's folder"
        problems.append(
            job.locator.problem(("kernels", "module"), message, "Name a file such as kernels.py.")
        )
        return None
    wanted = []
    for name, given in sorted(table.signatures.items()):
        try:
            texts = [signatures.normalize(text) for text in ([given] if isinstance(given, str) else given)]
            wanted.append(KernelRequest(name, name, list(dict.fromkeys(texts))))
        except InputError as error:
            key = ("kernels", "signatures", name)
            problems.append(job.locator.problem(key, f"{name}: {error.message}", error.hint))
    if table.signatures and not wanted:
        return None
    root = _import_root(file, folder)
    module = ".".join(file.relative_to(root).with_suffix("").parts)
    return CompileRequest(module, root.relative_to(folder).as_posix(), wanted)


def _import_root(file: Path, folder: Path) -> Path:
    """Return the folder to import the module from: its own, or the one above its package."""
    root = file.parent
    while root != folder and (root / "__init__.py").exists():
        root = root.parent
    return root
