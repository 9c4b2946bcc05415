import csv
import io
import os
import re
import shutil

import pytest
from PIL import Image
from rich.console import Console

from support.downlinked import DEVICE_QUERY, RUN, step, write_run
from upmass.cli.report import show_report
from upmass.core.errors import InputError
from upmass.core.text import printable
from upmass.results import Event, review_path, write_csv, write_html

COLUMNS = ["kernel", "elements", "block", "ms", "gb_s"]
MARKUP = (
    "<img src=x onerror=\"document.title='ran'\"></div>[/bold][red]$\\oops{$\x1b[2J\x1b]0;title\x07\x9b\u202e"
)
SHOWN = "<img src=x onerror=\"document.title='ran'\"></div>[/bold][red]$\\oops{$"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def image(mode, kind):
    data = io.BytesIO()
    Image.linear_gradient("L").resize((64, 32)).convert(mode).save(data, kind)
    return data.getvalue()


@pytest.fixture
def report(tmp_path):
    """A failed run with markup wherever a job can put text."""
    rows = [[MARKUP, size, block, size / block, block / 10] for size in (128, 4096) for block in (64, 256)]
    write_run(
        tmp_path,
        step("query", DEVICE_QUERY.replace("Test Board", "<b>Board[/]")),
        step(MARKUP, "", "skipped", None, reason=MARKUP),
        step("work", f"fine\n{MARKUP}: No space left on device\n", "fail", 1),
        verdict="fail",
        figures=[{"name": MARKUP, "value": MARKUP, "unit": MARKUP}, {"name": "clouds", "value": 0.25}],
        tables=[{"name": MARKUP, "columns": [*COLUMNS, MARKUP], "rows": [*rows, ["short"], [0] * 8]}],
        outputs={"a.png": image("RGB", "png"), "b.pgm": image("I", "ppm"), "c.png": b"<svg onload=x>"},
        parameters={MARKUP: MARKUP},
        notes=[MARKUP],
    )
    reviewed = review_path(tmp_path)
    reviewed.timeline += [Event(time=1899900000, label="Uploaded")]
    return reviewed


def printed(report, verbose=False, **options):
    console = Console(file=io.StringIO(), width=400, **options)
    show_report(report, console, verbose)
    return console.file.getvalue()


def test_the_terminal_has_the_verdict_first_and_text_as_text(report):
    text = printed(report)
    assert text.startswith(f"FAIL  {RUN}\n")
    order = [text.index(words) for words in ("The disk is full", "clouds", "_a.png", "2.00 s", "<b>Board[/]")]
    assert order == sorted(order)
    assert f"{SHOWN}: No space left on device" in text
    assert printable(text) == text
    assert "\x1b[2J" not in printed(report, force_terminal=True)


