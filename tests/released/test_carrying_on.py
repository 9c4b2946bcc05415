"""Today's upmass carries on from the windows, the ledger and the team's store that a release left."""

import json

import boto3
import pytest

import upmass
from support.released import RELEASED, copy_of, settings_for_fixture  # noqa: F401
from upmass.operations.ledger import Ledger
from upmass.operations.session import Session
from upmass.tasking import TaskingClient, WindowRequest
from upmass.twin import BoardOptions, Twin

AHEAD = json.loads((RELEASED / "2/ahead.json").read_text())
# The options with which 0.2.0 booked `2/job` on FM1, and with which it began to book `2/gaps` on FM2.
SERIES = {"over": "51.5,-0.1", "min_elevation": 20, "daylight": True, "aperture": "UHF"}
SERIES |= {"every": "1d", "count": 2, "parameters": {"gain": 3}}
UNFINISHED = {"every": "3h", "count": 2, "again": True}


@pytest.fixture
def stored(tmp_path):
    return copy_of("2", tmp_path)


@pytest.fixture
def twin(tmp_path):
    """It has the windows that 0.2.0 booked."""
    board = BoardOptions(tmp_path / "cache", gpu=False, capture=RELEASED / "2/capture.bin")
    with Twin(board, start=AHEAD["now"]) as twin:
        for window in AHEAD["windows"]:
            TaskingClient(twin.url, twin.token).book(WindowRequest(**window))
        yield twin


@pytest.fixture
def teammate(twin, stored, settings_for, tmp_path):
    """The settings of a new machine, which has the stored objects as its team's store."""
    bucket, _, prefix = twin.store.removeprefix("s3://").partition("/")
    s3 = boto3.client("s3", **twin.s3_options)
    for file in filter(lambda path: path.is_file(), (stored / "store").rglob("*")):
        key = f"{prefix}/{file.relative_to(stored / 'store')}"
        s3.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())
    return settings_for(stored, tmp_path / "teammate", store=True)


def booked_runs(satellite):
    gpu = [w for w in AHEAD["windows"] if (w["satellite_id"], w["type"]) == (satellite, "PAYLOAD_SABERTOOTH")]
    return [window["parameters"]["user_command"]["executable_arguments"][1] for window in gpu]


def test_the_store_gives_a_new_machine_all_that_the_ledger_has(stored, teammate, settings_for):
    def content(ledger):
        releases = {run.release for run in ledger.runs()}
        records = [*ledger.runs(), *ledger.outcomes(), *ledger.uploads(), *ledger.windows("FM3")]
        return (
            sorted(record.model_dump_json() for record in records),
            {key: ledger.release(key).files for key in releases},
            {key: ledger.rehearsals(key) for key in releases},
        )

    with Session(teammate).ledger() as shared, Ledger(settings_for(stored, stored)) as own:
        assert own.runs() and content(shared) == content(own)


@pytest.mark.parametrize("machine", ["the same", "one with no ledger"])
def test_the_same_deploy_books_nothing(machine, twin, stored, settings_for, tmp_path):
    settings = settings_for(stored, stored if machine == "the same" else tmp_path / "elsewhere")
    runs = upmass.deploy("FM1", stored / "job", settings=settings, **SERIES).runs
    assert [(run.run_id, run.state) for run in runs] == [
        (run, "already booked") for run in booked_runs("FM1")
    ]
    assert len(twin.history.windows) == len(AHEAD["windows"])


def test_an_unfinished_deploy_is_finished_and_not_begun_again(twin, stored, teammate):
    first, _ = upmass.deploy("FM2", stored / "gaps", settings=teammate, **UNFINISHED).runs
    assert [first.run_id] == booked_runs("FM2")
    assert len(twin.history.windows) == len(AHEAD["windows"]) + 1


def test_a_release_that_does_not_look_in_the_inbox_still_gets_its_capture(
    twin, settings_for, tmp_path, bubblewrap
):
    stored = copy_of("capture-1", tmp_path)
    settings = settings_for(stored, stored)
    run = upmass.rollback("FM3", "listen-01b20085", settings=settings).runs[0]
    moved = upmass.move(run.run_id, settings=settings).runs[0]
    # One marker makes the folder that the capture is copied to.
    assert sum("/inputs/" in upload.destination_path for upload in twin.history.uploads) == 1
    twin.advance_until_idle()
    report = upmass.review(moved.run_id, settings=settings)
    assert report.verdict == "pass" and "\nsaid 64\n" in report.log.read_text()
