"""The pre-flight checks, which find on the ground whatever would make a job fail in orbit.

A check is a function that takes a `Job` and yields `Problem`s. Add a rule to the module for its subject:

    window.py         timeouts, pointing, copies and the capture
    steps.py          each step's command and environment
    scripts.py        every script, which it passes on to python.py or shell.py
    internet.py       internet addresses and package installs, for any command
    compilers.py      nvcc's and gcc's options
    make.py           runs `make -n` in a sandbox, and gives the commands that it prints to shell.py
    unknown_names.py  the kernels and models that a script asks for by name
    native.py         compiled programs and libraries
    secrets.py        keys and passwords

For a new subject, write a module with such a function and call it from check.py. To point at a key
of `upmass.toml`, use `job.locator.problem`. List the new rule in docs/reference/rehearsal.md. The rule for a
single key's value belongs in `upmass.job.values` instead.
"""

from upmass.builder.preflight.check import CheckedJob, check_job, masking_secrets

__all__ = ["CheckedJob", "check_job", "masking_secrets"]
