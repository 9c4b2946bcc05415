"""Checks a command that compiles on board, against the board's nvcc, gcc and GPU."""

import re
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname, join, normpath

from upmass.builder.preflight.commands import MessageAndFix, missing_input, not_uploaded, option_values
from upmass.builder.preflight.shell_tree import ShellCommand, is_known
from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.job import Job

_BUILD_FOR_THE_BOARD = f"Build for the board's {BOARD.name}: -arch={BOARD.sm}."
_SAME_GENERATION = set(range(10 * BOARD.capability.major, BOARD.sm_number))
_HOST_COMPILER = re.compile(rf"(?:{BOARD.target}-)?(?:gcc|g\+\+|cc|c\+\+)(?:-{BOARD.gcc.major})?")
_FORWARDING_OPTION = re.compile(r"-X\w+|--(?:compiler|linker|ptxas|nvlink)-options")
_GCC_OPTION = re.compile(
    r"-(?:Wall|Wextra|pedantic|fPIC|fpic|fopenmp|pthread|ffast-math|Ofast|march=.*|Wl,.*)"
)
_X86_OPTION = re.compile(r"-m(?:s?sse[\d.]*|avx\w*|fma|f16c|arch=(?:x86-64\S*|haswell|skylake\S*))")
_NEWER_LIBRARY = re.compile(
    r"-l(?:cublasLt|nvjpeg|cutensor|nccl|cusparseLt|nvJitLink|cudnn_\w+_(?:infer|train))"
)
_NEWER_HEADER = re.compile(
    r"cuda_(?:bf16|fp8|pipeline|awbarrier)\.h|cublasLt\.h|(?:cuda|cub|cooperative_groups)/.*"
)
_SOURCE = re.compile(r".*\.(?:cu|c|cc|cpp|cxx)")
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]')


def compiler_problems(name: str, command: ShellCommand, job: Job) -> Iterator[Problem]:
    """Yield what is wrong with a command of the file `name`, if it starts a compiler."""
    program, arguments = basename(command.words[0]), command.words[1:]
    if program != "nvcc" and not _HOST_COMPILER.fullmatch(program):
        return
    own = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not _FORWARDING_OPTION.fullmatch(before)
    ]
    findings = list(_nvcc_options(own) if program == "nvcc" else _gcc_options(own))
    for word in re.split(r"[\s,]+", " ".join(arguments)):
        if _X86_OPTION.fullmatch(word):
            findings.append(_only_for_x86(word))
        elif _NEWER_LIBRARY.fullmatch(word) and not any(f"lib{word[2:]}." in path for path in job.files):
            fix = f"Use what CUDA {BOARD.cuda} and cuDNN {BOARD.cudnn} have."
            findings.append((f"The board has no lib{word[2:]}.", fix))
    sources = [path for word in own if _SOURCE.fullmatch(word) and (path := command.path(word))]
    sources = [path for path in sources if not path.startswith("/")]
    findings += filter(None, (not_uploaded(path, job) for path in sources))
    yield from (Problem(name, command.line, *finding) for finding in findings)
    for finding in filter(None, (missing_input(path, job) for path in sources if is_known(path))):
        yield Problem(name, command.line, *finding, "warning")
    if program == "nvcc":
        yield from _architecture_problems(name, command.line, own)
    yield from _header_problems([path for path in sources if path in job.files], job)


def lacking_architecture(name: str) -> MessageAndFix | None:
    """Report an architecture, as `sm_86`, that the board's nvcc refuses."""
    if not is_known(name) or re.fullmatch(rf"(?:sm|compute)_(?:{'|'.join(BOARD.nvcc_architectures)})", name):
        return None
    return (
        f"The board's CUDA {BOARD.cuda} has no architecture {name}: it knows {BOARD.architecture_range}.",
        _BUILD_FOR_THE_BOARD,
    )


