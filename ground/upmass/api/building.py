"""Builds a job for `check`, `build`, `rehearse` and `deploy`, with what the ledger knows of its models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from upmass.builder import BuiltJob, build_job
from upmass.core.settings import Settings
from upmass.host import find_tools
from upmass.networks import WasDeployed, record_deploy
from upmass.operations import Ledger, Session


def deployed_in(session: Session) -> WasDeployed:
    return partial(_was_deployed, session.unsynced_ledger)


def build_in(session: Session, job: Path | str | None) -> BuiltJob:
    was_deployed = deployed_in(session)
    tools = find_tools(session.settings)
    return build_job(job, session.settings.cache, was_deployed, session.progress, tools, session.own_secrets)


def record_deployed_models(session: Session, built: BuiltJob) -> None:
    # Use only this machine's ledger. The deploy saved its files there, and the team's store may be
    # unreachable.
    record_deploy(built.job, partial(_went_to_orbit, session.settings))


def _went_to_orbit(settings: Settings, key: str) -> bool:
    with Ledger(settings) as ledger:
        return ledger.went_to_orbit(key)


def _was_deployed(open_ledger: Callable[[], Ledger], key: str) -> bool:
    # The ledger keeps a copy of every file that was deployed. It is opened only for a model that needs it.
    with open_ledger() as ledger:
        return ledger.was_deployed(key)
