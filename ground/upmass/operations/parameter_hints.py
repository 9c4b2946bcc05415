"""Notices a `--set` that can have no effect."""

import re
from collections.abc import Iterable

from upmass.builder import Release
from upmass.core.spelling import did_you_mean


def unused_parameter_notes(release: Release, names: Iterable[str]) -> list[str]:
    """A note for each name that the job never mentions. It is no error: a job may build names as it runs."""
    texts = [file.data for path, file in release.files.items() if path.startswith("job/")]
    commands = [step.run for step in release.plan.steps]
    commands += [release.plan.capture.run] if release.plan.capture else []
    texts += [word.encode() for command in commands for word in command]
    declared = release.plan.parameters
    notes = []
    for name in sorted(set(names) - declared.keys()):
        mention = re.compile(rb"(?:\b|PARAM_)%s\b" % re.escape(name.encode()))
        if not any(map(mention.search, texts)):
            known = f"Its parameters are {', '.join(declared)}." if declared else "It declares no parameters."
            notes.append(
                f"--set {name} will have no effect: the job never mentions {name}."
                f" {did_you_mean(name, declared) or known} A step reads it as $PARAM_{name}."
            )
    return notes
