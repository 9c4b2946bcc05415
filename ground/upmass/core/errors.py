"""The errors that the library raises. Each gives the cause and the fix."""

import copyreg
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal


class UpmassError(Exception):
    """The base of every error that upmass raises.

    Attributes:
        message: What went wrong.
        hint: What to do about it.
        exit_status: What the command line exits with.
    """

    exit_status = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".strip()

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling must not call __init__, whose arguments differ between subclasses.
        return copyreg.__newobj__, (type(self), *self.args), self.__dict__  # type: ignore[attr-defined]


class InputError(UpmassError):
    """An argument, a setting or a file is wrong."""


class DiskError(InputError):
    """A disk of this machine is full or read-only, or refused a file in some other way."""


class ServiceError(UpmassError):
    """The Tasking API or S3 refused, or was out of reach."""

    exit_status = 3


class OutageError(ServiceError):
    """The service was down or out of reach. It refused nothing, so the same call may work later."""


class NoResultError(UpmassError):
    """Nothing has come down for the run yet."""

    exit_status = 4


@dataclass(frozen=True)
class Problem:
    """One finding of the pre-flight check.

    Attributes:
        file: The file's path, relative to the job's folder.
        line: The line in it, where one can be named.
        message: What is wrong.
        fix: What to change.
        severity: An `error` stops the job from flying; a `warning` does not.
    """

    file: str
    line: int | None
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.message}\n  {self.fix}"


class JobError(InputError):
    """The job would fail in orbit. `problems` lists every finding, warnings included."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))
