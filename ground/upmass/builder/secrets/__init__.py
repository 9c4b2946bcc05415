"""Finds secrets in what would be uploaded. Uploads pass through the service, and are never deleted on board.

own.py       this user's Tasking token and AWS secret, which are never uploaded
patterns.py  text that looks like a key or a credential, which is uploaded only if the user allows it
contents.py  looks inside archives, UTF-16 and UTF-32 text, and a kernel's constants
search.py    combines those, to search a file, settings, a release or a message
"""

from upmass.builder.secrets.own import OwnSecrets
from upmass.builder.secrets.search import Secret, masked, release_secrets, secret_in_file, secrets_in_values

__all__ = ["OwnSecrets", "Secret", "masked", "release_secrets", "secret_in_file", "secrets_in_values"]
