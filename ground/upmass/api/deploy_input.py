"""Builds and checks a job for a command that books it."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from upmass.api.building import build_in
from upmass.api.trial_build import try_building
from upmass.builder import BuiltJob, capture_fault, identify, recording_fault
from upmass.core.board import is_placeholder
from upmass.core.errors import InputError
from upmass.job import JOB_FILE, bundled_job
from upmass.operations import DeployInput, Session, rehearsal_note


def prepare_to_deploy(session: Session, job: Path | str | None) -> tuple[BuiltJob, DeployInput]:
    built = build_in(session, job)
    try_building(session, built)
    for warning in built.warnings:
        session.progress.note(str(warning))
    identity, job_file = identify(built.release, built.kernels), built.job.source
    path = shlex.quote(str(job_file.parent if job_file.name == JOB_FILE else job_file))
    command = "upmass demo" if job_file.parent == bundled_job("cuda_demo") else f"upmass rehearse {path}"
    command += " --capture FILE" if built.job.spec.capture else ""
    if note := rehearsal_note(session, built.release, identity, command):
        session.progress.note(note)
    origin, duration = str(job_file.resolve()), built.job.spec.duration
    return built, DeployInput(
        built.release, identity, duration, origin, allow_secrets=built.job.allow_secrets
    )


def check_capture_command(
    built: BuiltJob, parameters: Mapping[str, str], has_all_parameters: bool = True
) -> None:
    """Refuse a capture command that is sure to fail.

    `has_all_parameters` is false if the booked runs add their own parameters to these.
    """
    if not (capture := built.job.spec.capture):
        return
    # A job has a PLACEHOLDER as its capture command while Spire has not documented the real one.
    if is_placeholder(capture.run):
        raise InputError(
            "The command under [capture] is a PLACEHOLDER, and would waste both windows.",
            f"Put the sensor's real command in {built.job.source}.",
        )
    fault = capture_fault(built.job, parameters)
    if has_all_parameters:
        fault = fault or recording_fault(capture, {**built.job.spec.parameters, **parameters})
    if fault:
        raise InputError(*fault)
