"""Tells whether an import will work on board."""

import io
import zipfile
from contextlib import suppress
from posixpath import dirname, join, normpath

from upmass.builder.preflight.commands import MessageAndFix, not_uploaded
from upmass.builder.preflight.onboard import missing_name
from upmass.core.board import BOARD
from upmass.core.spelling import did_you_mean
from upmass.job import Job

_INSTEAD = {
    "numpy": "Use array.array with upmass_onboard.gpu, or do this part on the ground.",
    "numba": "Kernels and their helpers stay on the ground: name their module under [kernels], keep them "
    "out of `files`, and launch them with upmass_onboard.gpu.",
    "upmass": "That is the ground's package. On board, import upmass_onboard.",
    "dataclasses": f"It came with Python 3.7, and the board has {BOARD.python}. Use typing.NamedTuple.",
    "pip": "The board has no network: put what the job needs in `files`.",
}
_OTHERWISE = "Do this part on the ground, add the module to `files`, or list it under [installed] modules."


def _own_modules(job: Job) -> set[str]:
    """Return every module name that the job's files could provide, with any folder on sys.path."""
    paths = list(job.files)
    for name, file in job.files.items():
        if name.endswith((".zip", ".whl", ".egg")):
            with suppress(zipfile.BadZipFile):
                paths += zipfile.ZipFile(io.BytesIO(file.data)).namelist()
    code = (path for path in paths if path.endswith((".py", ".pyc", ".so")))
    return {part.partition(".")[0] for path in code for part in path.split("/")}


def module_not_uploaded(module: str, folder: str, job: Job) -> MessageAndFix | None:
    """Report a module whose file is under `folder` in the job, but is not uploaded."""
    path = normpath(join(folder, *module.split(".")))
    return not_uploaded(f"{path}.py", job) or not_uploaded(f"{path}/__init__.py", job)


def missing_module(module: str, importer: str, job: Job) -> MessageAndFix | None:
    """Report an absolute import that would fail on board.

    `module` may end in a name from `from ... import`, which need not be a module itself.
    """
    top, _, rest = module.partition(".")
    if top == "upmass_onboard":
        return missing_name(top, rest.partition(".")[0]) if rest else None
    if top in BOARD.python_modules or top in (name.partition(".")[0] for name in job.spec.installed.modules):
        return None
    own = _own_modules(job)
    for name in (module, module.rpartition(".")[0] or module, top):
        for folder in (dirname(importer), ""):
            finding = module_not_uploaded(name, folder, job)
            # A package works without its __init__.py, as long as its modules are uploaded.
            if finding and not (top in own and "__init__" in finding[0]):
                return finding
    if top in own:
        return None
    known = own | BOARD.python_modules | {"upmass_onboard"}
    fix = _INSTEAD.get(top) or did_you_mean(top, known, cutoff=0.85) or _OTHERWISE
    return f"It imports {top}, which the board does not have.", fix
