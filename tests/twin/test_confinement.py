"""Uploaded code runs in the sandbox however the twin was started, unless that is turned off by name."""

import pytest

import upmass
from support.jobs import write_job
from support.service import upload_script
from upmass.host.tools import BUBBLEWRAP
from upmass.tasking import TaskingClient, WindowRequest
from upmass.twin import BoardOptions, Twin

STARTS = {
    "Twin": lambda folder: Twin(BoardOptions(cache=folder / "cache", gpu=False)),
    "start_twin": lambda folder: upmass.start_twin(sandbox=None, gpu=False),
}


@pytest.fixture
def mine(tmp_path, monkeypatch, bubblewrap):
    """A file of the user's, on a machine with no bubblewrap on its PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    (tmp_path / "mine").write_text("precious")
    return tmp_path / "mine"


def book_overwriting(twin, file):
    client = TaskingClient(twin.url, twin.token)
    command = upload_script(client, f"echo ran > /outbox/said; echo gone > {file}")
    start, parameters = int(twin.now) + 86400, {"user_command": command, "downlink_budget": 1}
    client.book(
        WindowRequest(
            type="PAYLOAD_SABERTOOTH", satellite_id="FM1", start=start, duration=60, parameters=parameters
        )
    )


@pytest.mark.parametrize("start", STARTS)
def test_with_no_sandbox_the_api_works_and_no_command_runs(start, mine):
    with STARTS[start](mine.parent) as twin:
        book_overwriting(twin, mine)
        twin.advance(3600)
        for _ in range(2):
            with pytest.raises(upmass.InputError, match="cannot run in a sandbox"):
                twin.advance_until_idle()
        assert twin.history.windows[0].outcome != "ran"
    assert mine.read_text() == "precious"


def test_a_twin_finds_the_bubblewrap_that_upmass_installed(mine, bubblewrap, monkeypatch):
    installed = upmass.Settings().home / BUBBLEWRAP.folder / BUBBLEWRAP.main_file
    installed.parent.mkdir(parents=True)
    installed.symlink_to(bubblewrap)
    with STARTS["Twin"](mine.parent) as twin:
        book_overwriting(twin, mine)
        twin.advance_until_idle()
        assert [file.name for file in twin.history.files] == ["said"]
    assert mine.read_text() == "precious"


def test_none_does_not_turn_a_rehearsals_sandbox_off_and_true_holds_for_the_demo(mine):
    job = write_job(mine.parent / "job", steps=[f"echo gone > {mine}"])
    for call in (lambda: upmass.rehearse(job, sandbox=None), lambda: upmass.demo(sandbox=True)):
        with pytest.raises(upmass.InputError, match="cannot run in a sandbox"):
            call()
    assert mine.read_text() == "precious"
