import sqlite3

import pytest

from upmass import InputError, Settings
from upmass.core.board import GPU_WINDOW
from upmass.operations import Ledger
from upmass.operations.runs import Run, Slot

RUN = Run(
    run_id="job-0123abcd",
    satellite_id="FM1",
    job='it\'s "quoted"',
    release="r",
    window=Slot(type=GPU_WINDOW, start=1, duration=60),
)


def test_a_twins_runs_do_not_pass_for_another_services():
    with Ledger(Settings()) as ledger:
        ledger.save_runs(RUN)
    with Ledger(Settings(api_url="http://127.0.0.1:10")) as ledger:
        assert ledger.runs() == []
        with pytest.raises(InputError, match="belongs to the service at"):
            ledger.find_run(RUN.run_id)
    with Ledger(Settings()) as ledger:
        assert ledger.runs("FM1") == [ledger.find_run("0123ABCD")] == [RUN]
        assert ledger.runs("FM2") == []


def test_a_newer_or_damaged_ledger_is_refused_and_left_as_it_is():
    with Ledger(Settings()) as ledger:
        ledger.save_runs(RUN)
    with sqlite3.connect(ledger.path) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
        connection.execute("PRAGMA user_version = 2")
    for content, words in ((ledger.path.read_bytes(), "Upgrade"), (b"not a database" * 99, "move it aside")):
        ledger.path.write_bytes(content)
        with pytest.raises(InputError, match=words):
            Ledger(Settings())
        assert ledger.path.read_bytes() == content
