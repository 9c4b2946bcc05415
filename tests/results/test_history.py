import base64
import csv
import re

import upmass
from support.downlinked import write_run

MARKUP = "<script>$\\oops{$\x1b[2J"


def run(n, release, value, satellite="FM1", stage="result down", **fields):
    return upmass.HistoryRun(
        run_id=f"job-{n:08x}",
        satellite_id=satellite,
        job=MARKUP,
        start=1_900_000_000 + n * 86400,
        duration=60,
        release=release,
        stage=stage,
        verdict="pass" if stage == "result down" else None,
        figures=[] if value is None else [upmass.Figure(name=MARKUP, value=value)],
        **fields,
    )


def test_the_page_marks_each_change_of_release_on_a_satellite_and_shows_text_as_text(tmp_path):
    runs = [
        run(0, "a", 1),
        run(1, "z", "NaN", satellite="_$FM2"),
        run(2, "b", None, stage="cancelled"),
        run(3, "a", 1e300),
        run(4, MARKUP, True, parameters={"p": MARKUP}),
        run(5, "a", -2.5),
    ]
    history = upmass.History(runs=runs)
    upmass.write_html(history, tmp_path / "h.html")
    page = (tmp_path / "h.html").read_text(encoding="utf-8")
    (plot,) = (base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)"', page))
    assert re.findall(r'id="release-([^"]+)"', plot) == ["job-00000004", "job-00000005"]
    assert (
        "<script" not in page + plot and "\x1b" not in page and "target" not in page.partition("</style>")[2]
    )
    assert history.totals.window_seconds == 5 * 60


def test_every_figure_has_a_column_of_its_own_in_the_csv(tmp_path):
    first = run(0, "a", None, target=(-33.9, 18.4))
    first.figures = [
        upmass.Figure(name=name, value=value) for name, value in [("job", "=1"), ("n", 1), ("n", 2)]
    ]
    upmass.write_csv(upmass.History(runs=[first]), tmp_path / "h.csv")
    (row,) = csv.DictReader((tmp_path / "h.csv").read_text(encoding="utf-8").splitlines())
    assert [row[key] for key in ("figure job", "n", "n #2", "latitude")] == ["'=1", "1", "2", "-33.9"]


def test_an_empty_history_is_written_too(tmp_path):
    upmass.write_html(upmass.History(runs=[]), tmp_path / "h.html")
    assert "No runs" in (tmp_path / "h.html").read_text(encoding="utf-8")


def test_a_rate_from_the_emulator_is_labelled_and_not_charted(tmp_path):
    speeds = [("copy", "GB/s"), ("GFLOPS", ""), ("video", "fps"), ("n", "MPix/s"), ("kernel time", "ms")]
    answers = [("wind", "m/s"), ("burst", "ms"), ("ships", "")]
    fields = {
        "figures": [{"name": name, "value": 1, "unit": unit} for name, unit in speeds + answers],
        "tables": [{"name": "t", "columns": ["size", "GB/s", "ms"], "rows": [[1, 2, None]]}],
    }
    on_gpu, emulated = (upmass.review(write_run(tmp_path / e, engine=e, **fields)) for e in ("cuda", "cpu"))
    assert emulated.figures[0].unit == "GB/s (emulated, not measured)"
    assert emulated.tables[0].columns == ["size", "GB/s (emulated, not measured)", "ms"]
    charted = [run(0, "a", None).model_copy(update={"figures": each.figures}) for each in (on_gpu, emulated)]
    assert (len(charted[0].values), list(charted[1].values)) == (8, ["wind (m/s)", "burst (ms)", "ships"])
