"""Makes a CUDA toolkit of this machine look like the board's /usr/local/cuda, with its gcc and make."""

import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from upmass.core.board import BOARD
from upmass.emulator import build_libraries
from upmass.host import version_of
from upmass.twin.payload.layout import FolderLayout, wrapper

CUDA = "usr/local/cuda"
_CONDA = "x86_64-conda-linux-gnu-"
_COMPILERS = {
    "gcc": ("gcc", f"gcc-{BOARD.gcc.major}", "cc"),
    "g++": ("g++", f"g++-{BOARD.gcc.major}", "c++"),
}
# From this version (CUDA 13) on, nvcc builds for nothing older than sm_75. Its Thrust also needs C++17, and
# runtime calls that the board lacks.
_TOO_NEW = BOARD.first_cuda_without_it.as_cuda_macro

_VERSION_MACROS = (
    f"#define UPMASS_CUDA_VERSION {BOARD.cuda.as_cuda_macro}\n"
    f"#define UPMASS_CUDA_MAJOR {BOARD.cuda.major}\n#define UPMASS_CUDA_MINOR {BOARD.cuda.minor}\n"
)
_DRIVER_VERSION = f"#undef CUDA_VERSION\n#define CUDA_VERSION {BOARD.cuda.as_cuda_macro}\n"
# These numbers are CUDA 12's warnings for C++17's `if constexpr`, structured bindings and inline variables.
# They are made errors, since the board's nvcc has no C++17.
_CXX17_AS_ERRORS = "--diag-error=2912,3033,3356"


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit on this machine.

    Attributes:
        folder: It has `bin/nvcc`, and perhaps conda-forge's gcc and make.
        version: As CUDART_VERSION, such as 12040, or 0 if it has no headers.
        emulated: The folder of the emulator's libraries, or None if programs link NVIDIA's.
    """

    folder: Path
    version: int
    emulated: Path | None

    @classmethod
    def prepare(cls, folder: Path, real_gpu: bool, cache: Path) -> "Toolkit | None":
        """Return the toolkit, or None if it cannot build what the emulator runs."""
        header = _toolkit_subfolder(folder, "include") / "cuda_runtime_api.h"
        found = header.exists() and re.search(rb"#define CUDART_VERSION +(\d+)", header.read_bytes())
        version = int(found[1]) if found else 0
        if real_gpu or not version:
            return cls(folder, version, None)
        compiler = _compiler(folder, "g++")
        if version >= _TOO_NEW or not compiler:
            return None
        return cls(folder, version, build_libraries(header.parent, compiler, cache).resolve())

    def layout(self, seen_at: Path, libraries_seen_at: Path, commands: str, host: Path) -> FolderLayout:
        """Lay the toolkit out for a job.

        Args:
            seen_at: Where the job sees `folder`.
            libraries_seen_at: Where it sees `emulated`.
            commands: The folder for gcc, make and binutils.
            host: Where it sees this machine's root folder.
        """

        def seen(path: Path) -> Path:
            inside = path.is_relative_to(self.folder)
            return seen_at / path.relative_to(self.folder) if inside else host / path.relative_to("/")

        include, libraries = (
            _toolkit_subfolder(self.folder, "include"),
            _toolkit_subfolder(self.folder, "lib64", "lib"),
        )
        cuda: FolderLayout = {
            name: seen_at / name for name in ("nvvm", "extras") if (self.folder / name).exists()
        }
        cuda |= {
            f"targets/{BOARD.processor}-linux/include": Path("../../include"),
            f"targets/{BOARD.processor}-linux/lib": Path("../../lib64"),
        }
        # Take only the board's commands, because a conda prefix has many other programs in bin.
        for name in BOARD.cuda_commands:
            if (self.folder / "bin" / name).exists():
                # A link would not do, because nvcc looks for its parts beside the path that it is called by.
                cuda[f"bin/{name}"] = f'#!/bin/sh\nexec {shlex.quote(str(seen_at / "bin" / name))} "$@"\n'
        cuda |= {f"include/{each.name}": seen(each) for each in include.glob("*")}
        if not self.emulated:
            cuda["lib64"] = seen(libraries)
        else:
            cuda |= {f"lib64/{name}": seen(libraries / name) for name in ("libcudadevrt.a", "libculibos.a")}
            for file in self.emulated.iterdir():
                cuda[f"lib64/{file.name}"] = libraries_seen_at / file.name
                cuda[f"lib64/{file.name}.{BOARD.cuda}"] = libraries_seen_at / file.name
                cuda[f"lib64/{file.stem}_static.a"] = f'INPUT("{libraries_seen_at / file.name}")\n'
            cuda["lib64/stubs/libcuda.so"] = libraries_seen_at / "libcuda.so"
        if self.version:
            cuda |= self._boards_nvcc(seen_at)
        if 0 < self.version < _TOO_NEW:
            cuda |= self._boards_headers(include, seen(include))
        layout: FolderLayout = {f"{CUDA}/{name}": entry for name, entry in cuda.items()}

        # Programs find their libraries by these paths, as they do on board through ld.so.conf.
        run_path = [libraries_seen_at if self.emulated else seen(libraries), seen_at / "lib"]
        linking = (
            f"-Wl,-L/usr/lib/x86_64-linux-gnu,--allow-shlib-undefined,-rpath,{':'.join(map(str, run_path))}"
        )
        programs: FolderLayout = {
            file.name.removeprefix(_CONDA): seen(file) for file in (self.folder / "bin").glob(f"{_CONDA}*")
        }
        programs |= {"make": seen_at / "bin/make"} if (self.folder / "bin/make").exists() else {}
        for compiler, names in _COMPILERS.items():
            if found := _compiler(self.folder, compiler):
                programs |= dict.fromkeys(names, wrapper("gcc.sh", compiler=seen(found), linking=linking))
        programs |= {f"{BOARD.target}-{name}": entry for name, entry in programs.items()}
        return layout | {f"{commands}/{name}": programs[name] for name in BOARD.commands & programs.keys()}

    def _boards_headers(self, include: Path, seen_at: Path) -> FolderLayout:
        """The headers that give the board's version of CUDA, and hide the calls that came after it."""
        declared = re.findall(
            r"CUDARTAPI +(cuda[A-Za-z0-9]+) *\(", (include / "cuda_runtime_api.h").read_text("latin-1")
        )
        later = "".join(
            f"#undef {name}\n#define {name} {name}_came_after_CUDA_{BOARD.cuda.major}_{BOARD.cuda.minor}\n"
            for name in sorted(set(declared) - BOARD.cuda_runtime_calls)
        )
        # The emulator does all work in the order of the calls, so one default stream serves every thread.
        one_stream = "#undef CUDA_API_PER_THREAD_DEFAULT_STREAM\n" if self.emulated else ""
        real = f'#define REAL_CUDA_RUNTIME_H "{seen_at}/cuda_runtime.h"\n'
        return {
            "include/cuda_runtime.h": real + _VERSION_MACROS + one_stream + wrapper("cuda_runtime.h") + later,
            "include/cuda_runtime_api.h": '#include "cuda_runtime.h"\n',
            "include/cuda.h": f'#include "{seen_at}/cuda.h"\n{_DRIVER_VERSION}',
        }

    def _boards_nvcc(self, seen_at: Path) -> FolderLayout:
        """Return the files of an nvcc wrapper, which refuses the options that the board's nvcc lacks."""
        release, compiler = (
            f"{self.version // 1000}.{self.version % 1000 // 10}",
            _compiler(self.folder, "g++"),
        )
        settings = {
            "nvcc": str(seen_at / "bin/nvcc"),
            "description": f"nvcc {release}" + (f" with gcc {version_of(compiler)}" if compiler else ""),
            "architecture": BOARD.sm if self.version < _TOO_NEW else "sm_75",
            "only_standard": None if self.version < _TOO_NEW else "c++17",
            "options": [_CXX17_AS_ERRORS] if self.version // 1000 == 12 else [],
            "emulated": bool(self.emulated),
            "cuda": str(BOARD.cuda),
            "sm": BOARD.sm_number,
            "architectures": BOARD.nvcc_architectures,
            "standards": BOARD.nvcc_standards,
            "later_options": BOARD.later_nvcc_option.pattern,
        }
        return {
            "bin/nvcc": wrapper("nvcc.py"),
            "bin/nvcc.json": json.dumps(settings),
            "version.txt": f"CUDA Version {release}\n",
        }


def _toolkit_subfolder(folder: Path, *names: str) -> Path:
    """A toolkit's headers or libraries. conda keeps them apart from other packages', under `targets`."""
    found = (path for name in names for path in (*sorted(folder.glob(f"targets/*/{name}")), folder / name))
    return next(filter(Path.is_dir, found), folder / names[-1])


def _compiler(folder: Path, name: str) -> Path | None:
    """The toolkit's own gcc or g++, or else this machine's."""
    own = folder / "bin" / (_CONDA + name)
    found = own if own.exists() else shutil.which(name, path="/usr/bin:/bin")
    return Path(found).resolve() if found else None
