"""Chooses runs by the name of their job or campaign. Two names may share a slug, so slugs do not decide."""

from collections.abc import Iterable
from dataclasses import dataclass

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.core.progress import Progress
from upmass.operations.ledger import Ledger
from upmass.operations.names import short_name
from upmass.operations.runs import Run
from upmass.operations.tracking.stages import RunStatus


@dataclass(frozen=True)
class RunFilter:
    job: str | None = None
    campaign: str | None = None

    def __bool__(self) -> bool:
        return self.job is not None or self.campaign is not None

    def among(self, runs: list[RunStatus], ledger: Ledger, progress: Progress) -> list[RunStatus]:
        """Raises an InputError for a name that no run in the ledger has, unless there are no runs at all."""
        if not (runs and self):
            return runs
        chosen = self._run_ids(ledger, progress, may_guess=True)
        return [run for run in runs if run.run_id in chosen]

    def to_change(self, runs: list[Run], ledger: Ledger, progress: Progress) -> list[Run]:
        """Select runs to cancel or replace, leaving out any that may belong to another job."""
        if not self:
            return runs
        chosen = self._run_ids(ledger, progress, may_guess=False)
        return [run for run in runs if run.run_id in chosen]

    def _run_ids(self, ledger: Ledger, progress: Progress, may_guess: bool) -> set[str]:
        records = [record for record in ledger.runs() if record.state != "dropped"]
        chosen = {record.run_id for record in records}
        if self.campaign is not None:
            chosen &= _of_campaign(self.campaign, records)
        if self.job is not None:
            chosen &= _of_job(self.job, records, ledger, progress, may_guess)
        return chosen


def full_names(names: Iterable[str | None]) -> dict[str, str]:
    """Map each short form to the full name, if any run has that. Runs rebuilt from windows lack it."""
    found: dict[str, str] = {}
    for name in filter(None, dict.fromkeys(names)):
        if (short := short_name(name)) != name or short not in found:
            found[short] = name
    return found


def _of_campaign(typed: str, records: list[Run]) -> set[str]:
    names = full_names(record.campaign for record in records)
    if not (meant := _matching_name(typed, names)):
        raise _unknown("campaign", names.values())
    return {record.run_id for record in records if short_name(record.campaign or "") == meant}


def _of_job(typed: str, records: list[Run], ledger: Ledger, progress: Progress, may_guess: bool) -> set[str]:
    jobs = _job_names(records, ledger)
    names = full_names(jobs.values())
    meant = _matching_name(typed, names)
    named = {run_id for run_id, name in jobs.items() if name and short_name(name) == meant}
    unnamed = {run_id: ids.job_of(run_id) for run_id, name in jobs.items() if not name}
    slug = ids.slug(typed)
    guessed = {run_id for run_id, each in unnamed.items() if each == slug}
    if not may_guess and (ambiguous := guessed - {run.run_id for run in records if run.is_surely_of(typed)}):
        progress.note(f"These may be another job's, and stay as they are: {', '.join(sorted(ambiguous))}.")
        guessed -= ambiguous
    if not (named or guessed):
        raise _unknown("job", [*names.values(), *unnamed.values()])
    if guessed and (named or typed.strip() != slug):
        progress.note(
            f"Some of these runs are known only by their ids, which begin with {slug}- for other names too."
            " A store, or their results, will tell whether they are of this job."
        )
    return named | guessed


def _job_names(records: list[Run], ledger: Ledger) -> dict[str, str | None]:
    """Map each run id to its job's name, or to None if only the slug in its id is known."""
    named = [run for run in records if not run.has_only_slug]
    by_release = {run.release: run.job for run in named}
    names = {run.run_id: run.job for run in named}
    flown = {outcome.run_id: ids.job_of(outcome.run_id) for outcome in ledger.outcomes()}
    return {
        r.run_id: names.get(r.run_id) or by_release.get(r.release) or flown.get(r.run_id) for r in records
    }


def _matching_name(typed: str, names: dict[str, str]) -> str | None:
    """The short form of the name that was typed. Case is ignored if only one name then matches."""
    if short_name(typed) in names:
        return short_name(typed)
    alike = [short for short, name in names.items() if name.strip().casefold() == typed.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def _unknown(kind: str, names: Iterable[str]) -> InputError:
    # The error does not quote the input, which may be a token that was pasted in the wrong place.
    known = ", ".join(map(repr, sorted(set(names))))
    hint = f"There are: {known}." if known else f"No run that is known here belongs to a {kind}."
    return InputError(f"No run belongs to a {kind} of that name.", hint)
