"""Builds kept in a `compiled/` folder: the PTX files, and a JSON record of what they were made from."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from hashlib import file_digest, pbkdf2_hmac, sha256
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from upmass.core.checkout import entries, git_may_convert, locate, with_crlf, with_lf
from upmass.core.disk import write_whole
from upmass.core.progress import Progress
from upmass.core.user_files import set_aside
from upmass.kernels import debug_info
from upmass.kernels.compiler import OUTDATED_VERSIONS, VERSIONS, missing
from upmass.kernels.model import CompileRequest, CompileResult

FORMAT = 1
HASH_LENGTH = 64
PACKAGE = Path(__file__).parent
_TEXT_SUFFIXES = {".py", ".txt", ".csv", ".json", ".toml"}
_TEXT_SUFFIXES |= {".cu", ".cuh", ".h", ".hpp", ".inl", ".inc", ".c", ".cpp"}
_LARGEST_TEXT_BYTES = 50_000_000
# In `compiled/`, this input stands for those that would give away a path or the whole environment.
LOCAL_INPUTS = "local:"


def source_hash(file: Path) -> str:
    """Hash a source file. The line endings of text are ignored, as git changes them."""
    return _hashes_of(file)[0]


def _hashes_of(file: Path) -> tuple[str, str]:
    """Return a source's hash, and the hash with CRLF line ends, which older records may hold."""
    data = crlf = file.read_bytes()
    if file.suffix in _TEXT_SUFFIXES:
        data = crlf = with_lf(data.removeprefix(b"\xef\xbb\xbf"))
    elif git_may_convert(file.name, data):
        data, crlf = with_lf(data), with_crlf(data)
    return sha256(data).hexdigest(), sha256(crlf).hexdigest()


def present_hashes(folder: Path, name: str) -> tuple[str, str]:
    """Return the two hashes that a record may hold for a source, or empty ones if it does not exist."""
    file = locate(folder, name)
    return _hashes_of(file) if file.is_file() else ("", "")


def own_sources(modules: Iterable[ModuleType]) -> dict[str, str]:
    """Hash the files of those modules that belong to this package."""
    files = {Path(getattr(module, "__dict__", {}).get("__file__") or "") for module in modules}
    own = sorted(file for file in files if file.is_relative_to(PACKAGE))
    return {file.relative_to(PACKAGE).as_posix(): source_hash(file) for file in own}


def input_state(key: str, folder: Path) -> str:
    """Describe an input as it is now, or give "" if it does not exist.

    Args:
        key: `file:PATH` for its contents, `folder:PATH` for its listing, `exists:PATH`, `package:NAME`
            or `variable:NAME`. With no name, that is the whole environment.
        folder: The job's folder, where a relative path starts.
    """
    kind, _, name = key.partition(":")
    if kind == "variable":
        value = os.environ.get(name) if name else repr(sorted(os.environ.items()))
        # Users commit this, and the value may be a password, so the hash is slow and short.
        return (
            "" if value is None else pbkdf2_hmac("sha256", os.fsencode(value), key.encode(), 50_000, 4).hex()
        )
    if kind == "package":
        # Where nothing can be compiled again, a package that the module did without is no reason to refuse.
        return "installed" if find_spec(name) and not missing() else ""
    path = locate(folder, name)
    try:
        if kind == "folder":
            names = [
                each
                for each, _ in entries(path)
                if each[0] != "." and each not in ("compiled", "__pycache__")
            ]
            return sha256(ascii(names).encode()).hexdigest()
        if kind == "exists" or not path.is_file():
            return "folder" if path.is_dir() else "file" if path.exists() else ""
        with path.open("rb") as file:
            is_small = path.stat().st_size < _LARGEST_TEXT_BYTES
            return source_hash(path) if is_small else file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def local_inputs(build: CompileResult) -> dict[str, str]:
    """Return the keys of the inputs that only this machine can check, each with its name in words."""
    names = {key: key.partition(":")[2] for key in build.inputs}
    return {key: name or "the environment" for key, name in names.items() if not name or os.path.isabs(name)}


def without_local_inputs(build: CompileResult) -> CompileResult:
    """Return a build as it may be committed. If it had such inputs, no machine then takes it for fresh."""
    local = local_inputs(build)
    kept = {key: state for key, state in build.inputs.items() if key not in local}
    return replace(build, inputs=kept | {LOCAL_INPUTS: "unknown"}) if local else build


