"""Builds the libraries in src/, which take the place of NVIDIA's, against the toolkit's own headers."""

import json
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.disk import require_room
from upmass.core.errors import InputError
from upmass.emulator.programs.fat_binary import LIBRARY_FOLDERS

SOURCES = Path(__file__).parent / "src"
_BOARD_MACROS = f"""#define BOARD_NAME {json.dumps(BOARD.name)}
#define BOARD_CUDA_VERSION {BOARD.cuda.as_cuda_macro}
#define BOARD_SM {BOARD.sm_number}
#define BOARD_MAX_SHARED_BYTES {BOARD.max_shared_bytes}
"""


@dataclass(frozen=True)
class _Library:
    """A library to build from `sources`.

    Each other function in `headers` whose name starts with `prefix` gets a stub that ends the program.
    """

    name: str
    prefix: str
    headers: tuple[str, ...]
    sources: tuple[str, ...] = ()


# The CUDA runtime comes first, because the other libraries link to it.
_LIBRARIES = (
    _Library(
        "cudart",
        "cuda",
        ("cuda_runtime_api.h",),
        ("connection", "errors", "places", "memory", "kernels", "streams", "devices", "files"),
    ),
    _Library("cublas", "cublas", ("cublas_api.h", "cublas.h", "cublasXt.h"), ("cublas",)),
    _Library("cufft", "cufft", ("cufft.h", "cufftXt.h"), ("cufft",)),
    _Library("curand", "curand", ("curand.h",)),
    _Library("cuda", "cu", ("cuda.h",)),
)


def build_libraries(include: Path, compiler: Path, cache: Path) -> Path:
    """Return a folder with libcudart.so and the others, building them unless the cache has them.

    Args:
        include: The toolkit's headers. A library whose header is not there is left out.
        compiler: A C++ compiler.
        cache: The cache folder.

    Raises:
        InputError: They do not compile with these headers and this compiler.
    """
    headers = [include / name for library in _LIBRARIES for name in library.headers]
    inputs = (
        [(file.name, file.stat().st_size) for file in headers if file.exists()],
        str(compiler),
        str(include),
        _BOARD_MACROS,
    )
    code = [file.read_bytes() for file in (Path(__file__), *sorted(SOURCES.iterdir()))]
    folder = cache / "emulator" / f"libraries-{sha256(repr((inputs, code)).encode()).hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        require_room(folder.parent)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            built = _build(include, compiler, Path(scratch))
            try:
                built.rename(folder)
            except OSError:
                if not folder.exists():  # else another rehearsal built them first
                    raise
    return folder


def _build(include: Path, compiler: Path, scratch: Path) -> Path:
    def run(*arguments: str | Path) -> None:
        done = subprocess.run(
            [compiler, *arguments], cwd=scratch, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise InputError(
                f"The emulator's CUDA runtime does not build with {include}:\n{done.stderr[-1500:]}",
                "Use the toolkit that `upmass install-cuda` gets.",
            )

    def compile_one(source: Path) -> None:
        standard = ["-std=gnu++14"] if source.suffix == ".cpp" else ["-x", "c"]
        run(*standard, "-O1", "-w", "-fPIC", "-I", include, "-I", scratch, "-c", source)

    libraries = [library for library in _LIBRARIES if (include / library.headers[0]).exists()]
    errors = re.findall(r"(?m)^\s*(cudaSuccess|cudaError\w+)\s+=", _text(include, "driver_types.h"))
    (scratch / "generated.h").write_text(
        f"#define EACH_ERROR(X) {' '.join(f'X({name})' for name in errors)}\n"
        f"#define LIBRARY_FOLDERS {', '.join(map(json.dumps, LIBRARY_FOLDERS))}\n"
        f"{_BOARD_MACROS}"
    )
    sources = [SOURCES / f"{name}.cpp" for library in libraries for name in library.sources]
    for library in libraries:
        sources.append(_write_uncovered(library, include, scratch))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compile_one, sources))
    output = scratch / "built"
    output.mkdir()
    for library in libraries:
        file = f"lib{library.name}.so"
        objects = [f"{name}.o" for name in (*library.sources, f"rest_of_{library.name}")]
        needs = (
            ["-ldl", "-pthread"]
            if library is libraries[0]
            else ["-L", output, "-lcudart", "-Wl,-rpath,$ORIGIN"]
        )
        run("-shared", "-o", output / file, f"-Wl,-soname,{file}", *objects, *needs)
    return output


def _text(include: Path, *headers: str) -> str:
    files = (include / name for name in headers)
    return "".join(file.read_text(errors="replace") for file in files if file.exists())


def _write_uncovered(library: _Library, include: Path, scratch: Path) -> Path:
    """Write a weak definition of every function, which any real definition overrides."""
    found = re.findall(rf"\b({library.prefix}[A-Z]\w+?)(_v\d\b|(?=\s*\())", _text(include, *library.headers))
    lines = ["void upmass_not_covered(const char *);"]
    for name, version in sorted(set(found)):
        lines.append(f'__attribute__((weak)) void {name}{version}() {{ upmass_not_covered("{name}"); }}')
    source = scratch / f"rest_of_{library.name}.c"
    source.write_text("\n".join(lines) + "\n")
    return source
