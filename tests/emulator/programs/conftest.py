import pytest

import upmass


@pytest.fixture(scope="session")
def equipped(cuda, samples, python36, bubblewrap, tmp_path_factory):
    """Settings with every tool. They share one cache, as the emulator's libraries take seconds to build."""
    top = tmp_path_factory.getbasetemp()
    home = (top.parent if top.name.startswith("popen") else top) / "equipped"
    return upmass.Settings(home=home, cuda=cuda, samples=samples, python36=python36)
