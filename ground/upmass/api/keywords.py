"""Lets several calls share one TypedDict of keyword arguments, and still show each in `help()`."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar, get_args

P = ParamSpec("P")
R = TypeVar("R")


def spell_out_keywords(defaults: type) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Replace `**options: Unpack[T]` in a function's signature by T's keys, and refuse any other keyword.

    Each key's default is the attribute of that name on `defaults`. With none, it is False or None.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        written = inspect.signature(function)
        *named, options = written.parameters.values()
        keys = [
            inspect.Parameter(
                key,
                options.KEYWORD_ONLY,
                default=getattr(defaults, key, False if kind is bool else None),
                annotation=kind,
            )
            for key, kind in get_args(options.annotation)[0].__annotations__.items()
        ]
        signature = written.replace(parameters=[*named, *keys])

        @functools.wraps(function)
        def checked(*args: P.args, **keywords: P.kwargs) -> R:
            if unknown := sorted(keywords.keys() - signature.parameters.keys()):
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")
            return function(*args, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate
