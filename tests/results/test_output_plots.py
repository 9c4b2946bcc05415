"""Outputs that a job describes with `record.plot`, as the page draws them."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from support.downlinked import RUN, write_run
from upmass.results import review_path, write_html


def png(values):
    data = io.BytesIO()
    Image.fromarray(np.array(values, "uint8")).save(data, "PNG")
    return data.getvalue()


def npy(values):
    data = io.BytesIO()
    np.save(data, values)
    return data.getvalue()


def page_of(folder, outputs, plots):
    write_run(folder, outputs=outputs, plots=plots)
    write_html(review_path(folder), folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


def drawings(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,([^"]+)', page)]


def texts(svg):
    """Matplotlib draws text as outlines, and puts its words in a comment."""
    return re.findall(r"<!-- (.*) -->", svg)


def test_a_line_and_a_heat_map_have_their_axes_and_units(tmp_path):
    x = ["frequency (MHz)", 2000, 2001]
    plots = [
        {"file": "a.npy", "x": x, "values": "power ($dB)", "decibels": True},
        {"file": "/outbox/b.png", "x": x, "y": ["time (s)", 10, 70], "values": ["gain (dB)", 0, 5100]},
    ]
    line = np.r_[np.ones(10_000), 1e6, 0]
    page = page_of(tmp_path, {"a.npy": npy(line), "b.png": png([[0, 50], [20, 5]])}, plots)
    line, heat = map(texts, drawings(page))
    assert {"frequency (MHz)", "2001.0", "power ($dB)", "60"} <= set(line)
    assert {"frequency (MHz)", "time (s)", "gain (dB)", "1000"} <= set(heat) and "1200" not in heat
    assert 'id="pictures"' not in page


def test_a_map_of_classes_has_their_colours_and_a_legend(tmp_path):
    plot = {
        "file": "map.png",
        "classes": ["sea", "ice", "$\\x$"],
        "colours": ["#0000ff", "#ffffff", "#00ff00"],
    }
    (svg,) = drawings(page_of(tmp_path, {"map.png": png([[0, 0, 2, 30]])}, [plot]))
    assert texts(svg)[-3:] == ["sea, 50.0%", "$\\x$, 25.0%", "class 30, 25.0%"]
    pixels = Image.open(io.BytesIO(base64.b64decode(re.search(r'png;base64,([^"]+)', svg)[1]))).convert("RGB")
    colours = [pixels.getpixel((pixels.width * at // 8, 2)) for at in (1, 3, 5, 7)]
    assert colours[:3] == [(0, 0, 255), (0, 0, 255), (0, 255, 0)] and colours[3] not in colours[:3]


def test_a_plot_finds_only_its_own_file(tmp_path):
    paths = ["./out/a b.png", f"/outbox/{RUN}_c.png", "scratch/d.png", "big_d.png"]
    outputs = dict.fromkeys(["out_a_b.png", "a_b.png", "c.png", "d.png"], b"x")
    write_run(tmp_path, outputs=outputs, plots=[{"file": path} for path in paths])
    assert [plot.file for plot in review_path(tmp_path).plots] == [f"{RUN}_out_a_b.png", f"{RUN}_c.png"]


@pytest.mark.parametrize(
    ("name", "data", "plot", "said"),
    [
        ("a.png", png([[1]]), {"x": "time"}, "record.plot cannot draw a.png (x: "),
        ("a.png", png([[1]]), {"title": "t"}, "record.plot cannot draw a.png (title: "),
        ("a.png", png([[1]]), {"classes": ["a", "b"], "colours": ["#000000"]}, "as many colours as classes"),
        ("a.png", png([[[1, 2, 3]]]), {}, "Save a grey image"),
        ("a.png", b"no image", {}, "a.png cannot be plotted"),
        ("a.npy", npy(np.ones(9))[:-8], {}, "a.npy cannot be plotted"),
        ("a.npy", npy(np.ones(3, complex)), {}, "holds complex128"),
        ("a.npy", npy(np.array([[0.5, np.nan]])), {"classes": []}, "holds whole numbers"),
    ],
    ids=["axis", "keyword", "colours", "RGB", "no image", "cut", "complex", "fractions"],
)
def test_what_cannot_be_drawn_is_explained_and_spoils_no_pass(tmp_path, name, data, plot, said):
    page = page_of(tmp_path, {name: data}, [{"file": name, **plot}])
    assert said in page and not drawings(page) and review_path(tmp_path).passed(strict=True)
