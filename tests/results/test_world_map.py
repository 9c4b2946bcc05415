import itertools
import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.path import Path

from upmass.results.page.world_map import MapPlace, MapTrack, world_map


def drawn(*arguments):
    return ElementTree.fromstring(world_map(*arguments))


def dots(figure):
    return {dot[0].text: (float(dot.get("cx")), float(dot.get("cy"))) for dot in figure.iter("circle")}


def lines(figure, kind):
    text = figure.find(f".//path[@class='{kind}']").get("d")
    return [np.array(re.findall(r"([-\d.]+),([-\d.]+)", part), float) for part in text.split("M")[1:]]


def test_places_across_the_date_line_are_neighbours_and_lie_on_their_islands():
    places = [
        MapPlace("Viti Levu", -17.8, 178),
        MapPlace("Savaii", -13.6, -172.45),
        MapPlace("sea", -15, -179),
    ]
    figure = drawn(places, [MapTrack("FM1", [(-18, 179), (-16, -179), (-14, -177)])])
    at = dots(figure)
    assert 0 < at["Viti Levu"][0] < at["sea"][0] < at["Savaii"][0] < 1200
    assert at["Savaii"][0] - at["Viti Levu"][0] > 600
    rings = [Path(ring) for ring in lines(figure, "land")]
    on_land = {name for name, dot in at.items() if any(ring.contains_point(dot) for ring in rings)}
    assert on_land == {"Viti Levu", "Savaii"}
    [track] = lines(figure, "ground-track")
    assert at["Viti Levu"][0] < track[0, 0] < track[-1, 0] < at["Savaii"][0]
    assert "Natural Earth" in "".join(figure.itertext())


@pytest.mark.parametrize("degrees", [0.01, 3, 89])
def test_crowded_labels_never_cover_each_other_and_every_dot_is_in_view(degrees):
    draw = random.Random(1).uniform
    places = [MapPlace(f"Port {n}", draw(-degrees, degrees), 2 * draw(-degrees, degrees)) for n in range(120)]
    figure = drawn(places)
    height = float(figure[0].get("viewBox").split()[3])
    assert len(dots(figure)) == 120
    assert all(0 <= x <= 1200 and 0 <= y <= height for x, y in dots(figure).values())
    labels = [[float(text.get(key)) for key in ("x", "y", "textLength")] for text in figure.iter("text")]
    assert figure.find(".//text").text == "Port 0"
    for (x1, y1, width1), (x2, y2, width2) in itertools.combinations(labels, 2):
        assert abs(y1 - y2) > 13 or x1 + width1 < x2 or x2 + width2 < x1
    assert len(labels) == 120 or f"No room for {120 - len(labels)} of" in "".join(figure.itertext())


def test_names_stay_text():
    name = '</title><script a="&">'
    figure = drawn(
        [MapPlace(name, 90, 180, name, anchor=name)], [MapTrack(name, [(89, 0), (89, 179)])], {name: name}
    )
    assert list(dots(figure)) == [name] == [text.text for text in figure.iter("text")]
    assert not list(figure.iter("script"))
