"""Checks a single command, whether it comes from a step, a `#!` line or a shell script."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from posixpath import basename, dirname

from upmass.core.board import BOARD
from upmass.core.spelling import did_you_mean
from upmass.job import Job, find_file

MessageAndFix = tuple[str, str]
"""What is wrong and how to fix it. The caller adds the file and line to make a `Problem`."""

SHELL_FIX = 'Give each word its own string, or ask for a shell: ["bash", "-c", "..."].'
_BUILTIN_WORDS = """
    . : [ [[ alias bg bind break builtin caller cd command compgen complete continue coproc declare dirs
    disown enable eval exec exit export fg getopts hash help history jobs let local logout mapfile popd
    pushd read readarray readonly return set shift shopt source suspend time times trap type typeset
    ulimit umask unalias unset wait
"""
BUILTINS = frozenset(_BUILTIN_WORDS.split())

_NO_NETWORK = "The board has no network: put what the job needs in `files`."
# Common commands that the board certainly lacks, with what to use instead.
_INSTEAD = {
    r"curl": "Use wget, which reaches other payloads only. " + _NO_NETWORK,
    r"jq|yq": "Use python3 with its json or yaml module.",
    r"pip[\d.]*|pipx|conda|mamba|uv|poetry|npm|brew|yum|dnf": _NO_NETWORK,
    r"nvidia-smi": "A Tegra has no nvidia-smi. Use upmass_onboard.gpu.device().",
    r"python3\.\d+|ipython3?|py": f"Use python3, which is {BOARD.python}.",
    r"zsh|fish|pwsh|powershell": "Use bash.",
    r"node|ruby|java|go|cargo|rustc|julia|Rscript|aws|pytest|upmass": "Do this part on the ground.",
}
# The commands that drive a sensor, with the payload that has each.
_OF_A_SENSOR = {"rfcollect": "SDR", "rftransmit": "SDR", "iqgenerator": "SDR", "media-ctl": "IPI"}
_SYSTEM_FOLDER = re.compile(r"(/usr)?/s?bin|/usr/local/cuda(-10\.0)?/bin")
_DESKTOP_PATH = re.compile(
    r"/(Users|home|opt/homebrew|opt/conda)/|[A-Za-z]:[\\/]|/usr/local/bin/(python|bash)"
)
_OPERATOR = re.compile(r"\|\|?|&&|;|<|[12&]?>>?")
_REDIRECTION = re.compile(r"&|[12]?>&[12]|[12&]?>>?[/$].*|[12&]?>>?[a-zA-Z_][\w-]*\.\w+")
_OUR_VARIABLE = re.compile(r"\$\{?(OUTBOX|INBOX|PERSIST|HOME|TMPDIR|CAPTURE|UPMASS_\w+|PARAM_\w+)\b")
_ARCHIVE = re.compile(r"\.(?:tar|t?gz|t?xz|bz2|zip)$")
_MOST_SEARCHED = 100_000
_HAVE_OWN_SYNTAX = ("find", "expr", "test", "[", "grep", "tr", "sed", "awk", "sh", "bash", "dash")


def advice_for(program: str) -> str | None:
    """Return what to use instead of `program`, if the board is known to lack it."""
    return next((fix for names, fix in _INSTEAD.items() if re.fullmatch(names, basename(program))), None)


def drives_a_sensor(program: str) -> bool:
    return basename(program) in _OF_A_SENSOR


def missing_command(program: str, job: Job) -> MessageAndFix | None:
    """Report a bare name or an absolute path that is not a command on the board.

    A path outside the system's folders is accepted, because the user may have put a program there.
    """
    name = basename(program)
    if {program, name} & set(job.spec.installed.commands):
        return None
    if _DESKTOP_PATH.match(program):
        return f"{program} is a path on your machine, not on the board.", "Use the command's bare name."
    if re.match(r"/usr/local/cuda-(?!10\.0/)\d", program):
        return (
            f"The board has no {program}: its CUDA is {BOARD.cuda}.",
            f"Write {name}, or /usr/local/cuda/bin/{name}.",
        )
    if name in BOARD.commands or (name != program and not _SYSTEM_FOLDER.fullmatch(dirname(program))):
        return None
    if drives_a_sensor(name) and program not in job.files:
        return (
            f"{name} is a command of the {_OF_A_SENSOR[name]} payload, and steps run on the GPU's.",
            "Record with it under [capture], and read $CAPTURE in the step."
            f" To run it with no job, use `upmass book --type PAYLOAD_{_OF_A_SENSOR[name]}`.",
        )
    fix = advice_for(name)
    if not fix and program in job.files:
        return f"{program} is not on the board's PATH.", f"Write ./{program}, or put its interpreter first."
    fix = fix or did_you_mean(name, BOARD.commands, cutoff=0.8) or "Use another command."
    return (
        f"The board has no {program} command.",
        f"{fix} If you put it on board yourself, list it under [installed] commands.",
    )


def not_uploaded(name: str, job: Job) -> MessageAndFix | None:
    """Report a file that is in the job's folder but is not uploaded."""
    if name in job.files or not find_file(job.folder, name):
        return None
    if job.spec.kernels and name in job.spec.kernels.modules:
        return (
            f"{name} is listed under [kernels], so only its compiled PTX is uploaded.",
            'Launch its kernels with upmass_onboard.gpu.kernel("name"); keep shared code in another file.',
        )
    if job.source.suffix.lower() != ".toml":
        return (
            f"{name} is not uploaded, because the job is a single script.",
            "Make a job folder (`upmass init DIR`), and list both under `files`.",
        )
    return f"{name} is not uploaded, because `files` leaves it out.", f'Add "{name}" to `files`.'


def missing_input(name: str, job: Job) -> MessageAndFix | None:
    """Report a build's input that the job's folder lacks, unless a script or an archive may supply it."""
    if set(name) & set("*?[{") or find_file(job.folder, name) or may_be_supplied([name], job):
        return None
    return f"The job has no {name}.", did_you_mean(name, job.files) or "Add it, or correct its name."


def may_be_supplied(names: Sequence[str], job: Job) -> bool:
    """Whether the job has an archive, or a line that seems to write or copy one of these files."""
    paths = map(PurePosixPath, names)
    either = "|".join(rf"(?:\b{re.escape(path.stem)}|[%*]){re.escape(path.suffix)}\b" for path in paths)
    written = re.compile(rf"(?:>|\b(?:cp|mv|ln|tee|open)\b).{{0,200}}(?:{either})|\bcp -\w*[ra]")
    texts = [" ".join(step.run) for step in job.spec.steps]
    texts += (file.data[:_MOST_SEARCHED].decode(errors="replace") for file in job.files.values())
    return any(map(_ARCHIVE.search, job.files)) or any(map(written.search, texts))


def option_values(arguments: Sequence[str], options: str) -> list[str]:
    """Return the values of these options, whether written as `-o value` or as `-o=value`."""
    names = options.split()
    return [
        word if before in names else word.partition("=")[2]
        for before, word in zip(["", *arguments], arguments, strict=False)
        if before in names or ("=" in word and word.partition("=")[0] in names)
    ]


def shell_syntax(words: Sequence[str]) -> str | None:
    """Return a message if a command uses shell syntax, although no shell will run it."""
    program, *arguments = words
    if re.fullmatch(r"\w+=.*", program) or (program in BUILTINS and program not in BOARD.commands):
        return f"`run` has no shell, so it cannot begin with {program.partition('=')[0]}."
    if " " in program and program.split()[0] in BOARD.commands | BUILTINS:
        return "`run` has no shell, so its first string is taken whole as the program's name."
    if basename(program) in _HAVE_OWN_SYNTAX:
        return None
    for before, word, after in zip(words, arguments, [*arguments[1:], "-"], strict=False):
        # In `cut -d "|" -f 1` the bar is an option's value: no command or file follows it.
        if (_OPERATOR.fullmatch(word) and not after.startswith("-")) or _REDIRECTION.fullmatch(word):
            return f"`run` has no shell, so {word} is passed on as plain text."
        if before not in ("-c", "-e") and program != "make" and (variable := _OUR_VARIABLE.search(word)):
            return f"`run` has no shell, so ${variable[1]} is not expanded."
        if "*" in word and program in ("cat", "cp", "mv", "rm", "ls", "chmod", "gzip", "gcc", "nvcc"):
            return f"`run` has no shell, so {word} is not expanded."
    return None
