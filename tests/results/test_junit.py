from xml.etree import ElementTree

import pytest

import upmass
from support.downlinked import RUN, step, write_run
from upmass.results import review_path


def written(tmp_path, *arguments, **keywords):
    upmass.write_junit(*arguments, tmp_path / "junit.xml", **keywords)
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    return root, [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_a_failure_keeps_text_from_orbit_as_text(tmp_path):
    name = "</testcase>\x00\x1b\ufffe&"
    steps = [step("a"), step(name, "Segmentation fault\n", "fail", 139), step("c", "", "not_run", None)]
    root, counts = written(tmp_path, review_path(write_run(tmp_path, *steps, verdict="fail")))
    assert counts == [4, 2, 0, 1]
    case = root[0][1]
    assert case.get("name") == "</testcase>\ufffd\ufffd\ufffd&" and case[0].get("type") == "segfault"


@pytest.mark.parametrize(("strict", "failures"), [(False, 0), (True, 1)])
def test_an_output_that_is_not_yet_down_fails_only_a_strict_pass(tmp_path, strict, failures):
    result = write_run(tmp_path, outputs={"a.png": b"pixels"})
    (tmp_path / f"{RUN}_a.png").unlink()
    report = review_path(result)
    assert report.model_dump()["gaps"] == [{"kind": "not_down", "name": f"{RUN}_a.png"}]
    assert written(tmp_path, report, strict=strict)[1] == [2, failures, 0, 0]


def test_no_verdict_is_an_error(tmp_path):
    cut = review_path(write_run(tmp_path, verdict="incomplete"))
    assert written(tmp_path, [cut], errors={"b": upmass.NoResultError("Not down.")})[1] == [3, 0, 2, 0]
