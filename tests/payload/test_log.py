"""What the log keeps of a step that prints too much, and how the ground then judges that step."""

import base64
import random
import string

import pytest

from support.downlinked import step, write_run
from upmass.results import review_path
from upmass_onboard import log as onboard

KEPT = 10_000
IGNORED = (
    "Exception ignored in: <function {name}>\n"
    'Traceback (most recent call last):\n  File "a.py", line {count}, in __del__\nAttributeError: {name}\n'
)
FLOODS = [
    "{count}\n",
    "{name}: CUDA error: no error\n",
    "tile {name}: max error {share}, 0 failed\n",
    "test {name}: result {share}, failed: 0\n",
    "WARNING: {name}: CUDA error: out of memory\n",
    "{name}: cudaMemcpy error: 0\n",
    "\r{count}% done, CUDA error: no error",
]
FAILURES = [
    "tile: CUDA error: out of memory",
    "a: cudaMemcpy error: 77",
    "Test failed!",
    "Result = FAIL",
    'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1',
]


@pytest.fixture
def review(tmp_path, monkeypatch):
    monkeypatch.setattr(onboard, "KEPT_BYTES", KEPT)

    def review(*parts):
        log = onboard.Log(str(tmp_path / "raw.log"))
        for part in parts:
            log.write(part.encode())
            log.sync()
        log.file.close()
        kept = (tmp_path / "raw.log").read_bytes().decode()
        assert 2 * KEPT < len(kept) < 2 * KEPT + onboard.EXCERPT_BYTES + 10_000
        assert kept.startswith(parts[0][:100]) and kept.endswith(parts[-1][-100:])
        return review_path(write_run(tmp_path / "run", step("main", kept, check_log=True)))

    return review


def flood(template, seed, size=4 * KEPT):
    chance, text = random.Random(seed), ""
    while len(text) < size:
        name = "".join(chance.choices(string.ascii_lowercase, k=8))
        text += template.format(name=name, count=chance.randrange(10**6), share=chance.random())
    return text


@pytest.mark.parametrize("template", FLOODS)
def test_a_flood_of_harmless_lines_hides_no_failure(review, template):
    for seed, failure in enumerate(FAILURES):
        report = review(flood(template, seed), f"\n{failure}\n", flood(template, -1))
        assert report.verdict == "fail", failure
        assert report.causes[0].lines[-1].text == failure.split("\n")[-1]


@pytest.mark.parametrize("template", FLOODS)
def test_no_cut_makes_a_failure_of_a_harmless_line(review, template):
    for shift in range(0, 30, 10):
        assert review("x" * shift + "\n" + flood(template, shift), "\ndone\n").verdict == "pass"


def test_random_text_hides_no_failure(review):
    noise = base64.encodebytes(random.Random(0).randbytes(3_000_000)).decode()
    assert review(noise, "Result = FAIL\n", noise[: 2 * KEPT]).verdict == "fail"


def test_an_excerpt_keeps_the_lines_that_excuse_it(review):
    plain = flood("{count}\n", 0)
    assert review(plain + flood(IGNORED, 0, 500) + plain).verdict == "pass"


def test_the_excerpts_are_bounded_however_many_wordings_there_are(review):
    chance = random.Random(0)
    words = [word.decode() for word in onboard.WORDS]
    report = review("".join("_".join(chance.sample(words, 4)) + "\n" for _ in range(20_000)))
    assert report.log.stat().st_size > onboard.EXCERPT_BYTES
