"""The outputs that will never come down. The runner lists them and says which fail its run."""

from pydantic import BaseModel

from upmass.results.cells import Label

_OPT_OUT = "If a run may do without it, list it under optional_outputs."
# For each reason, what happened and the way out.
_REASONS = {
    "missing": (
        "No file matches the output {name}.",
        f"Write it in the job's folder, or correct its name under outputs in upmass.toml. {_OPT_OUT}",
    ),
    "unchanged": (
        "No step wrote the output {name}: all that matches it was uploaded with the job.",
        f"Have a step write it, and leave the old copy out of files. {_OPT_OUT}",
    ),
    "empty": ("The output {name} is empty, and was not sent.", f"Have the job fill it. {_OPT_OUT}"),
    "too_large": (
        "The output {name} ({bytes:,} bytes) was deleted: it fits neither downlink_cap nor held_quota.",
        "Raise held_quota to keep it on board, raise downlink_cap to send it, or write less.",
    ),
    "error": (
        "The output {name} could not be sent: {error}.",
        f"Leave it as a file that can be read, on a disk that has room. {_OPT_OUT}",
    ),
    "evicted": (
        "The held output {name} ({bytes:,} bytes) was never fetched, and was deleted to fit held_quota.",
        "Bring held outputs down sooner with `upmass fetch`, or set held_quota in the job file:"
        " higher to keep more, or to any value to accept such losses.",
    ),
}
_UNKNOWN = ("The output {name} was lost: {why}.", "Upgrade upmass, then review the run again.")


class Loss(BaseModel):
    """An output that is neither sent nor held.

    Attributes:
        name: The name that the job gave it, the pattern that nothing matched, or an evicted file's name.
        why: `missing`, `unchanged` (it was uploaded, and no step wrote it), `empty`, `too_large` (for both
            the cap and the quota), `error`, or `evicted` (an earlier run's held output, never fetched).
        bytes: Its size, if it was deleted for that.
        error: What the system said, for `error`.
        optional: Whether the job can do without it.
        fails: Whether it failed the run.
    """

    name: Label
    why: Label
    bytes: int = 0
    error: Label = ""
    optional: bool = False
    fails: bool = False

    @property
    def is_gap(self) -> bool:
        """Whether it is a gap of this run. An evicted file is an earlier run's."""
        return self.why != "evicted" and not (self.optional and self.why == "empty")

    @property
    def kind(self) -> str:
        """The `kind` of the report's cause for this loss."""
        return "missing_output" if self.why in ("missing", "unchanged", "empty") else "lost_output"

    @property
    def hint(self) -> str:
        """What the user can do about it."""
        return _REASONS.get(self.why, _UNKNOWN)[1]

    def __str__(self) -> str:
        return _REASONS.get(self.why, _UNKNOWN)[0].format(**vars(self))
