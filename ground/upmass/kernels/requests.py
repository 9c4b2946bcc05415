"""Turns a job's `[kernels]` table into requests for the compiler."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from upmass.core.errors import InputError, Problem
from upmass.core.spelling import suggest
from upmass.kernels import signatures
from upmass.kernels.debug_info import Language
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
    """Return the signatures that the job names, by kernel: "add" is all of them, "add:float32" is one."""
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
    """Return a problem for each name under `[kernels.allow]` that is none of the job's kernels.

    A program that is built on board has kernels too, so a name in the job's CUDA files is accepted. A job
    with no kernels and no such files may run NVIDIA's samples, so there any name is accepted.
    """
    sources = b" ".join(file.data for path, file in job.files.items() if path.endswith((".cu", ".cuh")))
    return [
        job.locator.problem(
            ("kernels", "allow", name), f"the job has no kernel {name!r}", suggest(name, kernels)
        )
        for name in (job.spec.kernels.allow if job.spec.kernels and (kernels or sources) else ())
        if name not in kernels and not re.search(rb"\b%b\b" % re.escape(name.encode()), sources)
    ]


def module_requests(job: "Job", problems: list[Problem]) -> dict[Path, CompileRequest]:
    """Return a request for each module, by the path of its JSON record. Errors go to `problems`."""
    table = job.spec.kernels
    if not table or not table.modules:
        if table and table.signatures:
            fix = 'Add module = "kernels.py" under [kernels].'
            problems.append(
                job.locator.problem(("kernels", "signatures"), "there are signatures but no module", fix)
            )
        return {}
    wanted = list(_named_kernels(job, table.signatures, problems))
    requests = {}
    for module in table.modules:
        if request := _empty_request(job, module, problems):
            # The first module's files lie in compiled/ itself.
            folder = job.folder / "compiled" / (module if module != table.modules[0] else "")
            requests[folder / "kernels.json"] = request
    if table.signatures and not wanted:
        return {}
    is_mixed = len({request.language for request in requests.values()}) > 1
    for request in requests.values():
        request.kernels.extend(each for each in wanted if not is_mixed or _may_be_in(request.language, each))
    return requests


def _named_kernels(
    job: "Job", table: dict[str, str | list[str]], problems: list[Problem]
) -> Iterator[KernelRequest]:
    for name, given in sorted(table.items()):
        try:
            if "<" in name or "::" in name:
                key = signatures.bare_name(name)
                fix = f'Give it a plain name, and put this one in its signature: {key} = "{name}({given})".'
                raise InputError("a kernel's name cannot contain `<` or `::`", fix)
            texts = [signatures.normalize(text) for text in ([given] if isinstance(given, str) else given)]
            yield KernelRequest(name, name, list(dict.fromkeys(texts)))
        except InputError as error:
            place = ("kernels", "signatures", name)
            problems.append(job.locator.problem(place, f"{name}: {error.message}", error.hint))


def _may_be_in(language: Language, kernel: KernelRequest) -> bool:
    if language == "numba":
        return not any(map(signatures.is_for_cuda_c, kernel.signatures))
    return not any("[" in text and not signatures.is_for_cuda_c(text) for text in kernel.signatures)


def _empty_request(job: "Job", module: str, problems: list[Problem]) -> CompileRequest | None:
    # Imported here because the emulator imports this package at every step, and needs no job parser.
    from upmass.job import ground_file_problem

    if problem := ground_file_problem(job, ("kernels", "module"), module):
        problems.append(problem)
        return None
    folder = job.folder.resolve()
    file = (folder / module).resolve()
    if file.suffix in (".cu", ".cuh"):
        return CompileRequest(file.relative_to(folder).as_posix(), ".", [], "cuda-c")
    if file.suffix != ".py" or "." in file.stem:
        message, fix = f"{module} is not a module of kernels", "Name a file such as kernels.py or kernels.cu."
        problems.append(job.locator.problem(("kernels", "module"), message, fix, holding=module))
        return None
    root = _import_root(file, folder)
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    return CompileRequest(name, root.relative_to(folder).as_posix(), [])


def _import_root(file: Path, folder: Path) -> Path:
    """Return the folder to import the module from: its own, or the one above its package."""
    root = file.parent
    while root != folder and (root / "__init__.py").exists():
        root = root.parent
    return root
