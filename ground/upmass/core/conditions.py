"""How closely a rehearsal matched the board. The twin records this, and the report shows it."""

from typing import NamedTuple

from pydantic import BaseModel


class Condition(BaseModel, validate_assignment=True, from_attributes=True):
    """One property of the board, such as its lack of a network, that a rehearsal tries to reproduce.

    Attributes:
        name: The property, such as `no network` or `Python 3.6`.
        held: Whether the rehearsal reproduced it.
        detail: A sentence on what the job had, or on why the property was not reproduced.
    """

    name: str
    held: bool
    detail: str = ""


class Overrun(NamedTuple):
    """A limit that a window exceeded, for which the twin killed some or all of its processes."""

    kind: str
    message: str
    hint: str
