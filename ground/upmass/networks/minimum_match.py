"""The lowest acceptable match with the original: the job's `snr_db` and `agreement`, or else a default."""

from dataclasses import dataclass

from upmass.networks.store import Match

# The job's `snr_db` or `agreement` is checked on at least this many held-out samples.
MIN_HELD_OUT = 30
# Below these a network is of little use, so it is refused unless the job sets a lower minimum itself.
POOR_DB = 15
POOR_AGREEMENT = {"classify": 0.9, "segment": 0.8, "detect": 0.85}
_MEASURES = {"classify": "top classes", "segment": "mean IoU", "detect": "F1 on boxes"}


@dataclass(frozen=True)
class MinimumMatch:
    """The job's `snr_db` and `agreement`, each None if it is not set. It is falsy if neither is set."""

    snr_db: float | None = None
    agreement: float | None = None

    def __bool__(self) -> bool:
        return self.snr_db is not None or self.agreement is not None

    def is_met_by(self, match: Match) -> bool:
        pairs = (match.snr_db, self.snr_db), (match.agreement, self.agreement)
        met = all(least is None or (found is not None and found >= least) for found, least in pairs)
        return met and not self.finds_poor(match)

    def finds_poor(self, match: Match) -> bool:
        """Whether the match is below the defaults, and the job has set no minimum that overrides them."""
        if (
            self.agreement is not None
            or match.snr_db is None
            or (self.snr_db is not None and self.snr_db < POOR_DB)
        ):
            return False
        if match.agreement is None or match.doubtful:
            return match.snr_db < POOR_DB
        return match.agreement < POOR_AGREEMENT[match.task or "classify"]


def describe(match: Match) -> str:
    """Format a match's figures for the middle of a sentence."""
    if match.agreement is None:
        return f"{match.snr_db:.1f} dB"
    if match.task in (None, "classify"):
        return f"{match.snr_db:.1f} dB and {match.agreement:.1%} of top classes"
    return f"{match.snr_db:.1f} dB and {match.agreement:.3f} of {_MEASURES[match.task]}"


def explain_poor(match: Match) -> tuple[str, str]:
    """A message and a hint for a match that `MinimumMatch.finds_poor`."""
    task = match.task or "classify"
    least, key = f"{POOR_DB} dB", "snr_db"
    if match.agreement is not None:
        least, key = f"{POOR_AGREEMENT[task]} of {_MEASURES[task]}", "agreement"
    return (
        f"It matches the original poorly: {describe(match)}, on {match.samples} held-out samples.",
        f"Raise the budget, or write train = true. To accept less than {least}, set {key} yourself.",
    )
