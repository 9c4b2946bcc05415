"""Looks for the cause of a failure in logs that a job wrote itself, as with `exec > $OUTBOX/my.log`."""

from upmass.results.logs.scan import Scan
from upmass.results.logs.section import Section
from upmass.results.report import Cause, File

MAX_FILES = 10
MAX_FILE_BYTES = 50_000_000


def in_file(cause: Cause, name: str) -> Cause:
    """Return the cause as one that the output `name` shows."""
    summary, message = (f"In {name}: {text}" for text in (cause.summary or cause.message, cause.message))
    return cause.model_copy(update={"file": name, "summary": summary, "message": message})


def causes_in_outputs(outputs: list[File], run_id: str) -> list[Cause]:
    """Search the run's text outputs. A cause names its file but no step, as the writer is unknown."""
    texts = [
        (file.name, file.path)
        for suffix in (".log", ".txt")
        for file in outputs
        if file.name.startswith(f"{run_id}_") and file.name.lower().endswith(suffix)
        if file.path and file.state != "damaged" and file.bytes <= MAX_FILE_BYTES
    ]
    causes: list[Cause] = []
    endings = []
    for name, path in texts[:MAX_FILES]:
        whole = Section()
        last = [line for line in Scan(path, [whole]).tail if line.text][-4:]
        causes += (in_file(cause, name) for cause in whole.causes())
        if last and name.lower().endswith(".log"):
            summary = f"{name} shows no known error, and ends:"
            message = f"{summary} {last[-1].text}"
            endings.append(Cause(kind="step", summary=summary, message=message, file=name, lines=last))
    # With several logs there is no telling which one matters, so none is quoted.
    return causes or (endings if len(endings) == 1 else [])
