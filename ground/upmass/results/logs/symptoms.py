"""Failures that are reported only if nothing explains them. The syntax is as in `failures.py`."""

from upmass.results.logs.patterns import FailurePattern, shell_signal, signal

_TIME_OR_TAG = r"(?:\[[\w .:/,-]*\]:? *|\d[\d:.,/TZ-]* +)*"
_PROGRAM = r"(?:[\w./()-]+ ?: +)?"
# After "error:", a zero or a fraction is a measurement. Anything else is a message, even "3 files"
# or "../a.cpp".
_MESSAGE = (
    r"(?:[^\s\d.+-]|[.+-]+[^\d.]|0x|0+ +[a-z]{2}|\d+\.\d+\.\d|[+-]?0*[1-9]\d*(?:[^\d.e%]|e[a-z]|\.\D|\.?$))"
)

_ERRORS_OF_NO_KNOWN_KIND = (
    rf"^[\s*]*{_TIME_OR_TAG}{_PROGRAM}(?:fatal error|error|fatal|panic)(?: \d+"
    rf"| ?\([\w -]*\))? ?: *{_MESSAGE}",
    # A logger's level, which marks an error whatever follows.
    r"[\[<] ?(?:err|error|fatal|critical) ?(?::\d[\d@.]*)?[\]>]|\b(?:level"
    r"|severity)\W{1,4}(?:error|fatal|critical)\b",
    r"(?-i:(?:^|\] ?|\d |[-|*] |^[A-Z]+_)(?:ERROR|FATAL|CRITICAL)(?: +[^\s\d=:]|:[A-Za-z_]"
    r"|: +\S+ +\S|: +\S*[A-Za-z]{2}))",
    r"(?-i:(?:^|\] ?)\[[EF]\] |^[EF]\d{4} \d\d:|\d: [EF] [\w/.-]+:\d+\]|^E: \w|\[[EF]:onnxruntime)",
    # Sentences. One that only mentions a failure does not begin this way.
    rf"^\s*{_TIME_OR_TAG}{_PROGRAM}(?:failed to|unable to|could ?n[o']t|can(?:no|')t) \w",
    rf"^\s*{_TIME_OR_TAG}{_PROGRAM}error(?:!| (?:while|when|opening|reading|writing|loading"
    r"|creating|parsing|code|response) )",
    r"^(?:\[\w+\] +\w+ |\S+ -- )failed to \w|\((?:errno|error|error code)[ =:]+-?[1-9]\d*\)",
    r"(?:\w\(\)|(?-i:[a-z][A-Z_][a-z]+)) failed(?:[:!.]|\s*$| with| \()",
    r"(?-i:: (?:Invalid argument|Input/output error|Too many open files|Device or resource busy"
    r"|No such device))",
    r"(?-i:: (?:Is a directory|Not a directory|File too large|Bad file descriptor|Bad address))",
    r"^\s*exit (?:code|status):? [1-9]\d*\s*$|\bexit(?:ed)? with (?:exit |error )?(?:code|status) [1-9]",
)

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
        shell_signal("Aborted|Floating point exception"),
        signal(6, "ABRT"),
        r"Assertion .*failed\.|terminate called (?:after|without)|\(core dumped\)|\] Check failed: ",
        r"^\s*what\(\): |\bassert(?:ion)? failed\b|:\d+: runtime error: ",
        symptom=True,
    ),
    FailurePattern(
        "sample",
        "A test reported a failure",
        "Read the lines before it. A result that changes between runs points to a race, or to the hardware.",
        r"Result = FAIL|(?:^|\W )\s*Test failed\b|(?-i:^\s*(?:&&&& )?FAILED\s*$|kernel FAILED)",
        r"Result verification failed|^\s*(?:CUDNN|CUBLAS|CUDA) failure",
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