def save(build: CompileResult, record: Path) -> None:
    """Write a build's PTX, debug info and record, and delete the PTX of kernels that it no longer has."""
    earlier = read(record)
    fields = asdict(replace(build, debug={}))
    del fields["debug"]
    for optional in ("inputs", "earlier_job_files"):
        if not fields[optional]:
            del fields[optional]
    files = _debug_file(build, record)
    for kernel in fields["kernels"]:
        ptx = kernel.pop("ptx")
        del kernel["source_hash"], kernel["earlier_source_hashes"]
        if not kernel["earlier_signature"]:
            del kernel["earlier_signature"]
        kernel["sha256"] = sha256(ptx).hexdigest()
        files[record.with_name(Path(kernel["path"]).name)] = ptx
    text = json.dumps({"format": FORMAT, "compiler": VERSIONS[build.request.language], **fields}, indent=1)
    write_whole(files | {record: text.encode() + b"\n"})
    if earlier:
        for path in {kernel.path for kernel in earlier.kernels} - {kernel.path for kernel in build.kernels}:
            record.with_name(Path(path).name).unlink(missing_ok=True)


def set_edits_aside(build: CompileResult, record: Path, progress: Progress) -> None:
    """Rename any file that `save` would overwrite, unless a record shows that the compiler wrote it."""
    listed = {file: _listed_hashes(file) for file in record.parent.glob("*.json")}
    ours = {key for keys in listed.values() for key in keys or []}
    foreign = [record] if record.exists() and listed.get(record) is None else []
    for kernel in build.kernels:
        file = record.with_name(Path(kernel.path).name)
        ptx = file.read_bytes().replace(b"\r\n", b"\n") if file.exists() else kernel.ptx
        if ptx != kernel.ptx and sha256(ptx).hexdigest() not in ours:
            foreign.append(file)
    for file in foreign:
        set_aside(file, "is not as the compiler left it", progress)


def _listed_hashes(record: Path) -> list[str] | None:
    """Return the PTX hashes that a record of any version lists, or None if the file is not a record."""
    try:
        return [str(kernel["sha256"]) for kernel in json.loads(record.read_bytes())["kernels"]]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save_debug_info(build: CompileResult, record: Path) -> None:
    write_whole(_debug_file(build, record))


def _debug_file(build: CompileResult, record: Path) -> dict[Path, bytes]:
    return {record.with_suffix(debug_info.SUFFIX): debug_info.encode(build.debug, _sources_hash(build))}


def read_debug_info(build: CompileResult, record: Path) -> dict[str, debug_info.DebugInfo]:
    """Return the debug info that lies beside a record, or nothing unless it was made with this build."""
    wanted = [kernel.ptx for kernel in build.kernels]
    return debug_info.read(record.with_suffix(debug_info.SUFFIX), wanted, _sources_hash(build))


def _sources_hash(build: CompileResult) -> str:
    return sha256(json.dumps([build.job_files, build.upmass_files], sort_keys=True).encode()).hexdigest()


def read(record: Path, allow_outdated: bool = True) -> CompileResult | None:
    """Return a stored build, or None if it is missing, damaged, or from another format or compiler."""
    from pydantic import TypeAdapter

    try:
        fields = json.loads(record.read_bytes())
        current = VERSIONS[fields["request"].get("language", "numba")]
        versions = {current, *(OUTDATED_VERSIONS if allow_outdated else ())}
        if fields["format"] != FORMAT or fields["compiler"] not in versions:
            return None
        for kernel in fields["kernels"]:
            kernel["ptx"] = record.with_name(Path(kernel["path"]).name).read_bytes().replace(b"\r\n", b"\n")
            if sha256(kernel["ptx"]).hexdigest() != kernel["sha256"]:
                return None
        return TypeAdapter(CompileResult).validate_python(fields)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def changed_files(build: CompileResult, folder: Path) -> list[str]:
    """Name the source files and other inputs that have changed since the build was made."""
    # Changes to upmass's own files count only for the library. An upgrade must not make a job's build stale:
    # the machine may have no compiler, and the PTX does not need the code that generated it.
    base, files = (PACKAGE, build.upmass_files) if build.request.root is None else (folder, build.job_files)
    changed = [name for name in files if files[name] not in present_hashes(base, name)]
    return changed + [
        _in_words(key) for key, state in build.inputs.items() if input_state(key, folder) != state
    ]


def _in_words(key: str) -> str:
    kind, _, name = key.partition(":")
    if key in (LOCAL_INPUTS, "variable:"):
        return "the module reads an absolute path or the whole environment, which may have"
    return {"variable": f"the environment variable {name}", "folder": f"the listing of {name}"}.get(
        kind, name
    )


def load_fresh(
    record: Path, request: CompileRequest, folder: Path, allow_outdated: bool = False
) -> CompileResult | None:
    """Return the stored build if it answers `request` and its sources are unchanged, else None."""
    build = read(record, allow_outdated)
    return build if build and build.request == request and not changed_files(build, folder) else None
