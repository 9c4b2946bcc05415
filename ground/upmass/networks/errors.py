"""Errors in a model. `build.py` turns them into problems at the model's line of the job file."""

from upmass.core.errors import InputError


class ModelError(InputError):
    """`key` is the model's setting at fault. `more` has further messages and hints of the same kind."""

    def __init__(
        self, message: str, hint: str, key: str = "file", more: list[tuple[str, str]] | None = None
    ) -> None:
        super().__init__(message, hint)
        self.key, self.more = key, more or []


class UnsupportedNode(Exception):
    """A node cannot run on board. `what` completes the sentence "OPERATOR ... is not supported"."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what, fix)
        self.what, self.fix = what, fix
