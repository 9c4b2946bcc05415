import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from upmass.core.errors import InputError
from upmass.results.references import compare

NAN, INF = float("nan"), float("inf")


@pytest.fixture(scope="module")
def differ(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")

    def differ(suffix, output, reference, tolerance=1e-3):
        paths = folder / f"output{suffix}", folder / f"reference{suffix}"
        for path, content in zip(paths, (output, reference), strict=True):
            if isinstance(content, Image.Image):
                content.save(path)
            elif isinstance(content, str | bytes):
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            else:
                np.save(path, content)
        return compare(*paths, tolerance)

    return differ


@pytest.mark.parametrize(
    ("suffix", "output", "reference"),
    [
        (".npy", np.float32([[1000.9, 0.0009]]), np.float64([[1000, 0]])),
        (".npy", [NAN, INF, 1 + 0.0005j], [NAN, INF, 1]),
        (".npy", np.zeros((0, 3)), np.zeros((0, 3))),
        (".npy", np.asfortranarray([[1, 2], [3, 4]]), np.array([[1, 2], [3, 4]], ">i2")),
        (".npy", np.array(["a"]), np.array(["a"])),
        (".json", '{"b": [1.0004, NaN], "a": "é"}', '\ufeff{\r\n"a": "\\u00e9", "b": [1, NaN]}'),
        (".csv", 'name,ms\n"a, b",1.0004\n', '\ufeff"name","ms"\r\n"a, b",1\r\n\r\n'),
        (".txt", "took  1.0004ms, sum=-2e3.\nnan", "took 1.0000ms, sum=-2000.5.\r\nNaN\r\n"),
        (".TXT", "a\rb\r", "a\nb\n"),
        (".txt", b"caf\xe9 1.0", b"caf\xe9 1"),
        (".bin", b"\x00\x01", b"\x00\x01"),
        (".xml", "<a>\n</a>\n", "<a>\r\n</a>\r\n"),
        ("", "a\r\n", "a\n"),
        (".csv", "Zo\xeb,1\n", "Zoe\u0308,1\n"),
        (".geojson", "[1.0004]", "[\r\n1]"),
    ],
)
def test_matches(differ, suffix, output, reference):
    assert differ(suffix, output, reference) is None


@pytest.mark.parametrize(
    ("suffix", "output", "reference", "said"),
    [
        (".npy", [[1.0, 2.1], [3.5, 4]], [[1.0, 2], [3, 4]], "2 of 4 values differ, most at [1, 0]"),
        (".npy", np.uint8([0]), np.uint8([255]), "off by 255, with 0.255 allowed."),
        (".npy", [NAN], [1.0], "the output has nan and the reference 1.0."),
        (".npy", [1.0], [NAN], "the reference nan."),
        (".npy", [1.0], [INF], "the reference inf."),
        (".npy", np.float32(1), np.float32(2), "off by 1"),
        (".npy", [1, 2], [[1, 2]], "shape (2,) where the reference has (1, 2)"),
        (".npy", np.array(["a"]), np.array(["b"]), "are not the reference's"),
        (".npy", b"", [1], "cannot be read as an array"),
        (".npy", np.array([{}]), [1], "cannot be read as an array"),
        (".json", '{"a": [1, 2.5]}', '{"a": [1, 2]}', "At ['a'][1] the output has 2.5"),
        (".json", '{"a": 1}', '{"a": 1, "b": 2}', "the reference has the key 'b'"),
        (".json", "[1, 2]", "[1]", "a list of 2"),
        (".json", "true", "1", "has True"),
        (".json", "NaN", "1", "has nan"),
        (".json", "1", "Infinity", "has inf"),
        (".json", "{", "1", "cannot be read as JSON"),
        (".csv", "a,b\n1,2.5", "a,b\n1,2", "At row 2, column 2 the output has 2.5"),
        (".csv", "a,b\n1", "a,b\n1,2", "Row 2 of the output has 1 columns"),
        (".csv", "a\n1", "a\n1\n2", "2 rows where the reference has 3"),
        (".txt", "x\nship 5", "x\nboat 5", "At line 2 the output has 'ship' where the reference has 'boat'"),
        (".txt", "sum nan", "sum 5", "has nan"),
        (".txt", "sum -5", "sum 5", "off by 10"),
        (".txt", "a 1", "a 1 2", "has nothing"),
        (".txt", "", "a", "has nothing"),
        (".txt", "a\nb", "a", "2 lines"),
        (".txt", "hash 900001ab", "hash 900002ab", "'900001ab'"),
        (".txt", "id_900001", "id_900002", "'id_900001'"),
        (".txt", "10.0.9001", "10.0.9002", "'10.0.9001'"),
        (".txt", "\x1b[2J", "a", r"'\x1b'"),
        (".bin", b"1.0001", b"1.0002", "1 of 6 bytes, first at offset 5"),
        (".dat", b"1.0001", b"1.0002", "tolerance does not apply"),
        (".dat", b"\0\n", b"\0\r\n", "2 bytes where the reference has 3"),
        (".dat", b"a\nb\n", b"a\r\nb\n", "4 bytes where the reference has 5"),
        (".bin", b"a\r\n", b"a\n", "3 bytes where the reference has 2"),
        (".png", b"junk", Image.new("L", (1, 1)), "cannot be read as an image"),
        (".png", Image.new("L", (2, 1)), Image.new("L", (1, 2)), "2 x 1 pixels"),
    ],
)
def test_says_where_and_by_how_much(differ, suffix, output, reference, said):
    assert said in differ(suffix, output, reference)


def as_lines(separator):
    return lambda rows: "\n".join(separator.join(map(repr, row)) for row in rows)


WRITERS = [
    (".npy", np.array),
    (".npy", np.transpose),
    (".csv", as_lines(",")),
    (".csv", lambda rows: "hz;volts;power\n" + as_lines(";")(rows).replace(".", ",")),
    (".txt", as_lines(" ")),
    (".json", json.dumps),
    (".json", lambda rows: json.dumps([dict(zip("abc", row, strict=True)) for row in rows])),
    (".json", lambda rows: json.dumps(dict(zip("abc", zip(*rows, strict=True), strict=True)))),
]
# A frequency, a voltage that crosses zero, and a faint spectrum with one peak.
TABLE = [[2e9 + 1e7 * n, 500.0 * (n - 10) + 1e-9, 1.0 if n == 3 else 1e-9 * (n + 1)] for n in range(20)]


@pytest.mark.parametrize(("suffix", "write"), WRITERS)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_tolerance_is_relative_to_each_columns_own_values(differ, suffix, write, unit):
    def with_value(row, column, value):
        output = np.array(TABLE) * (1 + 5e-5)
        output[row, column] = value
        return differ(suffix, *(write((np.array(rows) * unit).tolist()) for rows in (output, TABLE)), 1e-4)

    assert with_value(10, 1, -1e-3) is None
    assert "off by" in with_value(10, 1, 5)
    assert "off by" in with_value(0, 2, 0)
    assert "off by" in with_value(5, 2, -6e-9)


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [
        (".csv", "name,value\nhz,2e9\nsamples,5e6\npower,{}"),
        (".txt", "2e9 Hz, 5e6 samples, power {}"),
        (".json", '{{"hz": 2e9, "samples": 5e6, "power": {}}}'),
        (".json", '[{{"is": "hz", "v": 2e9}}, {{"is": "samples", "v": 5e6}}, {{"is": "power", "v": {}}}]'),
        (".json", "[[2e9, 5e6, 7, {}], [3e9, 5e6, 7, 2e-9]]"),
    ],
)
def test_a_figure_is_not_measured_by_others_of_another_kind(differ, suffix, layout):
    assert "off by 1e-09" in differ(suffix, layout.format(0), layout.format(1e-9))


