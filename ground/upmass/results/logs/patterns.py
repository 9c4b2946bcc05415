"""The kind of failure, and patterns for the wordings that many kinds share."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Failure:
    """A `symptom` is shown only where no other kind explains it."""

    kind: str
    message: str
    hint: str
    patterns: tuple[str, ...]
    symptom: bool = False


def cuda(*names: str) -> str:
    """Both spellings of CUDA's error names: CUDA_ERROR_LAUNCH_TIMEOUT and cudaErrorLaunchTimeout."""
    return rf"\bcuda_?error_?(?:{'|'.join(name.replace(' ', '_?') for name in names)})\b"


def errno(words: str, name: str) -> str:
    """The system's own words or name for an error. In lower case they count only as a message's end."""
    return rf"(?-i:{words}|\b{name}\b)|(?:: |\(){words}|{words}: "


def shell_says(words: str) -> str:
    """How shells and make report a signal, which differs from the same word in a sentence."""
    before = r"^|: line \d+: +\d+ |^\[\d+\][-+ ]* (?:\d+ )? *|\*\*\* \[.*\] "
    return rf"(?:{before})(?-i:{words})(?:\s*$|\s\s| \(core| \S*/)"


def signal(number: int, name: str) -> str:
    """A process that a signal ended, as make, nvcc, a shell or Python reports its status."""
    status = r"\] error|exit(?:ed)?(?: with)? (?:status|code)|return ?code"
    return (
        rf"(?:{status})[ :=]+(?:{128 + number}|-{number})\b"
        rf"|(?:with|by|due to|caught|received|fatal) (?:signal:? )?(?:signal:? {number}|SIG{name})\b"
        rf"|Signals\.SIG{name}|\(SIG{name}\)"
    )
