"""Builds a job for `check`, `build`, `rehearse` and `deploy`, with what the ledger knows of its models."""

from pathlib import Path

from upmass.builder import BuiltJob, build_job
from upmass.operations import Ledger, Session


def build_in(session: Session, job: Path | str | None) -> BuiltJob:
    def was_deployed(key: str) -> bool:
        # The ledger keeps a copy of every file that was deployed. It is opened only if a model has changed.
        with Ledger(session.settings) as ledger:
            return ledger.file(key) is not None

    return build_job(job, session.settings.cache, was_deployed, session.progress)
