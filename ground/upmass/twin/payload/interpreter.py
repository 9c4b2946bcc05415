"""Finds the Python that a window gets as /usr/bin/python3."""

import functools
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from upmass.core.errors import InputError

DESCRIBE = "import json, sys; print(json.dumps([sys.executable, sys.base_prefix, sys.version_info[:3]]))"
HOW_TO_GET_3_6 = (
    "`upmass install-python36` gets one, which is used unless --python36 or UPMASS_PYTHON36 is set."
)


@dataclass(frozen=True)
class Interpreter:
    """An installation of Python, never a virtual environment. Its paths hold no links."""

    executable: Path
    prefix: Path
    version: tuple[int, ...]

    @property
    def is_3_6(self) -> bool:
        return self.version[:2] == (3, 6)

    def commands(self) -> dict[str, Path]:
        """Return the board's commands that this installation provides, by name."""
        found = dict.fromkeys(("python3", "python3m", "python3.6", "python3.6m"), self.executable)
        bash = self.executable.with_name("bash")
        if self.is_3_6 and bash.is_file():
            found["bash"] = bash.resolve()
        return found


def _installation(executable: str, base_prefix: str, version: list[int]) -> Interpreter:
    prefix = Path(base_prefix).resolve()
    # A virtual environment may hold a copy of the program instead of a link to it.
    original = prefix / "bin" / f"python{version[0]}.{version[1]}"
    return Interpreter((original if original.exists() else Path(executable)).resolve(), prefix, (*version,))


def ground_python() -> Interpreter:
    return _installation(sys.executable, sys.base_prefix, [*sys.version_info[:3]])


@functools.cache
def python36(path: Path) -> Interpreter:
    """Check that `path`, an absolute path of a program or of its installation, is Python 3.6."""
    program = path / "bin" / "python3" if path.is_dir() else path
    try:
        answer = subprocess.run(
            [program, "-I", "-S", "-c", DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        found = _installation(*json.loads(answer.stdout))
    except OSError as error:
        raise InputError(f"Cannot run {program} as Python 3.6: {error.strerror}.", HOW_TO_GET_3_6) from None
    except (ValueError, subprocess.TimeoutExpired):
        raise InputError(f"{program} does not answer as Python 3.6 would.", HOW_TO_GET_3_6) from None
    if not found.is_3_6:
        major, minor, _ = found.version
        raise InputError(f"{program} is Python {major}.{minor}, not 3.6.", HOW_TO_GET_3_6)
    return found
