"""Which release of a job is in use on a satellite, and which releases were rolled back.

Each deploy or rollback records a `ReleaseActivation` on its runs. Together those are the job's history.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from upmass.builder import JobIdentity
from upmass.operations.runs import ReleaseActivation, Run

# A window's arguments list at most this many rolled-back versions, to keep them short.
_MAX_ROLLED_BACK = 8


def next_activation(runs: Iterable[Run], now: float, rollback: bool | None) -> ReleaseActivation:
    """An entry for the history that comes after all that these runs record."""
    numbers = [activation.number for run in runs for activation in run.activations]
    return ReleaseActivation(at=now, number=max(numbers, default=0) + 1, rollback=rollback)


def activations_in_order(runs: Iterable[Run]) -> list[tuple[ReleaseActivation, Run]]:
    """Return the activations with their runs, oldest first.

    If several of another machine's runs were first seen together, those booked after a rollback come last.
    """
    pairs = [
        (activation, run)
        for run in runs
        if run.state in ("booked", "cancelled")
        for activation in run.activations
    ]
    return sorted(pairs, key=lambda pair: (pair[0].moment, bool(pair[1].rolled_back)))


def _version(run: Run) -> str:
    return run.job_hash or run.release


@dataclass(frozen=True)
class ReleaseInUse:
    run: Run | None = None
    """The run of the latest activation."""
    rolled_back: tuple[str, ...] = ()
    """The hashes of the job versions that were rolled back since the last deploy of a release, in order."""

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "ReleaseInUse":
        """Replay the history of `runs`, which must all have the same job and the same campaign, if any."""
        state = cls()
        for activation, run in activations_in_order(runs):
            if activation.rollback is None and run.rolled_back:
                state = cls(run, tuple(run.rolled_back))
            else:
                state = cls(run, state.rolled_back_after(_version(run), bool(activation.rollback)))
        return state

    def rolled_back_after(self, job_hash: str, by_rollback: bool) -> tuple[str, ...]:
        """What `rolled_back` becomes once this version is activated."""
        if self.run is None or job_hash == _version(self.run):
            return self.rolled_back
        if not by_rollback:
            return ()
        if job_hash in self.rolled_back:
            # `rollback --to` named a rolled-back version, which undoes the rollbacks that came after it.
            return self.rolled_back[: self.rolled_back.index(job_hash)]
        return (*self.rolled_back[: _MAX_ROLLED_BACK - 1], _version(self.run))

    def excludes(self, identity: JobIdentity) -> bool:
        return any(identity.matches(version, version) for version in self.rolled_back)
