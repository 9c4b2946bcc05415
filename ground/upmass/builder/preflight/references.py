"""Checks that a job's references can tell a wrong output from a right one."""

from collections.abc import Iterator

from upmass.core.errors import Problem
from upmass.job import Job


def reference_problems(job: Job) -> Iterator[Problem]:
    for index, reference in enumerate(job.spec.references):
        if reference.tolerance >= 1:
            message = (
                f"A tolerance of {reference.tolerance:g} lets an output of zeros match {reference.file}."
            )
            fix = "The tolerance is relative: for 1%, write 0.01."
            yield job.locator.problem(("references", index, "tolerance"), message, fix, "warning")
