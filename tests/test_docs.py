import re
from pathlib import Path

import pytest
import typer.main

from support.manual import GENERATED
from upmass.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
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
        for name, rest in re.findall(r"(?m)^ *(?:upmass (?=\w)|(?=deploy ))([\w-]+)([^#\n]*)", block):
            flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
            assert set(re.findall(r"--[\w-]+", rest.partition(" -- ")[0])) <= flags, name + rest


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    assert page.read_text("utf-8") == GENERATED[page](), "Run `make docs`."


def test_the_code_names_only_pages_that_exist():
    sources = [*ROOT.glob("ground/**/*.py"), *ROOT.glob("payload/**/*.py"), *ROOT.glob("examples/*.yml")]
    named = {page for file in sources for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []
