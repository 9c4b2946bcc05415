"""The command line: parse, call the library, print.

Each command imports what it needs when it runs, so that `--help` loads only typer and rich.
"""

import sys
from typing import Any

import typer

from upmass.cli import campaigns, evaluating, flying, jobs, machine, mission, options, results, service
from upmass.cli.exits import guarded
from upmass.cli.parsing import UpmassCommand, UpmassGroup

_COMMANDS: dict[str, list[options.Command]] = {
    "Write a job": [jobs.demo, jobs.init, jobs.check, jobs.build, jobs.rehearse, evaluating.evaluate],
    "Fly it": [flying.deploy, flying.probe, flying.rollback, flying.move, flying.cancel],
    "Watch a list of places": [campaigns.plan, campaigns.apply],
    "See what happened": [
        results.status,
        results.wait,
        results.acknowledge,
        results.review,
        results.logs,
        results.pull,
    ],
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
# typer's own tracebacks show local variables, and one of them may be the token.
_STYLE: dict[str, Any] = {
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}

app = typer.Typer(cls=UpmassGroup, no_args_is_help=True, **_STYLE)


@app.callback()
def _upmass(version: options.Version = False) -> None:
    """Fly GPU jobs on Spire's satellites, and get the answer back."""


for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=UpmassCommand, rich_help_panel=panel)(command)

deploy_app = typer.Typer(**_STYLE)
deploy_app.command(cls=UpmassCommand)(flying.deploy)


def main() -> None:
    sys.exit(guarded(app))


def deploy_main() -> None:
    sys.exit(guarded(deploy_app))
