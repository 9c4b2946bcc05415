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
from upmass.job.locator import KeyLocator, KeyPath
from upmass.job.model import Job, JobFile
from upmass.job.parse import explain_error, read_toml
from upmass.job.spec import ALLOW_SECRETS_COMMENT, JOB_FILE, Capture, JobSpec, ModelSpec, TaskName, job_schema
from upmass.job.values import GroundPath, Seconds

__all__ = [
    "ALLOW_SECRETS_COMMENT",
    "BUNDLED_JOBS",
    "JOB_FILE",
    "Capture",
    "GroundPath",
    "Job",
    "JobFile",
    "JobSpec",
    "KeyLocator",
    "KeyPath",
    "ModelSpec",
    "Seconds",
    "TaskName",
    "bundled_job",
    "explain_error",
    "find_file",
    "ground_file_problem",
    "init_job",
    "is_marked_binary",
    "job_schema",
    "load_job",
    "missing_file",
    "read_job",
    "read_toml",
    "scripts",
]
