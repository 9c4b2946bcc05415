"""The command that compares a network that flies with its original, and with labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import upmass
from upmass.cli import options
from upmass.cli.options import flag, keywords, takes
from upmass.cli.output import TERMINAL, note, print_json, say, table

if TYPE_CHECKING:
    from upmass import Evaluation, Score

_SHOWN = 5


@takes(
    flag("--data", Path, "PATH", "A folder of images, with or without labels; or a .npy file of inputs."),
    flag("--labels", Path, "PATH", "Masks, YOLO's label files or a COCO file, if not beside the images."),
    flag("--model", str, "NAME", "Which model, if the job has several."),
    flag("--html", Path, "FILE", "Also write a page, with the worst disagreements as pictures."),
    flag("--onnx", Path, "FILE", "Save the network that flies."),
    options.HOME,
)
def evaluate(job: options.JobPath = None, **flags: Any) -> None:
    """Compare the network that flies with its original, and both with any labels."""
    found = upmass.evaluate(job, progress=TERMINAL, **keywords(flags) | {"html": flags["html"]})
    for text in found.notes:
        note(text)
    if flags["json"]:
        print_json(found)
        return
    if found.samples:
        _show(found)
    for file in filter(None, [flags["html"], flags["onnx"]]):
        say(f"Wrote {file}.")


def _show(found: "Evaluation") -> None:
    from upmass.results import formatting

    def figure(value: float | None) -> str:
        return "" if value is None else formatting.score(value, found.measure)

    def overall(score: "Score") -> str:
        within = " ({} to {})".format(*map(figure, score.interval)) if score.interval else ""
        return figure(score.value) + within

    say(f"Model {found.model}, on {found.samples:,} samples", "bold")
    say(f"Against the original: {formatting.closeness(found)}.\n")
    if found.original and found.flown:
        classes = zip(found.classes, found.original.by_class, found.flown.by_class, strict=True)
        rows = [(f"  {name}", figure(a), figure(b)) for name, a, b in classes if (a, b) != (None, None)]
        total = (f"all {found.labelled:,} labelled samples", overall(found.original), overall(found.flown))
        table([found.measure or "", ">the original", ">what flies"], [total, *(rows if rows[1:] else [])])
        say()
    elif found.task != "regress" and not found.labelled:
        say("No labels were found, so this does not say how often either is right.\n")
    if found.worst:
        table(["worst disagreements", ""], [(each.sample, each.summary) for each in found.worst[:_SHOWN]])
