"""The last steps for a kernel in either language: its header line, and the checks that it can fly."""

import json
import re
from collections.abc import Callable, Container, Sequence

from upmass.core.board import BOARD
from upmass.core.errors import InputError, JobError
from upmass.kernels import signatures
from upmass.kernels.compiler import path_on_board, ptx, ptxas
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.model import CompiledKernel

HEADER_FORMAT = 1


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*|_\w+", name, re.ASCII):
        raise InputError(
            "PTX allows only ASCII letters, digits and underscores in a name", "Rename the kernel."
        )


def check_linking(
    statements: list[ptx.Statement],
    provided: Container[str],
    explain: Callable[[str], tuple[str, str]],
    diagnostics: Diagnostics,
) -> None:
    """Refuse a call to an external function that is not `provided`, with the cause and fix from `explain`."""
    for function in ptx.external_functions(statements):
        if function not in provided:
            raise JobError([diagnostics.at(ptx.calls_to(function, statements), *explain(function))])


def with_header(
    statements: list[ptx.Statement], arguments: Sequence[signatures.Argument], **more: object
) -> list[ptx.Statement]:
    """Prepend the JSON header that `upmass_onboard.gpu` reads. Non-empty fields of `more` go into it."""
    header = {"format": HEADER_FORMAT, "args": [argument.for_header() for argument in arguments]}
    header |= {key: value for key, value in more.items() if value}
    return [ptx.Statement("//" + json.dumps(header, separators=(",", ":")), ()), *statements]


def assemble(
    statements: list[ptx.Statement], name: str, signature: str, number: int, diagnostics: Diagnostics
) -> CompiledKernel:
    """Return the finished kernel, if ptxas accepts it for the board. `number` is the signature's index."""
    code = ptx.write(statements).encode()
    assembly = ptxas.assemble(code)
    # ptxas accepts more shared memory than a block can have, but the launch then fails.
    shared_bytes, limit = assembly.shared_bytes, BOARD.max_shared_bytes
    if shared_bytes > limit:
        message = f"it has {shared_bytes:,} bytes of shared memory, and the board allows {limit:,}"
        raise InputError(message, "Use smaller shared arrays.")
    if not assembly.accepted:
        raise JobError(diagnostics.ptxas_errors(assembly.log, statements))
    path = path_on_board(name, number)
    return CompiledKernel(
        name, signatures.normalize(signature), path, code, assembly.registers, shared_bytes, []
    )
