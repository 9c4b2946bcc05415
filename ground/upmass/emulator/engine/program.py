"""A kernel compiled for this machine, and the cache of them."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from importlib import metadata
from pathlib import Path

from upmass.emulator.engine import machine
from upmass.kernels import KernelSource, count_registers, write_whole


@dataclass(frozen=True)
class Program:
    code: bytes
    """An object file that defines `launch` and `state`."""
    shared_bytes: int
    registers: int
    """Of one thread on sm_53, or 0 where that is not known."""
    places: list[str]
    """file:line, for each number that the code leaves in state.PLACE."""
    messages: list[str]


def obtain(source: KernelSource, ptx: bytes, cache: Path) -> Program:
    """One file a kernel and signature: a hash of the rest, a line of JSON, then the code."""
    file = cache / "stand-in" / f"{source.function}-{_key(source)}.program"
    digest, _, content = (file.read_bytes() if file.exists() else b"").partition(b"\n")
    if digest == _hash(content):
        fields, _, code = content.partition(b"\n")
        return Program(code, **json.loads(fields))

    from upmass.emulator.engine.backend import build

    program = build(source, count_registers(ptx))
    described = asdict(program)
    content = described.pop("code")
    content = json.dumps(described).encode() + b"\n" + content
    write_whole(file, _hash(content) + b"\n" + content)
    return program


def _hash(data: bytes) -> bytes:
    return sha256(data).hexdigest().encode()


def _key(source: KernelSource) -> str:
    """Covers this package's code, so it is the file format's version too."""
    engine = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    kernel = source.key, source.module, source.function, source.signature
    return _hash(repr((engine, kernel, metadata.version("numba"), machine.describe())).encode())[:32].decode()
