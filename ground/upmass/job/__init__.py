"""Reads a job from disk: its `upmass.toml` and its files.

`spec` defines the keys, `values` their rules, and `load` is where reading starts.
"""

from upmass.core.checkout import find_file
from upmass.core.installed import BUNDLED_JOBS
from upmass.job import scripts
from upmass.job.bundled import bundled_job, init_job
from upmass.job.files import ground_file_problem, missing_file
from upmass.job.git_attributes import is_marked_binary
from upmass.job.load import load_job, read_job
from upmass.job.locator import KeyPath
from upmass.job.model import Job, JobFile
from upmass.job.spec import ALLOW_SECRETS_COMMENT, JOB_FILE, Capture, JobSpec, ModelSpec, job_schema

__all__ = [
    "ALLOW_SECRETS_COMMENT",
    "BUNDLED_JOBS",
    "JOB_FILE",
    "Capture",
    "Job",
    "JobFile",
    "JobSpec",
    "KeyPath",
    "ModelSpec",
    "bundled_job",
    "find_file",
    "ground_file_problem",
    "init_job",
    "is_marked_binary",
    "job_schema",
    "load_job",
    "missing_file",
    "read_job",
    "scripts",
]
