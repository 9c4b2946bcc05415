"""Joins the kernels that use the same `__device__` or `__constant__` variables into one PTX module.

The driver gives each module its own copy of a variable, so only kernels in one module can share it. The first
kernel's file holds the whole module, and each of the others holds only its header line.
`upmass_onboard.variables` describes those headers, and loads the module.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

from upmass.core.errors import JobError
from upmass.kernels.compiler import gate, ptx, ptxas
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.cuda_c import module, variables
from upmass.kernels.model import CompiledKernel
from upmass.kernels.signatures import Argument


@dataclass(frozen=True)
class KernelFile:
    """A finished kernel, and what it was made from.

    Attributes:
        statements: The lines of its file.
        symbol: Its name in NVRTC's PTX.
        changeable: The symbols of the variables that it uses and whose values can change.
    """

    kernel: CompiledKernel
    statements: list[ptx.Statement]
    symbol: str
    arguments: tuple[Argument, ...]
    variables: list[variables.DeviceVariable]
    changeable: set[str]


def joined(files: list[KernelFile], whole: list[ptx.Statement], diagnostics: Diagnostics) -> list[KernelFile]:
    """Return the files, with those that share a variable made again from NVRTC's `whole` module.

    Raises:
        JobError: Together they need more constant memory than the board has.
    """
    users = Counter(symbol for file in files for symbol in file.changeable)
    members = [file for file in files if any(users[symbol] > 1 for symbol in file.changeable)]
    if not members:
        return files
    used = {variable.symbol: variable.name for file in members for variable in file.variables}
    unique = _made_unique([*(file.kernel.name for file in members), *used.values()])
    entries, names = unique[: len(members)], dict(zip(used, unique[len(members) :], strict=True))
    common = module.used_by_kernels(whole, [file.symbol for file in members])
    kernels = {
        entry: (module.entry(whole, file.symbol), module.layout_of(file.arguments))
        for entry, file in zip(entries, members, strict=True)
    }
    code = ptx.finish_together(common, kernels, dict(names))
    if not (assembly := ptxas.assemble(ptx.write(code).encode())).accepted:
        fix = "They may have 64 KB of __constant__ variables in all. Make the largest __device__ const."
        raise JobError(replace(each, fix=fix) for each in diagnostics.ptxas_errors(assembly.log, code))
    shares = list(dict.fromkeys(file.kernel.name for file in members))
    remade = {}
    for entry, file in zip(entries, members, strict=True):
        listed = variables.for_header([each._replace(name=names[each.symbol]) for each in file.variables])
        body = code if file is members[0] else []
        statements = gate.with_header(body, file.arguments, **listed, shares=shares, entry=entry)
        kernel = replace(file.kernel, ptx=ptx.write(statements).encode())
        remade[kernel.path] = replace(file, kernel=kernel, statements=statements)
    return [remade.get(file.kernel.path, file) for file in files]


def _made_unique(names: Iterable[str]) -> list[str]:
    """Number each name that is repeated: a, a$1, a$2. Overloads and namespaces let C++ repeat names."""
    found: list[str] = []
    for name in names:
        numbered = (f"{name}${number}" if number else name for number in count())
        found.append(next(each for each in numbered if each not in found))
    return found
