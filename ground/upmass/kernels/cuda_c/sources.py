"""A CUDA C module and the job's headers that it includes, and the copy of them that NVRTC reads."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from upmass.core.errors import JobError, Problem
from upmass.kernels import store
from upmass.kernels.cuda_c import compound_literals
from upmass.kernels.cuda_c.declarations import Declaration, Macros, Splitter
from upmass.kernels.cuda_c.tokens import Token, Tokens, UnpairedBracket, tokenize

MAX_FILE_BYTES = 5_000_000
# An #include of a missing header becomes a #warning with these words, which NVRTC skips under a false #if.
LEFT_OUT = "upmass left out"

_INCLUDE = re.compile(r'#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
# The headers in include/, and those of NVIDIA's wheels that are for device code.
_PROVIDED = re.compile(
    r"cooperative_groups(/\w+)?\.h|cuda_fp16\.h|cuComplex\.h|cufft\.h|math_constants\.h|cuda/std/\w+|nv/target"
)
_STANDARD_FOR_DEVICES = {"array", "complex", "limits", "tuple", "type_traits", "utility"}
# Headers of the system and of common libraries. NVRTC or prelude.h has all that kernels may use of them.
_WELL_KNOWN = re.compile(
    r"\w+|(sys|thrust|cub|GL|opencv2)/.*"
    r"|(cuda(_runtime(_api)?|_profiler_api|_gl_interop)?|cu(blas|dnn|fft|rand)\w*|device_\w+|vector_\w+"
    r"|(builtin|driver)_types|host_defines|math_functions|sm_\d+_\w+"
    r"|helper_(cuda\w*|functions|timer|string|image|gl)|stdafx|pch|windows|unistd|omp"
    r"|std(io|lib|int|def|bool)|inttypes|math|float|limits|assert|strings?|time)\.h"
)


@dataclass
class SourceFile:
    """One of the job's files.

    Attributes:
        includes: For the offset of each `#include`, the job's file that it names, if it names one.
    """

    text: str
    tokens: Tokens
    includes: dict[int, str] = field(default_factory=dict)

    @cached_property
    def rewrites(self) -> dict[int, tuple[Token, str]]:
        """The tokens that NVRTC needs in another form, by their offsets, each with its new text."""
        return {token.start: (token, text) for token, text in compound_literals.rewrites(self.tokens)}


class Sources:
    """Reads a module, and each header that it includes from the job's folder.

    Attributes:
        files: By their paths in the job's folder.
        hashes: For `CompileResult.job_files`. A header that was not found has an empty hash.

    Raises:
        JobError: A file cannot be read as C++.
    """

    def __init__(self, folder: Path, module: str) -> None:
        self.folder, self.module = folder, module
        self.files: dict[str, SourceFile] = {}
        self.hashes: dict[str, str] = {}
        self._read(module)
        macros = Macros(token for file in self.files.values() for token in file.tokens.directives)
        self.declarations = [
            declaration
            for name, file in self.files.items()
            for declaration in Splitter(name, file.tokens.code, macros).split()
        ]

    def write_copy(self, scratch: Path, left_out: Iterable[Declaration]) -> str:
        """Write the files without these declarations, with lines kept, and return the module's `#include`."""
        copies = {name: f"source_{number}.h" for number, name in enumerate(self.files)}
        edits = {name: dict(file.rewrites) for name, file in self.files.items()}
        for declaration in left_out:
            edits[declaration.file].update(
                {token.start: (token, " " * len(token.text)) for token in declaration.tokens}
            )
        for name, file in self.files.items():
            for token in file.tokens.directives:
                if token.start in file.includes:
                    edits[name][token.start] = token, f"#include <{copies[file.includes[token.start]]}>"
                elif include := _INCLUDE.match(token.text):
                    edits[name][token.start] = (
                        token,
                        _foreign_include(include[1] or include[2], bool(include[1])),
                    )
            # Messages and `assert` must name the job's file, and not this temporary copy.
            quoted = name.replace('"', r"\"")
            parts, position = [f'#line 1 "{quoted}"\n'], 0
            for start, (token, text) in sorted(edits[name].items()):
                parts += [file.text[position:start], text, "\n" * token.text.count("\n")]
                position = start + len(token.text)
            (scratch / copies[name]).write_text("".join(parts) + file.text[position:] + "\n\n", "utf-8")
        return f"#include <{copies[self.module]}>"

    def _read(self, name: str) -> None:
        path = self.folder / name
        if path.stat().st_size > MAX_FILE_BYTES:
            raise JobError([Problem(name, None, "it is over 5 MB", "Keep data in files that the job loads.")])
        # Bytes that are not UTF-8 can only be in comments and strings.
        text = path.read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise JobError([Problem(name, None, "it is not UTF-8 text", "Save it as UTF-8.")])
        try:
            file = self.files[name] = SourceFile(text, tokenize(text))
        except UnpairedBracket as error:
            message = f"the bracket {error.token.text} on this line has no partner"
            raise JobError([Problem(name, error.token.line, message, "Add the missing bracket.")]) from None
        self.hashes[name] = store.source_hash(path)
        for token in file.tokens.directives:
            include = _INCLUDE.match(token.text)
            if include and (header := self._find(include[1] or include[2], name, bool(include[1]))):
                file.includes[token.start] = header
                if header not in self.files:
                    self._read(header)

    def _find(self, written: str, includer: str, is_quoted: bool) -> str | None:
        """Look beside the including file, then anywhere in the job's folder, as there is no -I option."""
        written = written.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), written))
        if is_quoted and beside in self._job_files:
            return beside
        # <string> and <math.h> are the system's, even if the job has a file of that name.
        if not is_quoted and re.fullmatch(r"\w+|(math|string|time|limits|float|assert)\.h", written):
            return None
        # Code from Windows may spell a name in another case.
        ending = "/" + (beside if ".." in written else posixpath.normpath(written)).lower()
        found = [name for name in self._job_files if f"/{name.lower()}".endswith(ending)]
        if is_quoted and not found and not beside.startswith(("../", "/")):
            self.hashes[beside] = ""
        return min(found, key=lambda name: (name.count("/"), name), default=None)

    @cached_property
    def _job_files(self) -> set[str]:
        found = set()
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(".") and name != "site-packages"]
            paths = (Path(parent, name) for name in names)
            found |= {
                path.relative_to(self.folder).as_posix()
                for path in paths
                if path.is_file() and path.resolve().is_relative_to(self.folder)
            }
        return found


def _foreign_include(name: str, is_quoted: bool) -> str:
    """Return the line that replaces an #include of a header that is not in the job's folder."""
    if _PROVIDED.fullmatch(name):
        return f"#include <{name}>"
    if name == "thrust/complex.h":
        return "#include <upmass_thrust_complex.h>"
    if name in _STANDARD_FOR_DEVICES:
        return f"#include <cuda/std/{name}>"
    if _WELL_KNOWN.fullmatch(name):
        return ""
    name = re.sub(r"[^\w./+ -]", "/", name)
    return f"#warning {LEFT_OUT} " + (f'"{name}"' if is_quoted else f"<{name}>")
