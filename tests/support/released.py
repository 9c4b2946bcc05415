"""The folders of `tests/released`, and settings under which their ledgers' runs are a twin's."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from upmass.operations import Dependencies, inject
from upmass.tasking import TaskingClient

RELEASED = Path(__file__).parents[1] / "released"


def copy_of(name, tmp_path):
    """Opening stored files may change them, so tests work on a copy."""
    return shutil.copytree(RELEASED / name, tmp_path / name)


def query(folder, sql):
    """Reads a stored ledger with none of upmass's code."""
    with contextlib.closing(sqlite3.connect(folder / "ledger.sqlite")) as ledger:
        return ledger.execute(sql).fetchall()


def service_of(folder):
    return query(folder, "SELECT service FROM runs")[0][0]


@pytest.fixture(name="settings_for")
def settings_for_fixture(twin):
    """Records are filed under their service's address, so the settings keep that and the twin answers."""

    def client(url, token, **options):
        return TaskingClient(twin.url, token, **options)

    def settings_for(stored, home, store=False):
        settings = twin.settings(home, store=store).model_copy(update={"api_url": service_of(stored)})
        return inject(settings, Dependencies(client=client))

    return settings_for
