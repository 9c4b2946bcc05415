"""A report replaces an earlier report, and nothing that is the user's."""

import os
import re

import pytest

import upmass
from support.downlinked import RUN, write_run

WRITERS = {"html": upmass.write_html, "csv": upmass.write_csv, "junit": upmass.write_junit}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("run") for _ in range(2)]
    for number, folder in enumerate(folders):
        write_run(folder, figures=[{"name": "ships", "value": 4200 + number, "unit": "", "step": "main"}])
    return [upmass.review(folder) for folder in folders]


def texts(folder):
    return {file.name: file.read_text() for file in folder.glob("[!.]*") if file.is_file()}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    "text",
    [
        "print(1)\n",
        "name,value\nships,12\n",
        "<!doctype html>\n<header>",
        '<?xml version="1.0"?><testsuites>',
    ],
)
def test_a_file_that_is_no_report_is_refused(reports, tmp_path, kind, text):
    (tmp_path / "mine").write_text(text)
    (tmp_path / "link").symlink_to("mine")
    for name in ("mine", "link"):
        with pytest.raises(upmass.InputError, match="left as it is"):
            WRITERS[kind](reports[0], tmp_path / name)
    assert texts(tmp_path) == {"mine": text, "link": text}


@pytest.mark.parametrize("kind", WRITERS)
def test_an_earlier_report_is_replaced_unless_it_was_edited(reports, tmp_path, kind):
    file, write = tmp_path / "report", WRITERS[kind]
    file.touch(0o600)
    write(reports[0], file), write(reports[1], file)
    assert list(texts(tmp_path)) == ["report"] and re.search("4,?201", file.read_text())
    assert file.stat().st_mode & 0o777 == 0o600
    edited = file.read_bytes().replace(b"ships", b"boats")
    file.write_bytes(edited)
    heard = upmass.Progress()
    heard.note = (notes := []).append
    write(reports[0], file, progress=heard)
    assert (tmp_path / "report.upmass-aside").read_bytes() == edited and re.search("4,?200", file.read_text())
    assert "report.upmass-aside" in notes[0]


@pytest.mark.parametrize("kind", WRITERS)
def test_another_machine_can_write_the_report_again(reports, tmp_path, kind):
    WRITERS[kind](reports[0], tmp_path / "here/report")
    there = (tmp_path / "here").rename(tmp_path / "there")
    WRITERS[kind](reports[1], there / "report")
    assert list(texts(there)) == ["report"] and re.search("4,?201", (there / "report").read_text())


def test_a_link_stays_a_link_and_a_pipe_a_pipe(reports, tmp_path):
    (tmp_path / "link").symlink_to("real")
    upmass.write_csv(reports[0], tmp_path / "link")
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        upmass.write_csv(reports[0], f"/dev/fd/{writer}")
        os.close(writer)
        assert (tmp_path / "link").is_symlink() and pipe.read() == (tmp_path / "real").read_bytes()


def test_a_history_is_written_whole_or_not_at_all(reports, tmp_path):
    file, runs = tmp_path / "week.html", tmp_path / "week-runs"
    upmass.write_html(upmass.History(runs=[]), file)
    before = file.read_text()
    history = upmass.History(runs=[], reports={"job-00000000": reports[0], RUN: reports[1]})
    runs.mkdir()
    (runs / f"{RUN}.html").write_text("my notes")
    with pytest.raises(upmass.InputError, match=RUN):
        upmass.write_html(history, file)
    assert texts(runs) == {f"{RUN}.html": "my notes"}
    (runs / f"{RUN}.html").unlink()
    history.reports[RUN] = None  # an error that comes after the first page has been made
    with pytest.raises(AttributeError):
        upmass.write_html(history, file)
    assert texts(tmp_path) == {"week.html": before} and not texts(runs)
