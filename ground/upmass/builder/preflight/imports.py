"""Tells whether an import will work on board."""

import io
import pkgutil
import zipfile
from contextlib import suppress
from posixpath import dirname, join, normpath

import upmass_onboard
from upmass.builder.preflight.commands import Finding, left_out
from upmass.core.board import PYTHON3_MODULES
from upmass.core.spelling import nearest
from upmass.job import Job

_INSTEAD = {
    "numpy": "Use array.array with upmass_onboard.gpu, or do this part on the ground.",
    "numba": "Kernels and their helpers stay on the ground: name their module under [kernels], keep them "
    "out of `files`, and launch them with upmass_onboard.gpu.",
    "upmass": "That is the ground's package. On board, import upmass_onboard.",
    "dataclasses": "It came with Python 3.7, and the board has 3.6. Use typing.NamedTuple.",
    "pip": "The board has no network: put what the job needs in `files`.",
}
_OTHERWISE = "Do this part on the ground, add the module to `files`, or list it under [installed] modules."


def _own_modules(job: Job) -> set[str]:
    """Every name that the job's files could provide. Any of their folders may be put on sys.path."""
    paths = list(job.files)
    for name, file in job.files.items():
        if name.endswith((".zip", ".whl", ".egg")):
            with suppress(zipfile.BadZipFile):
                paths += zipfile.ZipFile(io.BytesIO(file.data)).namelist()
    code = (path for path in paths if path.endswith((".py", ".pyc", ".so")))
    return {part.partition(".")[0] for path in code for part in path.split("/")}


def left_out_module(module: str, folder: str, job: Job) -> Finding | None:
    """For a dotted name under one of the job's folders, whose file is there and does not fly."""
    path = normpath(join(folder, *module.split(".")))
    return left_out(f"{path}.py", job) or left_out(f"{path}/__init__.py", job)


def lacking_module(module: str, importer: str, job: Job) -> Finding | None:
    """`module` is absolute. It may end in a name from `from ... import`, which need not be a module."""
    top, _, rest = module.partition(".")
    if top == "upmass_onboard":
        return _lacking_onboard(rest.partition(".")[0])
    if top in PYTHON3_MODULES or top in (name.partition(".")[0] for name in job.spec.installed.modules):
        return None
    own = _own_modules(job)
    for name in (module, module.rpartition(".")[0] or module, top):
        for folder in (dirname(importer), ""):
            finding = left_out_module(name, folder, job)
            # A package works without its __init__.py, as long as its modules fly.
            if finding and not (top in own and "__init__" in finding[0]):
                return finding
    if top in own:
        return None
    meant = nearest(top, own | PYTHON3_MODULES | {"upmass_onboard"}, cutoff=0.85)
    fix = _INSTEAD.get(top) or (f"Did you mean {meant}?" if meant else _OTHERWISE)
    return f"It imports {top}, which the board does not have.", fix


def _lacking_onboard(name: str) -> Finding | None:
    modules = [module.name for module in pkgutil.iter_modules(upmass_onboard.__path__)]
    if not name or name in modules or hasattr(upmass_onboard, name):
        return None
    meant = nearest(name, modules)
    return (
        f"upmass_onboard has no {name}.",
        f"Did you mean {meant}?" if meant else "Kernels and arrays are in upmass_onboard.gpu.",
    )
