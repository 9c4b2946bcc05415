"""Warns of what looks like a secret. Uploads pass through the service and are never deleted on board."""

import re
from collections.abc import Iterator

from upmass.core.errors import Problem
from upmass.job import Job, KeyPath

_SCANNED_BYTES = 1_000_000
_FIX = "Keep it out of the job: uploads are never deleted on board, and the board has no network."
_KINDS = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY"),
    "an AWS access key": re.compile(r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    "an access token": re.compile(
        r"\b(?:gh[pousr]_|github_pat_|hf_|xox[abp]-|Bearer )(?=[\w.-]{0,60}\d)[\w.-]{20}"
        r"|\beyJ[\w-]{8,200}\.eyJ"
    ),
    # A literal with both letters and digits: not a variable, a call or a placeholder.
    "a password or a token": re.compile(
        r"""(?i)(?:token|secret|passw(?:or)?d|api_?key|access_key|secret_key)["']?"""
        r"""(?:[ \t]{0,9}[=:][ \t]{0,9}["']|=|:[ ])"""
        r"""(?=[\w+/-]{0,99}\d)(?=[\w+/-]{0,99}[a-z])[\w+/=!@-]{12,200}(?:["']|\s|$)"""
    ),
}


def _secrets(text: str) -> dict[int, str]:
    """Return the first line and the name of each kind of secret found. The secret itself is never quoted."""
    found: dict[int, str] = {}
    for kind, pattern in _KINDS.items():
        if match := pattern.search(text):
            found.setdefault(text.count("\n", 0, match.start()) + 1, kind)
    return found


def secret_problems(job: Job) -> Iterator[Problem]:
    for name, file in job.files.items():
        head = file.data[:_SCANNED_BYTES]
        if b"\0" not in head:
            for line, kind in _secrets(head.decode(errors="replace")).items():
                yield Problem(name, line, f"This looks like {kind}.", _FIX, "warning")

    texts: dict[KeyPath, str] = {
        ("parameters", key): f"{key}={value}" for key, value in job.spec.parameters.items()
    }
    for index, step in enumerate(job.spec.steps):
        texts["steps", index, "run"] = " ".join(step.run)
        texts |= {("steps", index, "env", key): f"{key}={value}" for key, value in step.env.items()}
    for key, text in texts.items():
        for kind in _secrets(text).values():
            yield job.locator.problem(key, f"This looks like {kind}.", _FIX, "warning")
