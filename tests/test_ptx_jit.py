"""NVIDIA's 10.1 JIT, the nearest to the board's that can be had, accepts all PTX in the repository."""

from pathlib import Path

import pytest

from support.ptx_jit import jit_accepts

ROOT = Path(__file__).parents[1]
PTX_FILES = sorted(
    path for folder in ("ground", "payload", "examples", "tests") for path in (ROOT / folder).rglob("*.ptx")
)
SCALE = ROOT / "payload/starter/compiled/scale.ptx"


@pytest.mark.parametrize("path", PTX_FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_jit_accepts(path):
    assert jit_accepts(path.read_bytes())


@pytest.mark.parametrize(
    ("good", "bad"),
    [(b".version 6.3", b".version 7.0"), (b"sm_53", b"sm_70"), (b"ret;", b"nanosleep.u32 1;ret;")],
    ids=["a newer PTX", "a newer GPU", "a newer GPU's instruction"],
)
def test_the_jit_refuses_what_the_board_cannot_run(good, bad):
    assert SCALE in PTX_FILES and good in SCALE.read_bytes()
    assert not jit_accepts(SCALE.read_bytes().replace(good, bad))
