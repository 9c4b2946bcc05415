"""`FailurePattern`, and helpers that build the regular expressions that many failures share."""


class FailurePattern:
    """One kind of failure, and the regular expressions that recognise it in a log.

    Args:
        kind: The name that reports give it, as `Cause.kind`.
        message: What went wrong, as a sentence without its full stop.
        hint: What the user should do about it.
        patterns: RE2 patterns. A line that matches any of them shows this failure.
        symptom: Report it only if no other kind of failure explains it.
        general: Of the entries that share its kind, this one stands for the kind as a whole.
    """

    def __init__(
        self, kind: str, message: str, hint: str, *patterns: str, symptom: bool = False, general: bool = False
    ) -> None:
        self.kind = kind
        self.message = message
        self.hint = hint
        self.patterns = patterns
        self.symptom = symptom
        self.general = general


def word(words: str) -> str:
    """Match a word of a message, but not the same letters in a name, a path or an option."""
    return rf"(?:^|[^\w/.$-]|\.\.|---)(?:{words})(?:$|[^\w/.-]|\.$|\.\W|-[-\d ])"


def cuda(*names: str) -> str:
    """Match both spellings of a CUDA error: CUDA_ERROR_LAUNCH_TIMEOUT and cudaErrorLaunchTimeout."""
    return rf"\bcuda_?error_?(?:{'|'.join(name.replace(' ', '_?') for name in names)})\b"


def errno(words: str, name: str) -> str:
    """Match a system error's text or name. If its case differs, the text must be beside `:` or `(`."""
    return rf"(?-i:{words}|\b{name}\b)|(?:: |\(){words}|{words}: "


def shell_signal(words: str) -> str:
    """Match a signal as a shell or make reports it ("Killed"), but not the same word in a sentence."""
    before = r"^|: line \d+: +\d+ |^\[\d+\][-+ ]* (?:\d+ )? *|\*\*\* \[.*\] "
    return rf"(?:{before})(?-i:{words})(?:\s*$|\s\s| \(core| \S*/)"


def signal(number: int, name: str) -> str:
    """Match the exit status of a process killed by a signal, as make, nvcc, a shell or Python prints it."""
    status = r"\] error|exit(?:ed)?(?: with)? (?:status|code)|return ?code"
    return (
        rf"(?:{status})[ :=]+(?:{128 + number}|-{number})\b"
        rf"|(?:with|by|due to|caught|received|fatal) (?:signal:? )?(?:signal:? {number}|SIG{name})\b"
        rf"|Signals\.SIG{name}|\(SIG{name}\)"
    )
