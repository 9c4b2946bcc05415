"""Whether bubblewrap can confine a program on this machine, and the options that do it."""

import functools
import subprocess
import sys
from pathlib import Path

ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session"),
    # Without this, root could make the read-only folders writable.
    *("--cap-drop", "ALL"),
)


def sandbox_problem(bubblewrap: Path | None) -> str | None:
    """Say why the sandbox cannot work here and how to fix that, or return None if it can."""
    if sys.platform != "linux":
        return "The sandbox needs Linux. Use a Linux machine, a virtual one or WSL 2."
    if not bubblewrap:
        return "bubblewrap is not installed. `upmass install-python36` gets it."
    error_text = trial_error(
        (str(bubblewrap), *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
    )
    return error_text and (
        f"bubblewrap cannot make a sandbox here ({error_text}). Allow it unprivileged user namespaces: "
        "on Ubuntu 24.04 AppArmor withholds them, and in a container its security options do."
    )


def is_new_enough(bubblewrap: Path) -> bool:
    """Whether bubblewrap can limit a folder's size, which version 0.7 introduced."""
    return not trial_error((str(bubblewrap), "--size", "4096", "--version"))


@functools.cache
def trial_error(arguments: tuple[str, ...]) -> str | None:
    """Run a command once, and return its error output if it fails."""
    try:
        trial = subprocess.run(arguments, env={}, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return str(error)
    return (trial.stderr.strip() or f"exit status {trial.returncode}") if trial.returncode else None
