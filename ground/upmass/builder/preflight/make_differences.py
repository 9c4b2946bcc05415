"""Finds reasons why make may behave differently on board. Any such reason turns errors into warnings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename

from upmass.builder.preflight.shell_tree import ShellCommand, is_known
from upmass.job import Job, scripts

_PROBE = re.compile(r"(?m)\$[({](?:shell|wildcard|realpath|file)\s.*|^[\w ]+!=.*|\bMAKE_(?:HOST|VERSION)\b")
# These queries get the board's answer in a dry run too, or their answer affects nothing that is checked.
_HARMLESS_PROBE = re.compile(
    r"\$[({]shell\s+(?:uname(?: -[msp])?|arch|pwd|nproc|getconf LONG_BIT|(?:which|command -v) nvcc"
    r"|(?:date|mkdir|pkg-config --(?:cflags|libs)) [^|&;()]*)(?: 2> ?/dev/null)?(?: ?\| ?tr [^|&;()]*)? *[)}]"
    r"|\$[({](?:wildcard|shell find)\s+(?!/)(?:\$[({]\w+[)}]|[^$()])*"
    r"\*\.(?:cu|cuh|c|cc|cpp|cxx|h|hpp|d)['\"]?[)}]"
)
_READS_VARIABLE = re.compile(r"(?:\$[({]|\bifn?def\s+|\borigin\s+)(\w+)")
_SET_FOR_A_RUN = re.compile(r"CAPTURE|UPMASS_\w+|PARAM_\w+")
_SOURCES_FROM_BOARD = re.compile(r"""(?m)(?:\bsource|(?:^|[;&]|c )\s*\.)\s+["']?[/$~]""")


def without_job_count(words: Sequence[str]) -> list[str]:
    """Return make's arguments without `-j 4` or `-j$(nproc)`."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith(("-j", "--jobs"))
        and not (before in ("-j", "--jobs") and re.fullmatch(r"\d+|[$`].*", word))
    ]


def reasons_to_differ(job: Job, command: ShellCommand, makefiles: Mapping[str, str]) -> Iterator[str]:
    """Yield each reason as a clause. `makefiles` has the text of those that make read, without comments."""
    for path, text in makefiles.items():
        if probe := _PROBE.search(remaining := _HARMLESS_PROBE.sub("", text)):
            line = remaining.count("\n", 0, probe.start()) + 1
            yield f"{path}:{line} depends on the machine that it runs on"
    if not all(map(is_known, without_job_count(command.words[1:]))):
        yield "make's arguments are not known until the job runs"

    code = "" if command.is_first else steps_and_scripts(job, "shell")
    given = {name for name, value in command.environment.items() if is_known(value)}
    given |= {word.partition("=")[0] for word in command.words[1:]}
    assigned = {*re.findall(r"\b(\w+)=", code), *command.environment}
    if not command.is_first:
        assigned |= {name for step in job.spec.steps for name in step.env}
    for name in sorted(set(_READS_VARIABLE.findall("\n".join(makefiles.values()))) - given):
        if name in assigned or _SET_FOR_A_RUN.fullmatch(name):
            yield f"the variable {name} is not known until the job runs"
    if _SOURCES_FROM_BOARD.search(code):
        yield "a script takes variables from a file on board"
    for path in makefiles:
        if re.search(rf"(?m)^[^#\n]*(?<!\S)(?<!-f )[\w./]*{re.escape(basename(path))}\b", code):
            yield f"a script may change {path} first"


def steps_and_scripts(job: Job, *languages: str) -> str:
    """Return the text of the steps' commands, and of the scripts in these languages."""
    texts = [" ".join(step.run) for step in job.spec.steps]
    for name, file in job.files.items():
        if scripts.language_of(name, file.data, job.spec) in languages:
            texts.append(file.data.decode(errors="replace"))
    return "\n".join(texts)
