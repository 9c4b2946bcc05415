"""Failures that are reported only if nothing explains them. The syntax is as in `failures.py`."""

from upmass.results.logs.patterns import FailurePattern, shell_signal, signal, word

# A word of failure counts anywhere in a line, unless `innocent.py` or `harmless.py` excuses it.
# For speed, `scan.py` first tries lines with every number but zero replaced by 1. So these patterns must not
# depend on a number's value, and must match each line that another entry recognises only by its number.
_ERRORS_OF_NO_KNOWN_KIND = (
    word(r"errors?|fatal|panic|exception|failed|failures?|(?-i:ERR|FAIL|CRITICAL)|abort(?:ed|ing)|crashed"),
    word(r"can(?:no|')t|can not|could ?n[o']t|unable to|not found|does ?n[o']t exist|denied|timed out"),
    word(
        r"mismatch(?:es)?|do(?:es)? ?n[o']t match|exceed(?:s|ed) (?:the )?tolerance|out of (?:range|bounds)"
    ),
    word(r"not passed|results differ|(?:is|are|went) (?:wrong|invalid|missing|incorrect)|not enough memory"),
    r"\bincorrect (?:at|for|in) |\b(?:expected|should be)\W+\d\S* but (?:got|found|was|is)\b",
    r"\brequires (?:SM|compute capability) [\d.]+ or (?:higher|greater|later)\W+(?:exiting|waiving)",
    # These have innocent uses too, so they count only where a message starts.
    r"(?:^\W*|[:\]] +)(?:invalid|illegal|unsupported|unrecogni[sz]ed|unexpected|incorrect|corrupt(?:ed)?|bad"
    r"|wrong|missing|insufficient|premature|no such|timeout (?:waiting|while)) \w",
    r"^\W*(?:unknown \w|not ok\b|segfault\b|err: +[a-z]{2})",
    r"(?:^\W*|[:=\]] *|\.\.\. ?)fail(?:\W*$| to )| fail: ",
    # A logger's level, and the name of a status.
    r"[\[<] ?(?:err|crit|critical) ?[\]>]|\b(?:level|severity)\W{1,4}critical\b|@ (?:error|fatal)/",
    r"(?-i:(?:^|\] ?)\[[EF]\] |^[EF]\d+ \d+:\d|\d: [EF] [\w/.-]+:\d+\]|^E: \w|\[[EF]:onnxruntime|-CRITICAL )",
    r"(?-i:^(?:E|ERROR)/\w+ ?[:(])",
    r"(?-i:(?:_(?:ERROR|FAILED|FAILURE)|\b(?:ERROR|FAILED|INVALID|UNSUPPORTED)_[A-Z_]+): +[A-Za-z])",
    r"(?-i:(?:: |returned )[A-Z_]+_(?:ERROR|FAILED|FAILURE)\b|^[A-Z]+_ERROR +[A-Za-z])",
    r"(?-i:[a-z](?:Error|Exception): \S)",
    # The system's own words, and an exit status.
    r"(?-i:: (?:Too many open files|Device or resource busy|No such device|Broken pipe))",
    r"(?-i:(?:^|: )Operation not supported)",
    r"(?-i:: (?:Is a directory|Not a directory|File too large|Bad file descriptor|Bad address))",
    r"\berrno[ =:]+-?[1-9]|\bnon-?zero (?:exit|return|status|code)",
    r"\b(?:exit(?:ed)?|return(?:ed)?)(?: with)?(?: exit)? ?(?:code|status)[ :=]+-?[1-9]",
    r"\b(?:with|by|due to|caught|received) signal:? [1-9]",
)

_WRONG, _VALUE = r"(?:incorrect|wrong|mismatch)", r"(?:result|value|sum|output|element|index)s?"
_WRONG_VALUE = rf"\b(?:{_VALUE}\b.*\b{_WRONG}|{_WRONG} (?:\w+ )?{_VALUE})\b"

SYMPTOMS = (
    FailurePattern(
        "no_cuda",
        "CUDA could not start",
        "The driver is not loaded, or the GPU is not open to this user. `upmass probe` shows what is there.",
        r"\b(?:cudaGetDevice(?:Count|Properties)|cuInit)\b.{0,12}\b(?:failed|returned [1-9])",
        r"^\s*-> (?:unknown|initialization) error",
        symptom=True,
    ),
    FailurePattern(
        "abort",
        "A program aborted",
        "The lines before it say which check failed.",
        shell_signal("Aborted|Floating point exception|Trace/breakpoint trap"),
        signal(6, "ABRT"),
        r"Assertion .*failed\.|terminate called (?:after|without)|\(core dumped\)|\] Check failed: ",
        r"^\s*what\(\): |\bassert(?:ion)? failed\b|:\d+: runtime error: |^#assertion",
        symptom=True,
        general=True,
    ),
    FailurePattern(
        "sample",
        "A test reported a failure",
        "Read the lines before it. A result that changes between runs points to a race, or to the hardware.",
        r"Result = FAIL|(?:^|\W )\s*Test failed\b|(?-i:^\s*FAILED\s*$|&&&& FAILED|kernel FAILED)",
        r"^FAILED \((?:failures|errors)=|^\[ +FAILED +\]|^=+ [1-9]\d* failed\b|\b[1-9]\d* tests? failed",
        r":\d+: Failure$|Result verification failed|^\s*(?:CUDNN|CUBLAS|CUDA) failure",
        r"\b(?:Results?|Verification|Validation) ?[:=]? ?(?-i:FAIL(?:ED|URE)?\b)",
        r"\b(?:Test|TEST) (?-i:FAILED)|^\w+ test failed\W*$|, returned ERROR!",
        # A program's check of its own results, which names a wrong value and the right one.
        rf"{_WRONG_VALUE}.*\b(?:expected|should be|instead of)\b\W+\d",
        symptom=True,
    ),
    FailurePattern(
        "make",
        "make stopped",
        "The lines before it show the command that failed.",
        r"\bg?make(?:\[\d+\])?: \*\*\* |^\S*Makefile:\d+: \*\*\* |^ninja: build stopped",
        r"recipe for target .* failed",
        symptom=True,
    ),
    FailurePattern(
        "error",
        "The log reports an error",
        "Read the lines around it.",
        *_ERRORS_OF_NO_KNOWN_KIND,
        symptom=True,
    ),
)
