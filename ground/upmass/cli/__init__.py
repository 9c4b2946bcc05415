"""The command line: parse, call the library, print.

Each command imports what it needs when it runs, so that `--help` loads only typer and rich.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from upmass.cli import flying, jobs, machine, mission, options, results, service
from upmass.cli.output import guarded, redacted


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
        with _errors_redacted():
            return super().make_context(*arguments, **keywords)  # type: ignore[misc]


class _Command(_Parsing, TyperCommand):
    pass


class _Group(_Parsing, TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with _errors_redacted():
            return super().invoke(ctx)


@contextlib.contextmanager
def _errors_redacted() -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        error.message = redacted(error.message)
        raise


_COMMANDS: dict[str, list[options.Command]] = {
    "Write a job": [jobs.demo, jobs.init, jobs.check, jobs.build, jobs.rehearse],
    "Fly it": [flying.deploy, flying.probe, flying.rollback, flying.move, flying.cancel],
    "See what happened": [results.status, results.wait, results.review, results.logs, results.pull],
    "The mission": [mission.history, mission.files, mission.fetch],
    "The service": [
        service.satellites,
        service.windows,
        service.uploads,
        service.passes,
        service.upload,
        service.book,
    ],
    "This machine": [machine.doctor, machine.twin, machine.install_python36, machine.install_cuda],
}
# No locals in a traceback: one may be the token.
_STYLE: dict[str, Any] = {
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}

app = typer.Typer(cls=_Group, no_args_is_help=True, **_STYLE)


@app.callback()
def _upmass(version: options.Version = False) -> None:
    """Fly GPU jobs on Spire's satellites, and get the answer back."""


for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=panel)(command)

deploy_app = typer.Typer(**_STYLE)
deploy_app.command(cls=_Command)(flying.deploy)


def _run(program: typer.Typer) -> None:
    # Users' text must not end a command in a terminal that cannot show it.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(guarded(program))


def main() -> None:
    _run(app)


def deploy_main() -> None:
    _run(deploy_app)
