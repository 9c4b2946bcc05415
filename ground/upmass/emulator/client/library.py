"""Makes Python methods look like the functions of a ctypes library."""

import ctypes
import sys
import threading
from ctypes import c_char_p, c_size_t, c_void_p
from typing import Any, Callable

from .connection import Failure


def word(argument: Any) -> Any:
    """An argument as C would get it: a number, or an address."""
    if isinstance(argument, int):
        return argument
    if isinstance(argument, ctypes._SimpleCData) and not isinstance(argument, c_char_p):
        return argument.value or 0
    return ctypes.cast(argument, c_void_p).value or 0


def put(address: int, value: int, kind: Any = c_size_t) -> None:
    kind.from_address(address).value = value


latest = threading.local()


class Library:
    """Looks a function up among the methods of `calls`, which take words and raise Failure."""

    def __init__(self, calls: object, failed: int = 0) -> None:
        """`failed` is the status of any failure, for a library that cannot be asked for its text."""
        self._calls = calls
        self._failed = failed

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._calls, name, None)

        def function(*arguments: Any) -> int:
            try:
                if not method:
                    raise Failure(unsupported="the call " + name)
                method(*map(word, arguments))
            except Failure as failure:
                latest.text = failure.text
                if self._failed:
                    print(failure.text, file=sys.stderr)
                return self._failed or failure.code
            return 0

        setattr(self, name, function)
        return function
