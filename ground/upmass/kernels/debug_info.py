"""Debug info for rehearsals: each kernel's line map, and its build with bounds checks. None of it flies.

A file of them is JSON, compressed with xz. One lies beside each record in `compiled/`, and the cache has
one for each PTX. The emulator imports this at every start, so it needs neither numba nor pydantic.
"""

import json
import lzma
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

from upmass.core.findings import FindingKind
from upmass.core.installed import BUNDLED_JOBS

FORMAT = 1
SUFFIX = ".debug.xz"
CHECK_FAILED = "upmass_check_failed"
LIBRARY_COMPILED = Path(__file__).parent / "library" / "compiled"

Language = Literal["numba", "cuda-c"]


class Check(NamedTuple):
    """One check in a checked build.

    Attributes:
        kind: The kind of finding, as `[kernels.allow]` names it.
        place: The source line, as `kernels.py:12`.
        message: What went wrong. Format it with the two signed numbers that the failed check passes.
        allowable: False for a write out of bounds or a misaligned access, which no job can allow.
    """

    kind: FindingKind
    place: str
    message: str
    allowable: bool = True


@dataclass(frozen=True)
class CheckedBuild:
    """A numba kernel compiled again, with checks of what its flown PTX cannot show.

    A failed check calls `upmass_check_failed(.b32 number, .b64 a, .b64 b)`, which returns nothing. The
    thread then goes on as it would in the flown PTX.

    Attributes:
        ptx: It has the header, entry name and parameter buffer of the flown PTX.
        lines: The source line of each of its lines, as in `DebugInfo`.
        checks: What each `number` stands for.
    """

    ptx: bytes
    lines: list[str]
    checks: list[Check]


@dataclass(frozen=True)
class DebugInfo:
    """What the compiler knew of one PTX file.

    Attributes:
        language: What it was compiled from.
        lines: For each of its lines, header included, the source line as `kernels.py:12`, or "".
        checked: Its checked build. CUDA C has none, and nor have the kernels that run networks.
    """

    language: Language
    lines: list[str]
    checked: CheckedBuild | None = None


def find_debug_info(ptx: bytes, cache: Path) -> DebugInfo | None:
    """Find the line map and the checked build of a PTX file, whatever its header line says.

    Args:
        ptx: The file's contents.
        cache: The cache that `compile_kernels` was given.

    Returns:
        None unless the PTX ships with upmass or belongs to a job that was built with this cache.
    """
    key = key_of(ptx)
    files = [cache_file(key, cache), BUNDLED_JOBS / "starter" / "compiled" / f"kernels{SUFFIX}"]
    if entry := re.search(rb"\.entry (\w+)", ptx):
        files.insert(1, LIBRARY_COMPILED / (entry[1].decode() + SUFFIX))
    for file in files:
        if found := read(file, [ptx]):
            return found[key]
    return None


def key_of(ptx: bytes) -> str:
    """Hash the PTX without its header line, since building a release may add fields to that."""
    return sha256(_body(ptx)).hexdigest()


def cache_file(key: str, cache: Path) -> Path:
    return cache / "kernels" / "debug" / (key + SUFFIX)


def encode(found: dict[str, DebugInfo], sources: str = "") -> bytes:
    """Return the file for these kernels, by `key_of`. `sources` is a hash of what they were made from."""
    kernels = {key: _fields(info) for key, info in found.items()}
    document = {"format": FORMAT, "sources": sources, "kernels": kernels}
    return lzma.compress(json.dumps(document, separators=(",", ":")).encode(), preset=2)


def read(file: Path, wanted: list[bytes], sources: str | None = None) -> dict[str, DebugInfo]:
    """Return what a file has on all the `wanted` PTX, or nothing if it is missing, damaged or stale.

    `sources` tells apart two versions of a module that differ in their lines but not in their PTX.
    """
    try:
        document = json.loads(lzma.decompress(file.read_bytes()))
        if document["format"] != FORMAT or sources not in (None, document["sources"]):
            return {}
        return {key_of(ptx): _restore(document["kernels"][key_of(ptx)], ptx) for ptx in wanted}
    except (OSError, lzma.LZMAError, ValueError, KeyError, TypeError):
        return {}


def _body(ptx: bytes) -> bytes:
    return ptx.rstrip(b"\0").partition(b"\n")[2]


def _fields(info: DebugInfo) -> dict[str, Any]:
    fields: dict[str, Any] = {"language": info.language, "lines": info.lines}
    if checked := info.checked:
        body = _body(checked.ptx).decode()
        fields["checked"] = {"ptx": body, "lines": checked.lines, "checks": checked.checks}
    return fields


def _restore(fields: dict[str, Any], ptx: bytes) -> DebugInfo:
    checked = fields.get("checked")
    if checked:
        code = ptx.partition(b"\n")[0] + b"\n" + checked["ptx"].encode()
        checked = CheckedBuild(code, checked["lines"], [Check(*check) for check in checked["checks"]])
    return DebugInfo(fields["language"], fields["lines"], checked)
