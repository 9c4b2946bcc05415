"""Causes in the logs that a job keeps for itself, as with `exec > $OUTBOX/my.log 2>&1`."""

from upmass.results.logs.part import Part
from upmass.results.logs.scan import Scan
from upmass.results.report import Cause, File

MAX_FILES = 10
MAX_FILE_BYTES = 50_000_000


def causes_in_outputs(outputs: list[File], run_id: str) -> list[Cause]:
    """Each names its file and no step, since nothing says which step wrote a file."""
    texts = [
        (file.name, file.path)
        for suffix in (".log", ".txt")
        for file in outputs
        if file.name.startswith(f"{run_id}_") and file.name.lower().endswith(suffix)
        if file.path and file.state != "damaged" and file.bytes <= MAX_FILE_BYTES
    ]
    causes, endings = [], []
    for name, path in texts[:MAX_FILES]:
        whole = Part()
        last = [line for line in Scan(path, [whole]).tail if line.text][-4:]
        for cause in whole.causes():
            cause.file = name
            cause.summary, cause.message = f"In {name}: {cause.summary}", f"In {name}: {cause.message}"
            causes.append(cause)
        if last and name.lower().endswith(".log"):
            summary = f"{name} shows no known error, and ends:"
            message = f"{summary} {last[-1].text}"
            endings.append(Cause(kind="step", summary=summary, message=message, file=name, lines=last))
    # Of several logs, any may be the one that matters.
    return causes or (endings if len(endings) == 1 else [])
