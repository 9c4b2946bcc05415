from types import SimpleNamespace

from hypothesis import given, strategies as st

from upmass.builder.release import Release, RunPlan
from upmass.core.board import GPU_WINDOW
from upmass.core.ids import new_run_id
from upmass.operations.names import MAX_NAME_BYTES, is_same_name
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import Availability, Calendar, WindowShape
from upmass.operations.window_arguments import run_in, window_request
from upmass.tasking import Span, Window


@given(
    st.sets(st.integers(0, 6000), max_size=8),
    st.lists(st.integers(0, 6000), max_size=4),
    st.integers(0, 3000),
)
def test_the_first_fit_is_what_a_search_by_the_second_finds(edges, own, earliest):
    edges = sorted(edges)
    spans = [Span(start=a, end=b) for a, b in zip(edges[::2], edges[1::2], strict=False)]
    windows = [
        Window(id="1", state="", type=GPU_WINDOW, satellite_id="", start=at, duration=40) for at in own
    ]
    calendar = Calendar(Availability(SimpleNamespace(availability=lambda *query: spans), "FM1"), windows)
    fitting = (
        start
        for start in range(earliest, 6000)
        if any(span.start <= start - 180 and start + 60 + 210 <= span.end for span in spans)
        and all(start + 60 + 390 <= at or at + 40 + 390 <= start for at in own)
    )
    assert calendar.first_fit(WindowShape(GPU_WINDOW, 60), earliest) == next(fitting, None)


@given(
    st.text(),
    st.dictionaries(st.from_regex(r"[a-z]+", fullmatch=True), st.text(), max_size=3),
    st.text(),
    st.floats(0, 89),
    st.booleans(),
    st.integers(0, 10**7),
)
def test_a_run_is_rebuilt_from_its_window(job, parameters, aperture, elevation, daylight, every):
    slot = Slot(type=GPU_WINDOW, start=5, duration=60, program="loader.pyz", window_id="7")
    run = Run(
        run_id=new_run_id(job),
        satellite_id="FM1",
        job=job,
        release="a" * 20,
        window=slot,
        parameters=parameters,
        target="1.00000,-2.00000",
        awaits=["x.pack"],
        aperture=aperture or None,
        min_elevation=elevation,
        daylight=daylight,
        every=every,
        replaces="job-0123abcd",
        job_hash="b" * 12,
        state="booked",
    )
    request = window_request(run, slot, Release(RunPlan(name=job, cap=1, steps=[]), {}), None)
    rebuilt = run_in(Window(**request.model_dump(), id="7", state="SYNCED"), [])
    assert rebuilt.model_dump(exclude={"job"}) == run.model_dump(exclude={"job"})


@given(st.text(max_size=200), st.text(min_size=1, max_size=200))
def test_a_window_carries_any_names_briefly_and_they_stay_distinct(place, campaign):
    slot = Slot(type=GPU_WINDOW, start=1, duration=60, program="loader.pyz")
    names = {"place_name": place, "campaign": campaign}
    run = Run(**names, run_id=new_run_id("j"), satellite_id="FM1", job="j", release="a" * 20, window=slot)
    request = window_request(run, slot, Release(RunPlan(name="j", cap=1, steps=[]), {}), None)
    for word in request.parameters["user_command"]["executable_arguments"]:
        assert (
            word.isascii() and not set(word) & set(" *?[\n") and len(word) <= MAX_NAME_BYTES + len("place:")
        )
    rebuilt = run_in(Window(**request.model_dump(), id="7", state="SYNCED"), [])
    assert is_same_name(rebuilt.place_name, place) and is_same_name(rebuilt.campaign, campaign)
    assert not is_same_name(rebuilt.place_name, place + "x")
