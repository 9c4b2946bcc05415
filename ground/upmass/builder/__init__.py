"""Turns a job's folder into a release: runs the pre-flight checks, compiles, and lists the files."""

from upmass.builder.build import BuiltJob, build_job
from upmass.builder.capture_command import capture_fault, recording_fault
from upmass.builder.identity import JobIdentity, identify
from upmass.builder.preflight import masking_secrets
from upmass.builder.release import Release, assemble_release, hashes_in
from upmass.builder.runtime import capture_script, loader, runtime_hashes, runtime_label
from upmass.builder.secrets import (
    OwnSecrets,
    Secret,
    masked,
    release_secrets,
    secret_in_file,
    secrets_in_values,
)

__all__ = [
    "BuiltJob",
    "JobIdentity",
    "OwnSecrets",
    "Release",
    "Secret",
    "assemble_release",
    "build_job",
    "capture_fault",
    "capture_script",
    "hashes_in",
    "identify",
    "loader",
    "masked",
    "masking_secrets",
    "recording_fault",
    "release_secrets",
    "runtime_hashes",
    "runtime_label",
    "secret_in_file",
    "secrets_in_values",
]
