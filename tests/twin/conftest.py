import pytest

from support.payload import Payload


@pytest.fixture(params=["sandbox", "scratch"])
def sandbox(request):
    return request.param == "sandbox" and bool(request.getfixturevalue("bubblewrap"))


@pytest.fixture
def payload(tmp_path, sandbox):
    return Payload(tmp_path, sandbox=sandbox)


@pytest.fixture
def sandboxed(tmp_path, bubblewrap):
    return Payload(tmp_path, sandbox=True)
