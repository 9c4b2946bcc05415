from pathlib import Path

import pytest

from support.service import twin_fixture  # noqa: F401
from support.tool_sources import sources  # noqa: F401

pytestmark = pytest.mark.usefixtures("sources")


def test_install_python36_prints_the_interpreter(cli, tmp_path):
    python = Path(cli("install-python36", "--home", tmp_path / "home", "--json")["python36"])
    assert python.is_file() and python == tmp_path / "home/python36/bin/python3.6"


def test_doctor_names_the_command_for_a_missing_tool_and_then_its_version(cli):
    def findings():
        return {each["name"]: each for each in cli("doctor", "--json")["findings"]}

    before = findings()
    assert "`upmass install-python36`" in before["Python 3.6"]["hint"]
    assert all("`upmass install-cuda`" in before[name]["hint"] for name in ("nvcc", "samples"))
    assert "nvcc is installed" in cli("install-cuda")
    after = findings()
    assert "nvcc 12.4, gcc 7.5.0, make 4.4.1" in after["nvcc"]["detail"]
    assert "11.8" in after["samples"]["detail"]
