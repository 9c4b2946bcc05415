import re
from pathlib import Path

import pytest
import typer.main

from cli.reference import reference
from upmass.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/README.md")),
]
COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_exist(page):
    text = page.read_text()
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", text)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    for block in re.findall(r"(?s)```sh\n(.*?)```", text):
        for name, rest in re.findall(r"(?m)^(?:upmass (?=\w)|(?=deploy ))([\w-]+)([^#\n]*)", block):
            flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
            assert set(re.findall(r"--[\w-]+", rest.partition(" -- ")[0])) <= flags, name + rest


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "Run `make docs`."
