import re
import tomllib
from importlib.metadata import metadata
from pathlib import Path


def test_requires_python_ends_where_the_pinned_numba_does():
    """numba sets no upper limit itself, so pip would try to build it for a later Python."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    numba = metadata("numba")
    assert f"numba=={numba['Version']}" in project["dependencies"]
    newest = max(map(int, re.findall(r"Python :: 3\.(\d+)", " ".join(numba.get_all("Classifier")))))
    assert project["requires-python"].endswith(f",<3.{newest + 1}")