def _architecture_problems(name: str, line: int, arguments: Sequence[str]) -> Iterator[Problem]:
    def names(text: str) -> list[str]:
        return re.findall(r"[^\s,\[\]\"'\\]+", text)

    virtual = option_values(arguments, "-arch --gpu-architecture")[-1:]
    made = [each for value in option_values(arguments, "-code --gpu-code") for each in names(value)]
    # With no -code, -arch=sm_NN also embeds PTX, which the driver can compile for later GPUs.
    made = made or [*virtual, *(each.replace("sm_", "compute_") for each in virtual)]
    for value in option_values(arguments, "-gencode --generate-code"):
        if found := re.fullmatch(r"arch=([^,]+),\W?code=(.+)", value):
            virtual.append(found[1])
            made += names(found[2])
    if lacking := next(filter(None, map(lacking_architecture, [*virtual, *made])), None):
        yield Problem(name, line, *lacking)
    elif made and all(map(is_known, made)):
        numbers = {each: int(each.partition("_")[2]) for each in made}
        has_ptx = any(each.startswith("compute") and numbers[each] <= BOARD.sm_number for each in made)
        if BOARD.sm in made or has_ptx:
            return
        # In two cases this is only a warning. Code for sm_50 or sm_52 may run, though NVIDIA promises that
        # only for desktop GPUs. And a shell variable may add the right architecture.
        sure = not _SAME_GENERATION & set(numbers.values()) and not any(
            word.startswith(("$", "`")) for word in _flags(arguments)
        )
        message = (
            f"It builds for {made[0]}, and for nothing that the board's {BOARD.name} ({BOARD.sm}) can run."
        )
        yield Problem(name, line, message, _BUILD_FOR_THE_BOARD, "error" if sure else "warning")


def _flags(arguments: Sequence[str]) -> list[str]:
    """Return the words that could be options: not the output's name, and not paths."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if before != "-o" and "/" not in word]


def _nvcc_options(arguments: Sequence[str]) -> Iterator[MessageAndFix]:
    for standard in option_values(arguments, "-std --std"):
        if is_known(standard) and standard not in BOARD.nvcc_standards:
            yield (
                f"The board's nvcc {BOARD.cuda} does not take -std={standard}.",
                f"Write -std={BOARD.nvcc_standards[-1]}, its newest.",
            )
    for word in arguments:
        if BOARD.later_nvcc_option.fullmatch(word):
            fix = "Write --expt-extended-lambda." if "lambda" in word else "Remove it."
            yield f"The board's nvcc {BOARD.cuda} does not have the option {word}.", fix
        elif _GCC_OPTION.fullmatch(word):
            fix = f"Write -Xlinker {word[4:]}." if word.startswith("-Wl,") else f"Write -Xcompiler {word}."
            yield f"{word} is an option of gcc, which the board's nvcc {BOARD.cuda} refuses.", fix
    for compiler in option_values(arguments, "-ccbin --compiler-bindir"):
        if re.fullmatch(rf"(?:gcc|g\+\+)-(?!{BOARD.gcc.major}$)\d+", basename(compiler)):
            yield f"The board has no {basename(compiler)}.", f"Remove -ccbin: nvcc then uses gcc {BOARD.gcc}."


def _gcc_options(arguments: Sequence[str]) -> Iterator[MessageAndFix]:
    for standard in option_values(arguments, "-std --std"):
        if re.fullmatch(r"(?:c|gnu)(?:\+\+2\w|1[78]|2\w)", standard):
            yield (
                f"The board's gcc {BOARD.gcc} does not take -std={standard}.",
                "Its newest are c++17 and c11.",
            )
    for word in {"-m32", "-m64"} & set(arguments):
        yield _only_for_x86(word)


def _only_for_x86(option: str) -> MessageAndFix:
    return f"{option} is for x86 processors, and the board's is {BOARD.processor}.", "Remove it."


def _header_problems(sources: list[str], job: Job) -> Iterator[Problem]:
    """Warn of headers that will not be on board. It is no error, since an `#if` may leave them out."""
    pending, seen = list(sources), set(sources)
    while pending:
        source = pending.pop()
        text = job.files[source].data.decode(errors="replace")
        for found in _INCLUDE.finditer(text):
            header = normpath(join(dirname(source), found[1]))
            if header in job.files:
                pending += {header} - seen
                seen.add(header)
                continue
            finding = not_uploaded(header, job)
            if _NEWER_HEADER.fullmatch(found[1]) and not any(path.endswith(found[1]) for path in job.files):
                finding = (
                    f"The board's CUDA {BOARD.cuda} has no {found[1]}.",
                    "Do without it, or put it in `files`.",
                )
            if finding:
                yield Problem(source, text.count("\n", 0, found.start()) + 1, *finding, "warning")
