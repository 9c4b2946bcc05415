"""What upmass changes in typer's commands: what they refuse, their help, and their errors."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

import upmass
from upmass.cli.exits import INTERRUPTED, redacted


class _Parsing:
    """Keeps the token out of typer's errors, and Python's types out of its help."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
            elif parameter.param_type_name == "argument":
                parameter.display_type_rich = lambda ctx: None
        return parameters

    def make_context(self, *arguments: Any, **keywords: Any) -> Any:
        with _our_errors():
            return super().make_context(*arguments, **keywords)  # type: ignore[misc]

    def invoke(self, ctx: Any) -> Any:
        with _our_errors():
            return super().invoke(ctx)  # type: ignore[misc]


class UpmassGroup(_Parsing, TyperGroup):
    pass


class UpmassCommand(_Parsing, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # which is set while the shell completes a word
            values, _, typed = self.make_parser(ctx).parse_args(list(args))
            for parameter, times in Counter(typed).items():
                _refuse_repeated_or_empty(parameter, times, values.get(parameter.name or ""))
        return super().parse_args(ctx, args)


def _refuse_repeated_or_empty(parameter: Any, times: int, value: Any) -> None:
    """typer keeps only a flag's last value, and an empty one would mean the default, or this folder."""
    is_option = parameter.param_type_name == "option"
    name = parameter.opts[0] if is_option else re.sub(r"[][.]", "", parameter.metavar)
    if is_option and times > 1 and not (parameter.multiple or parameter.is_flag):
        raise upmass.InputError(f"{name} is given {times} times, and takes one value.", "Give it once.")
    # The program that `book` runs may take an empty argument.
    if parameter.name != "command" and "" in (value if isinstance(value, list | tuple) else [value]):
        raise upmass.InputError(f"{name} is empty.", "Give it a value. Is a shell variable unset?")


@contextlib.contextmanager
def _our_errors() -> Iterator[None]:
    """Hide the token in typer's errors. Keep other errors from exiting with 1, which means a failed run."""
    try:
        yield
    except typer.TyperException as error:
        error.message = redacted(error.message)
        raise
    except typer.Abort:
        raise typer.Exit(INTERRUPTED) from None
    except (EOFError, BrokenPipeError) as error:
        raise RuntimeError(repr(error)) from error
