"""A job on disk: its `upmass.toml` and its files."""

from upmass.job.bundled import BUNDLED_JOBS, bundled_job, init_job
from upmass.job.load import load_job, read_job
from upmass.job.model import Job, JobFile
from upmass.job.spec import JOB_FILE, Capture, JobSpec, job_schema

__all__ = [
    "BUNDLED_JOBS",
    "JOB_FILE",
    "Capture",
    "Job",
    "JobFile",
    "JobSpec",
    "bundled_job",
    "init_job",
    "job_schema",
    "load_job",
    "read_job",
]
