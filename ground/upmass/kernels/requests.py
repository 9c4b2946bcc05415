"""From a job's `[kernels]` table to what is asked of the compiler."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from upmass.core.errors import InputError, Problem
from upmass.kernels import signatures
from upmass.kernels.model import Request, Wanted

if TYPE_CHECKING:
    from upmass.job import Job


def library_request(name: str) -> Request:
    from upmass.kernels.library.catalog import LIBRARY

    entry = LIBRARY[name]
    texts = [signatures.normalize(text) for text in entry.signatures]
    return Request(entry.module, None, [Wanted(name, entry.function, texts, dict(entry.launch))])


def library_choices(job: "Job", items: list[str], problems: list[Problem]) -> dict[str, set[str]]:
    """The signatures that the job names, by kernel: "add" is all of them, "add:float32" is one."""
    from upmass.kernels.library.catalog import LIBRARY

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
            problems.append(at_key(job, item, f"the library has no kernel {item!r}", suggest(item, others)))
    return chosen


def module_request(job: "Job", problems: list[Problem]) -> Request | None:
    """None if the job has no module, or nothing in it can be compiled."""
    table = job.spec.kernels
    if not table or not table.module:
        if table and table.signatures:
            fix = 'Add module = "kernels.py" under [kernels].'
            problems.append(at_key(job, "signatures", "there are signatures but no module", fix))
        return None
    folder = job.folder.resolve()
    file = (folder / table.module).resolve()
    if not (file.is_file() and file.is_relative_to(folder) and file.suffix == ".py" and "." not in file.stem):
        message = f"{table.module} is not a Python module in the job's folder"
        problems.append(at_key(job, "module", message, "Name a file such as kernels.py."))
        return None
    wanted = []
    for name, given in sorted(table.signatures.items()):
        try:
            texts = [signatures.normalize(text) for text in ([given] if isinstance(given, str) else given)]
            wanted.append(Wanted(name, name, list(dict.fromkeys(texts))))
        except InputError as error:
            problems.append(at_key(job, name, f"{name}: {error.message}", error.hint))
    if table.signatures and not wanted:
        return None
    root = _import_root(file, folder)
    module = ".".join(file.relative_to(root).with_suffix("").parts)
    return Request(module, root.relative_to(folder).as_posix(), wanted)


def _import_root(file: Path, folder: Path) -> Path:
    """The module's own folder, or the one above its package."""
    root = file.parent
    while root != folder and (root / "__init__.py").exists():
        root = root.parent
    return root


def at_key(job: "Job", key: str, message: str, fix: str) -> Problem:
    """A problem on the line of the job file where `key` is a key under [kernels], else a quoted value."""
    text = job.source.read_text("utf-8", "replace") if job.source.is_file() else ""
    start = max(text.find("[kernels"), 0)
    word = re.escape(key)
    found = re.compile(rf"\b{word}\s*=|[\"']{word}[\"']").search(text, start)
    return Problem(job.source.name, text.count("\n", 0, found.start()) + 1 if found else None, message, fix)


def suggest(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return (f"Did you mean {nearest[0]}? " if nearest else "") + f"It has: {', '.join(names) or 'none'}."
