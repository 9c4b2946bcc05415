"""Notices a `--set` that can have no effect."""

import re
from collections.abc import Iterable

from upmass.builder import Release
from upmass.core.spelling import did_you_mean

# These match a job that computes a parameter's name as it runs, by passing a variable to `record.parameter`
# or by appending to the `PARAM_` prefix.
_PASSES_A_NAME = re.compile(rb"""\bparameter\b(?:\(\s*(?!["']\w+["']\s*[,)])|\s+as\b)""")
_BUILDS_A_VARIABLE = re.compile(rb"""\bPARAM_["'$%{]""")


def unused_parameter_notes(release: Release, names: Iterable[str]) -> list[str]:
    """A note for each name that the job does not read. It is no error: a job may build names as it runs."""
    texts = [file.data for path, file in release.files.items() if path.startswith("job/")]
    texts += [word.encode() for step in release.plan.steps for word in step.run]
    capture = " ".join(release.plan.capture.run) if release.plan.capture else ""
    ways = [rb"\bPARAM_NAME\b", rb"""\bparameter\(\s*(?:name\s*=\s*)?["']NAME["']"""]
    if any(map(_PASSES_A_NAME.search, texts)):
        ways.append(rb"""["']NAME["']""")
    if any(map(_BUILDS_A_VARIABLE.search, texts)):
        ways.append(rb"\bNAME\b")
    declared = release.plan.parameters
    notes = []
    for name in sorted(set(names) - declared.keys()):
        mention = re.compile(b"|".join(ways).replace(b"NAME", re.escape(name.encode())))
        if f"{{{name}}}" not in capture and not any(map(mention.search, texts)):
            known = f"Its parameters are {', '.join(declared)}." if declared else "It declares no parameters."
            notes.append(
                f"--set {name} will have no effect: the job never mentions {name} as a parameter."
                f" {did_you_mean(name, declared) or known} To use it, read $PARAM_{name} in a step."
            )
    return notes
