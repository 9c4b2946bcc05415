"""Builds a job for `check`, `build`, `rehearse` and `deploy`, with what the ledger knows of its models."""

from functools import partial
from pathlib import Path

from upmass.builder import BuiltJob, build_job
from upmass.networks import record_deploy
from upmass.operations import Ledger, Session


def build_in(session: Session, job: Path | str | None) -> BuiltJob:
    return build_job(job, session.settings.cache, partial(_was_deployed, session), session.progress)


def record_deployed_models(session: Session, built: BuiltJob) -> None:
    record_deploy(built.job, partial(_was_deployed, session))


def _was_deployed(session: Session, key: str) -> bool:
    # The ledger keeps a copy of every file that was deployed. It is opened only for a model that needs it.
    with Ledger(session.settings) as ledger:
        return ledger.file(key) is not None
