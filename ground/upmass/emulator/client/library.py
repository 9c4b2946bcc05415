"""Makes Python methods look like the functions of a ctypes library."""

import ctypes
import sys
import threading
from ctypes import c_char_p, c_size_t, c_void_p
from typing import Any, Callable

from .connection import CallError


def to_c_value(argument: Any) -> Any:
    """Convert a ctypes argument to what C would receive: a number or an address."""
    if isinstance(argument, int):
        return argument
    if isinstance(argument, ctypes._SimpleCData) and not isinstance(argument, c_char_p):
        return argument.value or 0
    return ctypes.cast(argument, c_void_p).value or 0


def put(address: int, value: int, kind: Any = c_size_t) -> None:
    kind.from_address(address).value = value


last_error = threading.local()


class EmulatedLibrary:
    """Exposes the methods of `calls`, which take integers and raise CallError, as C functions."""

    def __init__(self, calls: object, failed: int = 0) -> None:
        """`failed` is the status to return for any failure, if the library cannot return an error's text."""
        self._calls = calls
        self._failed = failed

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._calls, name, None)

        def function(*arguments: Any) -> int:
            try:
                if not method:
                    raise CallError(unsupported="the call " + name)
                return method(*map(to_c_value, arguments)) or 0
            except CallError as failure:
                last_error.text = failure.text
                if self._failed:
                    print(failure.text, file=sys.stderr)
                return self._failed or failure.code

        setattr(self, name, function)
        return function
