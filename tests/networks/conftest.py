import pytest

from support.networks import Board


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """Shared by all workers, so that the emulator compiles each kernel once."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if base.name.startswith("popen-") else base) / "network-kernels"


@pytest.fixture
def board(python36, kernel_cache):
    with Board(python36, kernel_cache) as board:
        yield board
