"""The public surface as a caller meets it: in an editor, with plain arguments, and across processes."""

import dataclasses
import inspect
import pickle
import pydoc
import re
import typing
from datetime import timedelta

import pydantic
import pytest

import upmass
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401
from upmass import tasking
from upmass.twin.orbit import make_tle

PUBLIC = {name: getattr(upmass, name) for name in upmass.__all__}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}


def fields_of(kind):
    if issubclass(kind, pydantic.BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items() if not field.exclude}
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_calls_docstring_covers_its_arguments_and_its_result(name):
    signature, text = inspect.signature(FUNCTIONS[name]), inspect.getdoc(FUNCTIONS[name])
    shared = upmass.DeployOptions.__annotations__ if "Any option of `deploy`" in text else {}
    for argument in signature.parameters.keys() - shared.keys():
        assert re.search(rf"(?m)^    (\w+, )*{argument}(, \w+)*: ", text), argument
    assert "Returns:" in text or signature.return_annotation is None


def test_every_type_that_reaches_a_caller_is_exported_and_described():
    waiting = [inspect.signature(function).return_annotation for function in FUNCTIONS.values()]
    seen = set()
    for kind in waiting:
        waiting += typing.get_args(kind)
        if inspect.isclass(kind) and kind.__module__.startswith("upmass") and kind not in seen:
            seen.add(kind)
            assert PUBLIC.get(kind.__name__) is kind
            for field in fields_of(kind):
                assert re.search(rf"\b{field}\b", vars(kind)["__doc__"] or ""), (kind, field)
            waiting += fields_of(kind).values()
    assert {upmass.Cause, upmass.FileSent, upmass.Line} <= seen


def test_help_shows_deploys_options_with_their_defaults():
    shown = pydoc.render_doc(upmass.deploy, renderer=pydoc.plaintext)
    assert "min_elevation: float = 10.0" in shown and "**options" not in shown
    assert "daylight: bool = False" in shown and "<property" not in shown


def test_a_misspelt_keyword_names_the_call():
    with pytest.raises(TypeError, match=r"rehearse\(\) got an unexpected keyword argument 'paramters'"):
        upmass.rehearse(paramters={})


def test_arguments_take_text_pairs_and_timedeltas(twin, tmp_path):
    job = str(write_job(tmp_path / "job", steps=["cat $INBOX/note"]))
    (tmp_path / "note").write_text("from the inbox")
    (tmp_path / "orbit.tle").write_text(make_tle("FM1", "99901", twin.now))
    settings, tle = twin.settings(str(tmp_path / "home")), str(tmp_path / "orbit.tle")
    found = upmass.passes("FM1", (51.5, -0.00001), tle=tle, settings=settings)
    as_text = upmass.passes("FM1", "51.5,-0.00001", settings=settings)
    assert found and [each.peak for each in found] == pytest.approx([each.peak for each in as_text], abs=2)
    run = upmass.deploy(
        "FM1", job, over=(51.5, -0.1), tle=tle, duration=timedelta(minutes=2), settings=settings
    ).runs[0]
    again = upmass.deploy("FM1", job, over="51.5N 0.1W", duration=120, settings=settings).runs[0]
    assert (again.run_id, again.duration, again.state) == (run.run_id, 120, "already booked")
    report = upmass.rehearse(job, inbox=str(tmp_path / "note"), out=str(tmp_path / "out"), sandbox=None)
    assert "from the inbox" in report.log.read_text()
    upmass.write_html(report, str(tmp_path / "report.html"))
    assert report.run_id in (tmp_path / "report.html").read_text()


def test_one_name_is_not_taken_for_a_list_of_letters(tmp_path):
    with upmass.start_twin("FM7", sandbox=None) as twin:
        window = upmass.book("FM7", 60, "/persist/a.sh", settings=twin.settings(tmp_path))
    assert window.parameters["user_command"] == {"executable": "/persist/a.sh", "executable_arguments": []}


@pytest.mark.parametrize("place", [(51.5,), (1, 2, 3), ("north", 2), (91, 0), (float("nan"), 0), 5])
def test_a_wrong_pair_is_an_input_error(place):
    with pytest.raises(upmass.InputError, match="latitude"):
        upmass.passes("FM1", place)


def errors():
    failure = upmass.SatelliteFailure(satellite_id="FM1", message="No room.", hint="Wait.", exit_status=2)
    yield upmass.JobError([upmass.Problem("main.py", 3, "It imports numpy.", "Do without.")])
    yield upmass.DeployError(upmass.Deployment(job="a", release="b", failures=[failure]))
    yield tasking.Refused("No.", "Ask.", 409)
    yield from (
        kind("Why.", "How.") for kind in (upmass.InputError, upmass.OutageError, upmass.NoResultError)
    )


@pytest.mark.parametrize("error", list(errors()), ids=lambda error: type(error).__name__)
def test_errors_can_be_pickled(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
