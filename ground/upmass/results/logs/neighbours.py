"""Uses the lines around a suspicious one to dismiss it: quoted source code, or an expected failure."""

import re

# A compiler underlines the source that it quotes. Python puts it below the file and the line.
_UNDERLINE = re.compile(rb"[ \t|]*[~^][ ~^]*$")
_PYTHON_PLACE = re.compile(rb'\s*File "[^"]*", line \d|\S+:\d+: \w+Warning: ')
# A kernel's assertion, in a GPU's words or the emulator's. Each thread that fails it may print a line.
_KERNEL_ASSERTION = re.compile(rb"\] Assertion |\): the assertion ")
_ASSERTION_LINES = 40


def is_excused(lines: list[bytes], index: int) -> bool:
    return any(
        excuse(lines, index) for excuse in (_is_quoted_source, _is_ignored_by_make, _is_expected_assertion)
    )


def _is_expected_assertion(lines: list[bytes], index: int) -> bool:
    """Whether the program goes on to say that it meant its kernel's assertion to fail."""
    following = lines[index + 1 : index + _ASSERTION_LINES]
    return bool(_KERNEL_ASSERTION.search(lines[index])) and any(
        b"assert" in line.lower() and b"failed as expected" in line for line in following
    )


def _is_quoted_source(lines: list[bytes], index: int) -> bool:
    underlined = index + 1 < len(lines) and _UNDERLINE.match(lines[index + 1])
    placed = index > 0 and _PYTHON_PLACE.match(lines[index - 1])
    return lines[index].startswith((b" ", b"\t")) and bool(underlined or placed)


def _is_ignored_by_make(lines: list[bytes], index: int) -> bool:
    """Whether make says next that it ignores the command that printed this line."""
    following = [line for line in lines[index + 1 : index + 3] if b": recipe for target " not in line]
    return bool(following) and following[0].rstrip().endswith(b"(ignored)")
