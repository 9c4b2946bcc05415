import base64
import csv
import io
import json
import re

import pytest
from PIL import Image

import upmass
from support.downlinked import write_run
from upmass.results import tabulate_history

MARKUP = "<script>$\\oops{$\x1b[2J"


def run(n, release, value, satellite="FM1", stage="result down", verdict="pass", **fields):
    return upmass.HistoryRun(
        run_id=f"job-{n:08x}",
        satellite_id=satellite,
        job=MARKUP,
        start=1_900_000_000 + n * 86400,
        duration=60,
        release=release,
        stage=stage,
        verdict=verdict if stage == "result down" else None,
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
        "<script" not in page + plot and "\x1b" not in page and "place" not in page.partition("</style>")[2]
    )
    assert history.totals.window_seconds == 5 * 60


def ports():
    """Two places of one name, two at one position, and a run with no place."""
    east, west = (43.65, -70.25), (45.6, -122.7)
    return upmass.History(
        runs=[
            run(0, "a", 10, place="Portland", target=east),
            run(1, "a", 500, place="Portland", target=west),
            run(2, "a", 7, target=east),
            run(3, "a", 20, place="Portland", target=east),
            run(4, "a", 0, place="Portland", target=west, verdict="fail", cause=MARKUP),
            run(5, "a", "NaN"),
            run(6, "a", None, place=f"=1\n{MARKUP}", target=(0, 0), stage="overdue"),
            run(7, "a", None, place="Portland", target=east, stage="window passed"),
        ]
    )


def test_the_table_has_the_failures_first_and_then_each_place_apart():
    columns, groups = tabulate_history(ports(), 4)
    at = columns.index("<place")
    assert [[(int(run.run_id[-1]), cells[at]) for run, cells in group] for group in groups] == [
        [(6, "=1 <script>$\\oops{$"), (4, "Portland (45.6,-122.7)")],
        [(2, "43.65,-70.25")],
        [(n, "Portland (43.65,-70.25)") for n in (0, 3, 7)],
        [(1, "Portland (45.6,-122.7)")],
        [(5, "")],
    ]
    document = ports().model_dump(mode="json")
    assert [each["run_id"][-1] for each in document["runs"]] == list("01234567")
    assert [len(place["run_ids"]) for place in document["places"]] == [1, 1, 3, 2]


def test_each_place_has_a_dot_and_a_card_with_its_own_line_and_its_latest_good_answer(tmp_path):
    history = ports()
    for n in (0, 1, 3, 4):
        Image.new("L", (8, 8), n).save(image := io.BytesIO(), "png")
        run_id, outputs = history.runs[n].run_id, {f"{n}.png": image.getvalue()}
        history.reports[run_id] = upmass.review(write_run(tmp_path / run_id, run_id=run_id, outputs=outputs))
    upmass.write_html(history, tmp_path / "h.html")
    page = (tmp_path / "h.html").read_text(encoding="utf-8")
    assert "<script" not in page and "\x1b" not in page
    assert re.findall('<section id="(\\w+)"', page) == ["failures", "map", "places", "runs"]
    cards = re.findall(r'(?s)<article id="([^"]+)" class="(\w+)">(.*?)</article>', page)
    assert sorted(re.findall(r'<a href="#([^"]+)"><circle', page)) == sorted(card[0] for card in cards)
    assert [
        (
            state,
            re.findall("<b>(.*?)</b>", card),
            [len(line.split()) for line in re.findall('points="(.*?)"', card)],
            re.findall(r'alt="[^"]*_(\d).png', card),
        )
        for _, state, card in cards
    ] == [
        ("fail", [], [], []),
        ("fail", ["500"], [1], ["1"]),
        ("pass", ["7"], [1], []),
        ("pass", ["20"], [2], ["3"]),
    ]


def test_a_few_places_each_have_a_plot_of_their_own(tmp_path):
    upmass.write_html(upmass.History(runs=ports().runs[:2]), tmp_path / "h.html")
    page = (tmp_path / "h.html").read_text(encoding="utf-8")
    assert re.findall(r"<figure><h3>.* over (.*?): ", page) == [
        "Portland (43.65,-70.25)",
        "Portland (45.6,-122.7)",
    ]


def test_geojson_has_the_rows_of_the_csv_with_flat_values_of_one_type_in_each_column(tmp_path):
    history = ports()
    history.runs.append(run(8, "a", None, target=(float("nan"), 999)))
    for each, value in zip(history.runs, [1.5, "n/a"], strict=False):
        each.figures = [
            upmass.Figure(name=name, value=value if name == "mixed" else 2**64 - 1)
            for name in ("mixed", "geometry", "Place", "n", "N")
        ]
    upmass.write_geojson(history, tmp_path / "h.geojson")
    upmass.write_csv(history, tmp_path / "h.csv")
    text = (tmp_path / "h.geojson").read_text(encoding="utf-8")
    features = json.loads(text)["features"]
    rows = list(csv.DictReader((tmp_path / "h.csv").read_text(encoding="utf-8").splitlines()))
    assert "NaN" not in text + str(rows) and len(rows) == len(features) == 9
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [-70.25, 43.65]}
    assert [n for n, feature in enumerate(features) if feature["geometry"] is None] == [5, 8]
    first, second, *others = (feature["properties"] for feature in features)
    assert all(list(each) == list(rows[0]) for each in (first, *others))
    assert list(first)[-6:-1] == ["mixed", "figure geometry", "figure Place", "n", "figure N"]
    assert (first["place"], first["start"]) == ("Portland", rows[0]["start"])
    assert (first["mixed"], second["mixed"], type(first["n"])) == ("1.5", "n/a", float)
    assert (others[4]["place"], rows[6]["place"]) == (history.runs[6].place, "'=1 <script>$\\oops{$")


def test_geojson_replaces_an_earlier_history_and_never_a_list_of_places(tmp_path):
    file = tmp_path / "ports.geojson"
    for history in (ports(), upmass.History(runs=[])):
        upmass.write_geojson(history, file)
    assert json.loads(file.read_text())["features"] == [] and list(tmp_path.glob("ports*")) == [file]
    file.write_text(own := '{"type": "FeatureCollection", "features": []}')
    with pytest.raises(upmass.InputError, match="--geojson"):
        upmass.write_geojson(ports(), file)
    assert file.read_text() == own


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
