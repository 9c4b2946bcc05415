"""Which release of a job is in use on a satellite, and which a rollback has put out of use.

Each function takes runs whose records hold `Choice`s, and reads those as a history.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from upmass.builder import JobIdentity
from upmass.operations.runs import Choice, Run

# A window names no more of them than this, to keep its arguments short.
_MOST_REMEMBERED = 8


def next_choice(runs: Iterable[Run], now: float, rollback: bool | None) -> Choice:
    """An entry for the history that comes after all that these runs record."""
    numbers = [choice.number for run in runs for choice in run.history]
    return Choice(at=now, number=max(numbers, default=0) + 1, rollback=rollback)


def choices_in_order(runs: Iterable[Run]) -> list[tuple[Choice, Run]]:
    """Oldest first. Of another machine's runs that were first seen together, a rollback's count as last."""
    pairs = [(choice, run) for run in runs if run.state in ("booked", "cancelled") for choice in run.history]
    return sorted(pairs, key=lambda pair: (pair[0].moment, bool(pair[1].rolled_back)))


def _version(run: Run) -> str:
    return run.job_hash or run.release


@dataclass(frozen=True)
class ReleaseInUse:
    run: Run | None = None
    """The latest run that was chosen."""
    rolled_back: tuple[str, ...] = ()
    """The job hashes that rollbacks have left behind since a release was last deployed, in order."""

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "ReleaseInUse":
        """`runs` are those of one job, in one campaign or in none."""
        state = cls()
        for choice, run in choices_in_order(runs):
            if choice.rollback is None and run.rolled_back:
                state = cls(run, tuple(run.rolled_back))
            else:
                state = cls(run, state.rolled_back_after(_version(run), bool(choice.rollback)))
        return state

    def rolled_back_after(self, job_hash: str, by_rollback: bool) -> tuple[str, ...]:
        """What `rolled_back` becomes once that version is chosen."""
        if self.run is None or job_hash == _version(self.run):
            return self.rolled_back
        if not by_rollback:
            return ()
        if job_hash in self.rolled_back:
            # It was asked for by name, which undoes the rollbacks that came after it.
            return self.rolled_back[: self.rolled_back.index(job_hash)]
        return (*self.rolled_back[: _MOST_REMEMBERED - 1], _version(self.run))

    def excludes(self, identity: JobIdentity) -> bool:
        return any(identity.matches(version, version) for version in self.rolled_back)
