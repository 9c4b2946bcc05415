"""Which bookings would leave a run without its capture, from plain facts."""

import pytest

from upmass import InputError
from upmass.operations.booking.capture_checks import (
    CaptureRun,
    StoredCapture,
    evictions,
    require_no_eviction,
    unknown_size_notes,
)

MB = 1_000_000
STORED = [StoredCapture("b", "job", 400 * MB), StoredCapture("a", "job", 400 * MB)]


def capture(run_id, at, size=400 * MB, job="job", gpu=None, **more):
    return CaptureRun(run_id, job, gpu or at + 1, run_id, at, size, **more)


def reader(run_id, at, source, **more):
    return CaptureRun(run_id, "reader", at, source, **more)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([capture("c", 10), reader("r", 20, "a"), reader("s", 30, "b")], [("r", "c")]),
        ([reader("r", 5, "a"), capture("c", 10), reader("s", 20, "a"), reader("t", 30, "b")], [("t", "c")]),
        ([capture("c", 10, 200 * MB), reader("r", 20, "a")], []),
        ([capture("c", 10, 900 * MB, job="Job"), reader("r", 20, "a")], []),
        ([capture("c", 10), capture("d", 20), capture("e", 30), reader("r", 40, "c")], [("r", "e")]),
        ([capture("c", 10, 1024 * MB), reader("r", 20, "c")], []),
        ([capture("c", 10, 1, gpu=99), *(capture(str(n), 20 + 2 * n, 1) for n in range(3))], []),
        ([capture("c", 10, 1, gpu=99), *(capture(str(n), 20 + 2 * n, 1) for n in range(4))], [("c", "3")]),
    ],
)
def test_the_least_recently_used_of_the_same_job_go(runs, expected):
    assert [(each.reader.run_id, each.evictor.run_id) for each in evictions(STORED, runs)] == expected


def test_only_a_loss_that_the_new_runs_bring_is_refused():
    doomed = [capture("c", 10), reader("r", 20, "a")]
    require_no_eviction(STORED, [*doomed, capture("d", 15, is_new=True)])
    with pytest.raises(InputError, match="s needs the capture of b") as refusal:
        require_no_eviction(STORED, [*doomed, capture("d", 15, is_new=True), reader("s", 30, "b")])
    assert "--start after 1970-01-01T00:00:30Z" in refusal.value.hint


def test_captures_of_unknown_size_get_the_size_that_would_be_too_much():
    runs = [capture("c", 10, 0), capture("d", 20, 0, is_new=True), reader("r", 30, "c")]
    (note,) = unknown_size_notes(runs)
    assert "over 500,000,000 bytes each, that of c" in note
    assert not list(unknown_size_notes([runs[0], runs[2]]))
