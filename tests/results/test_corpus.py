"""Real logs, which are not in the repository: UPMASS_LOG_CORPUS names their folder."""

import json
import os
from pathlib import Path

import pytest

from upmass.results import review_path

CORPUS = os.environ.get("UPMASS_LOG_CORPUS")
EXPECTED = json.loads(Path(CORPUS, "expected.json").read_text()) if CORPUS else {}
# Words of each described cause, and the kind that must come first.
KINDS = {
    "driver": "driver",
    "no CUDA-capable": "no_device",
    "unknown error": "no_cuda",
    "permission": "permissions",
    "CUDNN": "cuda_library",
    "compile error": "compile",
    "architecture": "architecture",
    "nvcc": "nvcc_missing",
    "read-only": "read_only",
    "out of memory": "memory",
    "timed out": "watchdog",
    "PTX": "ptx",
}
SAVED_AS = {
    "posted": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "coloured": lambda text: "".join(f"\x1b[1;31m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "stray bytes": lambda text: b"\xff\x00" + text.encode().replace(b"\n", b"\xfe\x00\n"),
}


@pytest.mark.skipif(not CORPUS, reason="needs UPMASS_LOG_CORPUS")
@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", EXPECTED)
def test_real_log(name, saved_as, tmp_path):
    (tmp_path / name).write_bytes(SAVED_AS[saved_as](Path(CORPUS, name).read_text(encoding="utf-8")))
    report = review_path(tmp_path / name).model_dump(mode="json")
    expected = {"devices": [], "nvcc_release": None, "bandwidth_gb_s": None} | EXPECTED[name]
    for key in ("verdict", "samples", "devices", "nvcc_release", "bandwidth_gb_s"):
        assert report[key] == expected[key], key
    if "cause" in expected:
        assert report["causes"][0]["kind"] == next(
            KINDS[words] for words in KINDS if words in expected["cause"]
        )
