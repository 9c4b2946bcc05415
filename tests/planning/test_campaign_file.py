"""`campaign.toml`, and lists of places as they are published."""

import json

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.campaigns import Rules, load_campaign, place_files
from upmass.operations import WindowShape

CAPTURE = '[capture]\npayload = "IPI"\nrun = ["camera", "{output}"]\nduration = 45\naperture = "IPI"\n'
JOB = job_file("duration = 60", rest=f"[parameters]\nthreshold = 0.5\nbands = 3\n{CAPTURE}")
PLAIN = "name,lat,lon\nAden,12.8,45\n"


@pytest.fixture
def load(tmp_path):
    """Lines 1 to 4 of the campaign are its name, job, satellites and places."""
    write_job(tmp_path / "watch", JOB)

    def load(places=PLAIN, more="", satellites='["FM1", "FM2"]'):
        name = "ports.geojson" if places[:1] == "{" else "ports.csv"
        (tmp_path / name).write_bytes(places.encode() if isinstance(places, str) else places)
        keys = f'name = "ports"\njob = "watch"\nsatellites = {satellites}\nplaces = "{name}"\n{more}\n'
        (tmp_path / "campaign.toml").write_text(keys)
        return load_campaign(tmp_path / "campaign.toml")

    return load


def geojson(*geometries, **more):
    """Each feature has its own line, from line 2."""
    features = [{"type": "Feature", "properties": {"NAME": "Aden"}, "geometry": each} for each in geometries]
    top = json.dumps({"type": "FeatureCollection", **more})[:-1]
    return top + ', "features": [\n' + ",\n".join(map(json.dumps, features)) + "]}"


def point(*coordinates):
    return {"type": "Point", "coordinates": coordinates}


def test_every_key_is_read(load, tmp_path):
    (tmp_path / "orbits.txt").touch()
    more = 'ahead = "3d"\nrevisit = "2d"\ndaily_budget = "20m"\nmin_elevation = 30\ndaylight = true\n'
    campaign = load(more=more + 'aperture = "IPI"\ntle = "orbits.txt"')
    gpu, capture = WindowShape("PAYLOAD_SABERTOOTH", 60), WindowShape("PAYLOAD_IPI", 45, points=True)
    assert campaign.rules == Rules(gpu, capture, 3 * 86400, 2 * 86400, 1200, 30, True)
    assert (campaign.name, campaign.satellites, campaign.aperture) == ("ports", ["FM1", "FM2"], "IPI")
    assert (campaign.job, campaign.tle) == (tmp_path / "watch", tmp_path / "orbits.txt")
    assert load(satellites='"all"').satellites == ["all"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('revist = "2d"', "Did you mean `revisit`?"),
        ("ahead = 7", "with its unit"),
        ('ahead = "100d"', "between 1 and 60 days"),
        ('daily_budget = "1m"', "one run takes 105 s (45 s of them on the sensor)"),
        ("daily_budget = 0", "daily_budget"),
        ("min_elevation = 95", "0 to 89"),
        ('daylight = "yes"', "daylight"),
        ('tle = "orbits.txt"', "does not exist"),
        ('columns = { name = "Nome" }', "has no column 'Nome'"),
        ('columns = { treshold = "lat" }', "threshold"),
        ("format = 2", "Upgrade upmass"),
    ],
)
def test_a_wrong_key_is_reported_at_its_line(load, line, said):
    [problem] = refusal(load, PLAIN, line)
    assert (problem.file, problem.line) == ("campaign.toml", 5)
    assert said in f"{problem.message} {problem.fix}"


