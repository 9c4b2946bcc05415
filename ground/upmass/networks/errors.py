"""Why a model cannot fly. `build.py` turns these into problems at the model's line of the job file."""

from upmass.core.errors import InputError


class ModelError(InputError):
    """`key` is the model's setting at fault. `more` has further messages and hints of the same kind."""

    def __init__(
        self, message: str, hint: str, key: str = "file", more: list[tuple[str, str]] | None = None
    ) -> None:
        super().__init__(message, hint)
        self.key, self.more = key, more or []


class Unsupported(Exception):
    """An operator is used in a way that cannot fly. `what` completes "OPERATOR ... is not supported"."""

    def __init__(self, what: str, way_out: str) -> None:
        super().__init__(what, way_out)
        self.what, self.way_out = what, way_out