def test_a_rehearsal_says_so(tmp_path):
    skipped = step("samples", "", "skipped", None, reason="needs a real GPU")
    timings = {"name": "times", "columns": COLUMNS, "rows": [["add", n, 64, None, None] for n in (1, 2)]}
    write_run(tmp_path, step("a"), skipped, rehearsal=True, engine="cpu", tables=[timings])
    report = review_path(tmp_path)
    report.conditions = [{"name": "no network", "held": False, "detail": "no sandbox"}]
    write_html(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in ("rehearsal", "needs a real GPU", "on the emulator", "no network", "no sandbox"):
        assert words in printed(report)
        assert words in page
    assert "<img" not in page  # no times, so no plot


def test_a_partly_checked_kernel_needs_attention(tmp_path):
    write_run(tmp_path, partly_checked=["blur"], engine="cpu", rehearsal=True)
    text = printed(review_path(tmp_path))
    assert (
        text.startswith("PASS with gaps: 1 kernel") and "Needs attention\n  - A launch of kernel blur" in text
    )


def test_csv_has_numbers_and_no_formulas(tmp_path):
    texts = ["=1+1", "+1", "-1+1", "@SUM(A1)", " \t=1", "\x1b[0m=1", "\r=1"]
    figures = [{"name": text, "value": text, "unit": text} for text in texts] + [
        {"name": "é,", "value": -2.5}
    ]
    write_run(tmp_path, figures=figures, tables=[{"name": "t", "columns": ["=n", "step"], "rows": [[-1, 2]]}])
    write_csv(review_path(tmp_path), tmp_path / "figures.csv")
    with (tmp_path / "figures.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["table", "step", "name", "value", "unit", "'=n", "step (2)"]
    assert all(cell.startswith("'") for row in rows[1:-2] for cell in row[2:5])
    assert rows[-2:] == [["figures", "", "é,", "-2.5", "", "", ""], ["t", "", "", "", "", "-1", "2"]]
    with pytest.raises(InputError, match="Cannot write"):
        write_csv(review_path(tmp_path), tmp_path)


def test_the_page_and_the_terminal_stay_small(tmp_path):
    noise = "".join(f"frame {n} {'x' * 100}\n" for n in range(10_000))
    table = {"name": "big", "columns": ["n"], "rows": [[n] for n in range(20_000)]}
    write_run(tmp_path, step("a", noise + "Killed\n" + noise, "fail", 1), verdict="fail", tables=[table])
    report = review_path(tmp_path)
    write_html(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(page) < 200_000
    assert 'data-line="10003" class="marked">Killed<' in page
    assert "lines left out" in page
    assert "19,988 more rows" in printed(report)


def test_the_page_in_a_browser(report, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    file = tmp_path / "elsewhere" / "page.html"
    write_html(report, file)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(file.as_uri())

        assert (page.title(), page.inner_text("#verdict")) == (f"fail: {RUN}", "FAIL")
        assert page.locator("#timeline b").all_inner_texts() == ["Uploaded", "Run began"]
        assert page.locator("#steps .state").all_inner_texts() == ["pass", "skipped", "fail"]
        assert page.locator("#log .marked").all_inner_texts() == [f"{SHOWN}: No space left on device"]
        assert (page.locator("#plots img").count(), page.locator("#pictures img").count()) == (4, 2)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert f"{RUN}_c.png" in page.inner_text("#pictures")
        page.click("#causes a")
        assert "No space left" in page.inner_text(":target")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert complaints == []


def test_the_answer_comes_before_what_needs_attention(tmp_path):
    note = "No file matches the output *.png."
    write_run(tmp_path, losses=[{"name": "*.png", "why": "missing"}], figures=[{"name": "ships", "value": 3}])
    report = review_path(tmp_path)
    report.notes.append("An aside.")
    text = printed(report)
    assert text.startswith(
        f"PASS with gaps: 1 output missing ({RUN})\n\nFigures\n  ships  3\n\nNeeds attention"
    )
    assert text.count(note) == 1 and text.index(note) < text.index("An aside.") < text.index("Steps")
    assert report.model_dump()["notes"] == [note, "An aside."]


@pytest.mark.parametrize("output", ["", "Traceback (most recent call last):\nKeyError: 1\n"])
def test_a_rehearsal_is_recommended_to_check_the_fix(tmp_path, output):
    write_run(tmp_path, step("a", output, "fail", 1), verdict="fail", rehearsal=True)
    assert review_path(tmp_path).causes[0].hint.endswith("Then check the fix with `upmass rehearse`.")


def test_a_folder_of_several_runs_points_to_the_flag(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, run_id="other-0123abcd")
    with pytest.raises(InputError) as raised:
        review_path(tmp_path)
    assert "--run" in raised.value.hint


def test_what_is_empty_or_held_is_left_out_and_the_estimate_is_labelled(tmp_path):
    table = {"name": "t", "columns": ["kept", "hollow", "late"], "rows": [[1, None]] * 400 + [[1, "", 2]]}
    estimates = [{"step": "main", "name": "blur", "launches": 3, "seconds": 0.012}, {"name": 5}]
    notes = ["No line map."] * 2
    write_run(tmp_path, tables=[table], estimates=estimates, emulator_notes=notes, engine="cpu", seconds=0.55)
    report = review_path(tmp_path)
    report.conditions = [{"name": "a held one", "held": True}]
    write_html(report, tmp_path / "page.html")
    assert not re.search("No line map|blur|no GPU times", printed(report)) and "1 note" in printed(report)
    for text in (printed(report, verbose=True), (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "late" in text and "hollow" not in text and "a held one" not in text
        assert "at least 12 ms on the board (an estimate" in text and "blur 12 ms (3 times)" in text
        assert text.count("No line map.") == 1
    assert report.passed(strict=True)


def test_the_page_puts_the_answer_first_and_links_the_files(tmp_path):
    outputs = {"a#b.png": image("L", "PNG")}
    write_run(tmp_path / "my files", outputs=outputs, figures=[{"name": "n"}], target=["51.5", "-0.1"])
    report = review_path(tmp_path)
    report.satellite_id = "FM7"
    write_html(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', page)[:3] == ["figures", "pictures", "files"]
    assert f"<h1>{RUN} on FM7, over 51.5,-0.1</h1>" in page and f'href="my%20files/{RUN}_a%23b.png"' in page


def shown(report):
    console = Console(file=io.StringIO(), width=200)
    show_report(report, console)
    return console.file.getvalue()


def test_the_emulators_finding_stands_alone_without_the_cuda_error_that_carried_it(tmp_path):
    finding = "kernel count at kernels.py:8, thread (1, 0, 0) of block (0, 0, 0): a race in global memory"
    log = f"CudaError: count[1, 2]: CUDA_ERROR_ILLEGAL_ADDRESS: {finding} (700)\n"
    report = review_path(
        write_run(tmp_path, step("count", log, status="fail", reason=finding), verdict="fail")
    )
    (cause,) = report.causes
    assert cause.message == f"Two threads of a kernel race for the same memory: {finding}"
    assert 'add count = ["race"]' in cause.hint
    assert f"\n  K{finding[1:]}.\n" in shown(report) and "CUDA_ERROR" not in shown(report)
    write_html(report, tmp_path / "page.html")
    assert f"<p>K{finding[1:]}.</p>" in (tmp_path / "page.html").read_text("utf-8")


def test_a_command_that_only_the_rehearsal_lacks_is_shown_as_one_cause(tmp_path):
    build = step("build", status="fail", exit_code=127, lacking=["nvcc"])
    text = shown(review_path(write_run(tmp_path, build, verdict="fail", rehearsal=True)))
    assert text.count("Cause") == 1 and "upmass install-cuda" in text
