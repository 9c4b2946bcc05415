"""Reading PTX, however it is laid out or damaged."""

import random
import re
from contextlib import suppress

import pytest

from support.generated_ptx import batches, kernel
from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx.parser import parse
from upmass.emulator.ptx.syntax import Label

TEXT = kernel(batches()[-1][-40:-10])


def outline(text):
    """Each instruction with its operands, leaving out the lines."""
    module = parse(text)
    return [repr((each.opcode, each.operands, each.guard)) for each in module.instructions], repr(
        module.variables
    )


@pytest.mark.parametrize("seed", range(5))
def test_spaces_comments_and_line_numbers_change_nothing(seed):
    rng = random.Random(seed)
    gaps = [" ", "\t", "\r\n", " // a; comment {\n", "/* two\nlines; */", "\n.loc 1 7 3\n"]
    assert outline(re.sub(r"[,;{}\[\]]", lambda found: found[0] + rng.choice(gaps), TEXT)) == outline(TEXT)


def test_a_name_in_braces_hides_the_one_outside_and_lines_are_counted():
    text = ".entry k() { .reg .b32 t; /*\n*/ { .reg .b16 t; bra end; not.b16 t,t; end: }\n"
    text += "not.b32 t,t; end: ret; }"
    branch, inner, outer, _ = parse(text).instructions
    assert isinstance(branch.operands[0], Label) and branch.operands[0].position == 2
    assert [(each.writes[0].type, each.line) for each in (inner, outer)] == [("b16", 1), ("b32", 2)]


def test_damaged_text_is_read_or_refused_but_raises_nothing_else():
    rng, text, refused = random.Random(1), TEXT[:1500] + "}", 0
    for _ in range(300):
        at = rng.randrange(len(text))
        refused += 1
        with suppress(UnsupportedFeature):
            parse(
                text[:at]
                + rng.choice(["", *"{}[](),;<>@!-0.", text[:9]])
                + text[at + rng.choice([1, 9, 2000]) :]
            )
            refused -= 1
    assert 100 < refused < 300