def test_faint_pixels_and_a_reference_of_zeros(differ):
    faint = Image.fromarray(np.full((2, 2), 1e-9, np.float32))
    assert "4 of 4 values differ" in differ(".tif", Image.new("F", (2, 2)), faint)
    assert "with 0 allowed" in differ(".npy", [1e-20, 0], [0.0, 0])


def test_large_whole_numbers_are_exact_with_no_tolerance(differ):
    big = 2**62
    assert "off by 1" in differ(".npy", [big + 1], [big], 0)
    assert "off by 1" in differ(".txt", str(big + 1), str(big), 0)


def test_images_are_compared_by_what_they_show(differ):
    grey = Image.fromarray(np.uint8([[0, 100, 200], [50, 150, 250]]))
    assert differ(".png", grey, grey.convert("RGB"), 0) is None
    assert differ(".png", grey, grey.convert("RGB").quantize(), 0) is None
    changed = grey.copy()
    changed.putpixel((2, 1), 248)
    assert differ(".pgm", changed, grey, 0.01) is None
    assert "x = 2, y = 1, where the output has 248 and the reference 250" in differ(".pgm", changed, grey)


def test_palettes_and_deep_pixels_count(differ):
    red, blue = (Image.new("RGB", (1, 1), colour).quantize() for colour in ("red", "blue"))
    assert "off by 255" in differ(".png", red, blue)
    assert "off by 100" in differ(".png", *(Image.fromarray(np.uint16([[n]])) for n in (900, 1000)))


def test_a_bad_reference_is_bad_input_and_a_missing_output_a_difference(differ, tmp_path):
    with pytest.raises(InputError, match="Cannot read the reference"):
        differ(".json", "1", "{")
    (tmp_path / "there.txt").write_text("1")
    assert "cannot be read" in compare(tmp_path / "absent.txt", tmp_path / "there.txt", 0)


@given(st.floats(), st.floats(), st.sampled_from([0, 1e-6, 0.5]))
def test_arrays_and_text_agree(differ, a, b, tolerance):
    as_array = differ(".npy", [a], [b], tolerance)
    as_text = differ(".txt", repr(a), repr(b), tolerance)
    assert (as_array is None) == (as_text is None)


