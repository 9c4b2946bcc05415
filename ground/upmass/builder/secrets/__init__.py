"""Finds secrets in what would fly. Uploads pass through the service, and are never deleted on board.

own.py         the Tasking token and the AWS secret of this user, which never fly
lookalikes.py  what looks like a key or a credential, which flies only if the user allows it
contents.py    looks inside archives, wide text and a kernel's constants
search.py      puts those together, for a file, for settings, for a release and for a message
"""

from upmass.builder.secrets.own import OwnSecrets
from upmass.builder.secrets.search import Secret, masked, release_secrets, secret_in_file, secrets_in_values

__all__ = ["OwnSecrets", "Secret", "masked", "release_secrets", "secret_in_file", "secrets_in_values"]
