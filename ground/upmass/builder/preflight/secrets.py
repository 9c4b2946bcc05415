"""Refuses a job with a secret in a file, in its job file, or in what was compiled for it."""

import json
from collections.abc import Iterator, Mapping

from upmass.builder.release import RunPlan
from upmass.builder.secrets import OwnSecrets, Secret, secret_in_file, secrets_in_values
from upmass.core.errors import Problem
from upmass.job import ALLOW_SECRETS_COMMENT, JOB_FILE, Job


def secret_problems(job: Job, compiled: Mapping[str, bytes], own: OwnSecrets) -> Iterator[Problem]:
    """Yield a problem for each secret. `compiled` has the kernels and the models, by path on board."""
    allowed = job.allow_secrets
    for name, data in {**{name: file.data for name, file in job.files.items()}, **compiled}.items():
        if secret := secret_in_file(name, data, own, name in allowed):
            yield Problem(name, secret.line, f"This holds {secret}.", _fix(job, name, secret))
    uploaded_settings = job.spec.model_dump(
        mode="json", include=set(RunPlan.model_fields), exclude_defaults=True
    )
    for key, secret in secrets_in_values(uploaded_settings, own, JOB_FILE in allowed):
        yield job.locator.problem(key, f"This holds {secret}.", _fix(job, job.source.name, secret))


def _fix(job: Job, name: str, secret: Secret) -> str:
    fix = "Take it out: uploads are never deleted on board, and the board has no network."
    if secret.is_own:
        return f"{fix} Nothing can allow this one."
    if job.is_one_script:
        return f"{fix} To upload it anyway, add the comment `{ALLOW_SECRETS_COMMENT}` to the script."
    named = json.dumps([*job.spec.allow_secrets, name], ensure_ascii=False)
    return f"{fix} To upload it anyway, put allow_secrets = {named} at the top of {job.source.name}."
