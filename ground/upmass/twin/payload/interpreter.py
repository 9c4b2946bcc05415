"""Finds the Python that a window gets as /usr/bin/python3."""

import functools
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.errors import InputError

DESCRIBE = "import json, sys; print(json.dumps([sys.executable, sys.base_prefix, sys.version_info[:3]]))"
HOW_TO_GET_IT = (
    "`upmass install-python36` gets one, which is used unless --python36 or UPMASS_PYTHON36 is set."
)


@dataclass(frozen=True)
class PythonInstallation:
    """An installation of Python, never a virtual environment. Its paths contain no symbolic links."""

    executable: Path
    prefix: Path
    version: tuple[int, ...]

    @property
    def is_boards_version(self) -> bool:
        return self.version[:2] == BOARD.python

    def commands(self) -> dict[str, Path]:
        """Return the board's commands that this installation provides, by name."""
        found = dict.fromkeys(
            ("python3", "python3m", f"python{BOARD.python}", f"python{BOARD.python}m"), self.executable
        )
        bash = self.executable.with_name("bash")
        if self.is_boards_version and bash.is_file():
            found["bash"] = bash.resolve()
        return found


def _installation(executable: str, base_prefix: str, version: list[int]) -> PythonInstallation:
    prefix = Path(base_prefix).resolve()
    # A virtual environment may hold a copy of the program instead of a link to it.
    original = prefix / "bin" / f"python{version[0]}.{version[1]}"
    return PythonInstallation(
        (original if original.exists() else Path(executable)).resolve(), prefix, (*version,)
    )


def ground_python() -> PythonInstallation:
    return _installation(sys.executable, sys.base_prefix, [*sys.version_info[:3]])


@functools.cache
def python36(path: Path) -> PythonInstallation:
    """Check that `path`, an absolute path of a program or of its installation, is the board's Python."""
    program = path / "bin" / "python3" if path.is_dir() else path
    try:
        answer = subprocess.run(
            [program, "-I", "-S", "-c", DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        found = _installation(*json.loads(answer.stdout))
    except OSError as error:
        raise InputError(
            f"Cannot run {program} as Python {BOARD.python}: {error.strerror}.", HOW_TO_GET_IT
        ) from None
    except (ValueError, subprocess.TimeoutExpired):
        raise InputError(
            f"{program} does not answer as Python {BOARD.python} would.", HOW_TO_GET_IT
        ) from None
    if not found.is_boards_version:
        major, minor, _ = found.version
        raise InputError(f"{program} is Python {major}.{minor}, not {BOARD.python}.", HOW_TO_GET_IT)
    return found
