"""upmass's own code as it is uploaded: the loader, the capture script, and the modules that a job uses.

They are stripped to save uplink, but a traceback from orbit has the line numbers of the files here.
"""

import ast
import functools
import io
import re
import threading
import zipfile
from collections.abc import Iterable, Mapping
from importlib.resources import files

from upmass.builder import stripping
from upmass.job import JobFile
from upmass_onboard.disk import job_key
from upmass_onboard.loader import digest

PACKAGE = "upmass_onboard"
# Python 3.11's `ast.parse` can fail in two threads at once, and each satellite of a deploy has a thread.
_PARSING = threading.Lock()
# Modules that are uploaded only when a job needs them. Each has the module that imports it lazily, and a
# pattern for job code that would trigger the import. `getattr` counts too, as it could call anything.
_LAZY_MODULES = {
    "nn_maps": ("frames", rb"\b(stitch|getattr)\b"),
    "nn_detect": ("frames", rb"\b(detect|getattr)\b"),
    "images": ("files", rb"\b(load_image|save_jpeg|getattr)\b"),
    "variables": ("gpu", rb'\b(set_constant|getattr)\b|\A//\{.*"(constants|shares)":'),
    # For these, the header of a kernel's PTX shows the need.
    "structs": ("gpu", rb"\A//\{.*\],-2\]"),
    "launch_shapes": ("gpu", rb'\A//\{.*"tile":'),
    "ufuncs": ("gpu", rb'\A//\{.*"ufunc":'),
}


@functools.cache
def _source(name: str) -> bytes:
    # Read as text, so that a checkout with Windows line ends gives the same bytes.
    text = files(PACKAGE).joinpath(name).read_text(encoding="utf-8")
    if name.endswith(".py"):
        text = stripping.without_prose(text)
        # Stripping the loader further would change it, and every satellite would need it again in full.
        if name != "loader.py":
            with _PARSING:
                text = stripping.without_spaces(stripping.without_types(text))
    return text.encode()


@functools.cache
def _modules() -> frozenset[str]:
    return frozenset(file.name[:-3] for file in files(PACKAGE).iterdir() if file.name.endswith(".py"))


@functools.cache
def loader() -> bytes:
    """Return the loader as a zip application, which Python decompresses with no code of ours on board."""
    archive = io.BytesIO()
    archive.write(b"#!/usr/bin/python3\n")
    entry = zipfile.ZipInfo("__main__.py")
    entry.create_system = 3  # else the bytes depend on the machine
    with zipfile.ZipFile(archive, "a") as application:
        application.writestr(entry, _source("loader.py"), zipfile.ZIP_DEFLATED, 9)
    return archive.getvalue()


def capture_script(job_name: str) -> bytes:
    """Return the capture script without comments and indentation, since it is uploaded uncompressed."""
    script = re.sub(rb"(?m)^ *(#(?!!).*)?", b"", _source("capture.sh"))
    return script.replace(b"JOB_KEY", job_key(job_name).encode())


def modules_named_in(code: bytes) -> frozenset[str]:
    """Find our modules that Python source imports, or that other text names, as in `python3 -c`."""
    if PACKAGE.encode() not in code:
        return frozenset()
    text = code.decode(errors="replace")
    names = re.findall(rf"{PACKAGE}\.(\w+)", text)
    try:
        with _PARSING:
            tree = ast.parse(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module == PACKAGE:
                names += (alias.name for alias in node.names)
    except (SyntaxError, ValueError):
        names += re.findall(r"\w+", " ".join(re.findall(rf"{PACKAGE}\s+import\s+(\([^)]*|[\w, ]+)", text)))
    return _modules().intersection(names)


def modules_for(code: list[bytes]) -> set[str]:
    """Return the modules that a job's files and commands need.

    All are searched together, since one file may import a module and another may call it.
    """
    named = {name for text in code for name in modules_named_in(text)}
    for name, (importer, calls) in _LAZY_MODULES.items():
        if importer in named and any(re.search(calls, text) for text in code):
            named.add(name)
    return named


@functools.cache
def _imports_of(module: str) -> frozenset[str]:
    return modules_named_in(_source(f"{module}.py"))


def _with_imports(modules: Iterable[str]) -> frozenset[str]:
    """These modules, the runner, and all that they import. The runner needs `inputs` only for a capture."""
    queue = sorted({"__init__", "runner", *modules})
    for module in queue:
        queue += _imports_of(module) - {"inputs", *_LAZY_MODULES, *queue}
    return frozenset(queue)


def path_of(module: str) -> str:
    """Where a module lies in a release."""
    return f"lib/{PACKAGE}/{module}.py"


def runtime_files(modules: Iterable[str]) -> dict[str, JobFile]:
    """The files that fly with a job that uses these modules."""
    return {path_of(name): JobFile(_source(f"{name}.py"), False) for name in sorted(_with_imports(modules))}


def runtime_label(hashes: Mapping[str, str]) -> str:
    """Name the runtime among a release's hashes by path: a hash of its files, then a bit for each module."""
    ours = {path: key for path, key in hashes.items() if path.startswith("lib/")}
    bits = sum(1 << number for number, name in enumerate(sorted(_modules())) if path_of(name) in ours)
    return digest("".join(sorted(ours.values())).encode()) + f"{bits:x}"


def runtime_hashes(label: str) -> list[str]:
    """Return the hashes of the files that a label names, or [] if it is another version's runtime."""
    found = re.fullmatch(r"[0-9a-f]{20}([0-9a-f]+)", label)
    bits = int(found[1], 16) if found else 0
    names = [name for number, name in enumerate(sorted(_modules())) if bits >> number & 1]
    hashes = {path_of(name): digest(_source(f"{name}.py")) for name in names}
    return list(hashes.values()) if runtime_label(hashes) == label else []