@pytest.mark.parametrize(
    "places",
    [
        PLAIN,
        "\ufeffName,Latitude,Longitude\r\nAden,12.8,45.0\r\n,,\r\n",
        "PORT_NAME;LATITUDE1;Long\nAden;12,8;45\n",
        "Region Name,Main Port Name,Alternate Port Name,Latitude,Longitude\nYemen,Aden,Adan,12.8,45\n",
        "Ports of the world, 2030\n\nName;lon;lat\nAden;45;12.8\n",
        "name\tlat\tlon\n Aden \t12°48'N\t45°00'E\n",
        "".join(f"c{n}," for n in range(100)) + "name,lat,lon\n" + "x," * 100 + "Aden,12.8,45\n",
        PLAIN + "Aden,12.80,45.0\n",
        geojson(point(45, 12.8)),
        geojson(point(45, 12.8, 3), crs={"properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}),
    ],
    ids=range(10),
)
def test_a_plain_list_is_read_as_it_is(load, places):
    assert [site.key for site in load(places).sites] == ["Aden (12.80000,45.00000)"]


def test_columns_names_the_rest(load):
    more = 'columns = { name = "Haven", lat = "Breedte", lon = "Lengte", priority = "Rang", threshold = "T" }'
    [site] = load("Haven;Breedte;Lengte;Rang;T\nAden;12,8;45;2;0,25\n", more).sites
    assert (site.key, site.priority, site.parameters) == (
        "Aden (12.80000,45.00000)",
        2,
        {"threshold": "0.25"},
    )


def test_places_of_one_name_keep_their_own_priority_and_parameters(load):
    one, other = load(
        "name,lat,lon,Priority,threshold\nVictoria,48.4,-123.4,2,0.9\nVictoria,-4.6,55.5,,\n"
    ).sites
    assert one.key != other.key
    assert (one.priority, one.parameters, other.priority, other.parameters) == (
        2,
        {"threshold": "0.9"},
        0,
        {},
    )


def test_a_whole_number_stays_whole_where_the_default_is(load):
    [site] = load("name,lat,lon,bands,threshold\nAden,1,2,4.0,1.0\n").sites
    assert site.parameters == {"bands": "4", "threshold": "1.0"}


def test_a_name_is_kept_as_text(load):
    [site] = load('name,lat,lon\n"=1+1 <b>$(x), \x1b[31m\nPort",1,2\n').sites
    assert site.name.startswith("=1+1 <b>$(x), ")
    assert site.name.isprintable()


@pytest.mark.parametrize(
    ("places", "line", "said"),
    [
        (PLAIN + "Brest,,\n", 3, "Brest has no coordinates"),
        ("A title\n\n" + PLAIN + '"Two\nlines",1,2\nBrest,4\n', 7, "no coordinates"),
        (PLAIN + "Perth,115.8,-32\n", 3, "swapped"),
        (PLAIN + "Brest,north,west\n", 3, "Cannot read"),
        (PLAIN + "Brest,nan,4\n", 3, "Cannot read"),
        (PLAIN + "Brest,6170000,-499000\n", 3, "projected"),
        (PLAIN + "Brest, France,48,-4\n", 3, "more cells"),
        ("name,lat,lon,treshold\nAden,1,2,3\n", 1, "'treshold' nearly names the parameter threshold"),
        ("name,lat,lon,priority\nAden,1,2,high\n", 2, "not a number"),
        ("name,lat,lon,priority\nAden,1,2,1\nAden,1,2,2\n", 3, "also at line 2"),
        ("name,Latitude1,Latitude2,lon\nAden,1,2,3\n", 1, "Several columns could hold latitudes"),
        ("name,lat,east\nAden,1,2\n", 1, "which column holds the longitudes"),
        ("name,lat,lon\n", 1, "no places"),
        ((PLAIN + "Málaga,36,-4\n").encode("cp1252"), 3, "CSV UTF-8"),
        (
            geojson(point(1, 2), {"type": "Polygon", "coordinates": []}),
            3,
            "a Polygon, and a place is one point",
        ),
        (geojson(point(1, 2), None), 3, "no coordinates"),
        (geojson(point(-499000, 6170000)), 2, "projected"),
        (geojson(point(1, 2), crs={"properties": {"name": "EPSG:3857"}}), 1, "another system"),
        (geojson(point(1, 2))[:-1], 2, "not valid JSON"),
    ],
    ids=range(19),
)
def test_a_wrong_list_is_reported_at_its_line(load, places, line, said):
    [problem] = refusal(load, places)
    assert (problem.file[:6], problem.line) == ("ports.", line)
    assert said in f"{problem.message} {problem.fix}"


def test_too_long_a_list_is_refused(load):
    [problem] = refusal(load, PLAIN + "Brest,48,-4\n" * place_files.MAX_PLACES)
    assert "5,001 places" in problem.message


def test_a_priority_for_each_of_hundreds_of_places_is_refused(load):
    [problem] = refusal(load, "name,lat,lon,priority\n" + "".join(f"P{n},1,2,{n}\n" for n in range(301)))
    assert "301 different priorities" in problem.message
