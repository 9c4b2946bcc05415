"""Checks for secrets in what the job's pre-flight checks do not see.

That is the values that the user types, and the releases and runs that an earlier upmass stored.
"""

from collections.abc import Collection, Iterable, Mapping

from upmass.builder import OwnSecrets, Release, Secret, masked, release_secrets, secrets_in_values
from upmass.core.errors import InputError
from upmass.job import ALLOW_SECRETS_COMMENT, JOB_FILE
from upmass.operations.runs import Run

_ALLOW_IN_JOB = (
    f'If it may fly, name "{JOB_FILE}" in allow_secrets; or give a lone script the comment'
    f" `{ALLOW_SECRETS_COMMENT}`."
)


def refusal(subject: str, secret: Secret, own: OwnSecrets, way_out: str) -> InputError:
    return InputError(
        masked(f"{subject} holds {secret}. Nothing was sent or booked.", own),
        f"Take it out: the service and the board would keep it. {'' if secret.is_own else way_out}".strip(),
    )


def refuse_secret_parameters(
    parameters: Mapping[str, str], own: OwnSecrets, allowed: Collection[str], given_as: str = "--set"
) -> None:
    """Refuse secrets in parameters. If the job file may hold secrets, so may these, which override it."""
    for (name, *_), secret in secrets_in_values(parameters, own, JOB_FILE in allowed):
        raise refusal(f"{given_as} {name}", secret, own, _ALLOW_IN_JOB)


def refuse_stored_secrets(
    release: Release, runs: Iterable[Run], sent: Collection[str], own: OwnSecrets, allowed: Collection[str]
) -> None:
    """Check a plan's release and its new runs. `sent` has the hashes of the files that it would upload.

    A suspected secret that is already on board does not stop a rollback, since nothing more would leak.
    """
    for key, secret in release_secrets(release, own, allowed).items():
        if secret.is_own or key in sent:
            subject = f"{release.blobs[key][0].removeprefix('job/')} of release {release.id}"
            raise refusal(subject, secret, own, "If it may fly, deploy that job's folder with allow_secrets.")
    for run in runs:
        for (*_, name), secret in secrets_in_values(run.request.model_dump(), own, is_allowed=True):
            raise refusal(f"The run's {name}", secret, own, "")
