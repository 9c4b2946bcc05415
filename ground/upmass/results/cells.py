"""Converts whatever values a job records into ones that strict JSON can hold."""

import json
import math
from typing import Annotated, Any

from pydantic import BeforeValidator

from upmass.core.text import clipped

MAX_CELL_CHARACTERS = 2000


def _cell(value: Any) -> Any:
    """Convert a value that a job recorded to a scalar of strict JSON. Anything else becomes text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if value is None or (isinstance(value, int) and abs(value) < 2**64):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return clipped(text, MAX_CELL_CHARACTERS)


def _label(value: Any) -> str:
    return "" if value is None else str(_cell(value))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Value = bool | int | float | str | None
Cell = Annotated[Value, BeforeValidator(_cell)]
Label = Annotated[str, BeforeValidator(_label)]
