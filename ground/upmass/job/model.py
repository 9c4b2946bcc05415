"""A job as read from disk."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from upmass.job.locator import KeyLocator
from upmass.job.spec import ALLOW_SECRETS_COMMENT, JOB_FILE, JobSpec


@dataclass(frozen=True)
class JobFile:
    """A file as it will be on board.

    Attributes:
        data: Its contents. Scripts have Unix line endings and no byte-order mark.
        executable: Whether it can be run as a program.
        on_disk: For text other than a script, its contents with the line endings that it has here.
            None for a file that is the same in every checkout.
    """

    data: bytes
    executable: bool
    on_disk: bytes | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Job:
    """A job as read from disk.

    Attributes:
        spec: Its settings, from `upmass.toml`.
        folder: The folder that holds it.
        source: Its `upmass.toml`, or its one script.
        files: The files to upload, by POSIX path relative to the folder.
        locator: Makes a `Problem` that points at a key's line in `source`.
    """

    spec: JobSpec
    folder: Path
    source: Path
    files: dict[str, JobFile]
    locator: KeyLocator = field(compare=False, repr=False)

    @property
    def is_one_script(self) -> bool:
        return self.source.suffix.lower() != ".toml"

    @property
    def allow_secrets(self) -> list[str]:
        """The files that may look like secrets. `upmass.toml` stands for the job file, whatever its name."""
        if self.is_one_script:
            comment = rb"(?m)(?:^|\s)(?:#|//|/\*)\s*" + re.escape(ALLOW_SECRETS_COMMENT.encode())
            is_marked = any(re.search(comment, file.data) for file in self.files.values())
            return [*self.files, JOB_FILE] if is_marked else []
        named = self.spec.allow_secrets
        return list(dict.fromkeys([*named, JOB_FILE] if self.source.name in named else named))
