"""Corrects a training's announced time from its real pace.

No estimate at the start can be exact: measuring the size takes up to six times as long once the weights are
sparse, and with a GPU that measuring takes most of the time.
"""

# The pace is the mean of this many stages, so that one slow stage does not set it.
_STAGES_AVERAGED = 10
# The user is told of a delay only if it exceeds both this share of the time left and this many seconds.
_LATE_SHARE, _LATE_SECONDS = 0.25, 30


class TimeEstimate:
    """All times are in seconds, from one clock."""

    def __init__(self, now: float, announced: float) -> None:
        self._end, self._stage_ends = now + announced, [now]

    def correction(self, now: float, stages_left: int) -> float | None:
        """Call this after each stage. Returns the time left, if that is much more than was last announced."""
        self._stage_ends.append(now)
        if len(self._stage_ends) <= _STAGES_AVERAGED:
            return None
        left = (now - self._stage_ends[-1 - _STAGES_AVERAGED]) / _STAGES_AVERAGED * stages_left
        if now + left - self._end < max(_LATE_SHARE * left, _LATE_SECONDS):
            return None
        self._end = now + left
        return left


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 2):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