CLEAN = 'kernel,ms,ok\n"add, 2d",1.5,true\nsum;max,-2e-05,false\nnote\n'


@pytest.mark.parametrize(
    "saved",
    [
        'kernel;ms;ok\r\nadd, 2d;1,5;TRUE\r\n"sum;max";-2,00E-05;FALSE\r\nnote;;\r\n',
        '\ufeffsep=;\r\nkernel;ms;ok\r\n;;\r\nadd, 2d;1.5;true\r\n"sum;max";-2e-05;false\r\nnote\r\n;;\r\n',
        '"sep=,"\n,,,\nkernel,ms,ok,\n"add, 2d",1.5,true,\n \nsum;max,-2e-05,false,\nnote,,,\n"","",,\n',
        "kernel\tms\tok\radd, 2d\t1,5\ttrue\rsum;max\t-0,00002\tfalse\rnote\t\t\r",
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it_compares_as_a_clean_one(differ, saved):
    assert differ(".csv", CLEAN, saved) is None
    assert "At row 2, column 2" in differ(".csv", CLEAN.replace("1.5", "1.6"), saved)


def test_one_column_with_decimal_commas(differ):
    assert differ(".csv", "ms\n1.5\n2\n", "ms\n1,5\n2\n") is None
    assert differ(".csv", "1.5\n2.5\n", "1,5\n2,5\n")  # with no heading, these are two columns


@pytest.mark.parametrize("formatted", ["1,234.5", "1.234,5", "1\N{NO-BREAK SPACE}234,5", "1234,5"])
def test_a_number_as_a_spreadsheet_formats_it(differ, formatted):
    assert differ(".csv", "n,ms\n1,1234.5\n", f'n,ms\n1,"{formatted}"\n') is None
    assert differ(".csv", "n,ms\n1,1.2345\n", f'n,ms\n1,"{formatted}"\n')


@pytest.mark.parametrize(
    ("saved", "meant", "not_meant"),
    [
        ("n;v\n1.024;1,5", "1024", "1.024"),
        ("n;v\n1,024;1,5", "1.024", "1024"),
        ("n;v\n1,024;1.5", "1024", "1.024"),
        ("n;v\n1.024;1.5", "1.024", "1024"),
        ("n\tv\n1,024\t1.5", "1024", "1.024"),
        ("n\tv\n1,024\t1,5", "1.024", "1024"),
        ('n,v\n"1,024","1,5"', "1.024", "1024"),
        ('n,v\n"1,024",1.5', "1024", "1.024"),
        ('n,v\n1.024,"1,5"', "1024", "1.024"),
        ("n;v\n1.024.000;1,5", "1024000", "1024"),
        ("n;v\n1'024.25;1.5", "1024.25", "1.02425"),
    ],
)
def test_a_files_other_numbers_show_its_decimal_mark(differ, saved, meant, not_meant):
    assert differ(".csv", f"n,v\n{meant},1.5", saved, 0) is None
    assert "off by" in differ(".csv", f"n,v\n{not_meant},1.5", saved, 0)


@pytest.mark.parametrize("saved", ["n\tv\n1,024\t2", 'n,v\n"1,024",2'])
@pytest.mark.parametrize("number", ["1024", "1.024"])
def test_a_number_that_can_be_read_two_ways_is_not_guessed(differ, saved, number):
    clean = f"n,v\n{number},2"
    assert "row 2, column 1 the reference may mean 1.024 or 1024" in differ(".csv", clean, saved)
    assert "the output may mean" in differ(".csv", saved, clean)
    assert differ(".csv", saved, saved) is None


def test_semicolons_imply_decimal_commas(differ):
    assert differ(".csv", "n,v\n1.024,2", "n;v\n1,024;2") is None
    assert differ(".csv", "n;v\n1,0241;2", "n;v\n1,024;2") is None


def test_a_list_in_a_cell_is_no_number(differ):
    assert differ(".csv", 'shape,ms\n"3,4",1.0241', 'shape,ms\n"3,4",1.024') is None
    assert "has 200 where the reference has 250" in differ(".csv", "a\n100 200", "a\n100 250")


def test_two_columns_under_a_title_stay_two(differ):
    assert differ(".csv", "results\n1,5\n2,7", "results;\n1;5\n2;7") is None
    assert "has 5 where the reference has 50" in differ(".csv", "results\n1,5", "results\n1,50")


def test_rows_are_numbered_as_in_each_file(differ):
    saved = "sep=;\na;b\n;\n\n1;2\n3;5"
    assert "At row 4, column 2 (row 6 of the reference)" in differ(".csv", "a,b\n1,2\n\n3,4", saved)
    assert "Row 2 of the output has 1 columns where the reference (row 5" in differ(".csv", "a,b\n1", saved)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_as_the_cause(differ, encoding):
    saved = "µs;€\r\n1\N{NO-BREAK SPACE}024,5;2\r\n".encode(encoding)
    assert differ(".csv", "µs,€\n1024.5,2\n", saved).endswith("is not UTF-8: save it as that.")
