"""Finds on the ground, all at once, whatever would make a job fail in orbit."""

from upmass.builder.preflight.check import Checked, check_job

__all__ = ["Checked", "check_job"]
