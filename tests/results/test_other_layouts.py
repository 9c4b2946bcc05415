"""The whole loop, when Spire delivers outside the documented folder."""

import pytest

import upmass
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401


@pytest.mark.parametrize("keys", ["{name}", "other/{satellite}/downlink/{date}/{stamp}_{name}"])
def test_status_wait_pull_and_review_find_the_run(twin, tmp_path, bubblewrap, keys):
    twin.quirks.keys = keys
    settings = twin.settings(tmp_path / "home")
    run_id = (
        upmass.deploy("FM1", write_job(tmp_path / "job", steps=["true"]), settings=settings).runs[0].run_id
    )
    twin.advance_until_idle()
    assert upmass.status(settings=settings).runs[0].verdict == "pass"
    assert upmass.wait(run_id, timeout="5s", settings=settings).verdict == "pass"
    assert len(upmass.pull("FM1", tmp_path / "out", settings=settings).downloaded) == 2
    assert upmass.review(run_id, settings=twin.settings(tmp_path / "teammate")).verdict == "pass"
