"""Turns each error into a message and an exit status. No error exits with 1, which means a failed run."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer

import upmass
from upmass.cli.output import TERMINAL, note, print_json
from upmass.core.ids import RUN_ID

if TYPE_CHECKING:
    from upmass import UpmassError

UNEXPECTED = 5
# These are what a shell reports for a program that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def guarded(app: typer.Typer) -> int:
    """Run a program, and return its exit status unless it exits by itself."""
    with (
        contextlib.redirect_stdout(_CheckedStream(sys.stdout, "standard output")),
        contextlib.redirect_stderr(_CheckedStream(sys.stderr, "standard error")),
    ):
        try:
            try:
                app()
            finally:
                TERMINAL.stop()
                sys.stdout.flush()
        except upmass.UpmassError as error:
            _explain(error)
            return error.exit_status
        except Exception as error:
            _explain(unexpected(error))
            return UNEXPECTED
    return 0


def unexpected(error: Exception) -> "UpmassError":
    """Describe an exception that is none of upmass's errors."""
    import traceback

    trace = "".join(traceback.format_exception(error))
    return upmass.UpmassError(
        f"upmass stopped on an unexpected {type(error).__name__}: {error}",
        f"This is a fault in upmass. Please report it, with this:\n{trace}",
    )


def _explain(error: "UpmassError") -> None:
    message, hint = redacted(error.message), redacted(error.hint)
    # The exit status must come through even if a stream is full.
    with contextlib.suppress(upmass.UpmassError):
        note(message, "red")
        if hint:
            note(hint, "")
    # A deploy that partly failed has printed its own document.
    if "--json" in sys.argv and not hasattr(error, "deployment"):
        problems = error.problems if isinstance(error, upmass.JobError) and message == error.message else []
        with contextlib.suppress(upmass.UpmassError):
            print_json({"error": {"message": message, "hint": hint}, "problems": problems})


def redacted(text: str) -> str:
    """Hide whatever may be the token. Errors quote arguments, and it may be in the wrong place."""
    typed = [word.removeprefix("--").strip() for word in sys.argv[1:]]
    # A token is long and mixes letters with digits. Paths and run ids can too, so they are ruled out.
    likely = [
        word
        for word in typed
        if re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])(\w[\w/+=-]{19,}|\w\S{99,})", word)
        and not RUN_ID.fullmatch(word)
        and not os.path.exists(word.partition("/")[0])
    ]
    for secret in [os.environ.get("UPMASS_TOKEN", "").strip(), *likely]:
        text = text.replace(secret, "...") if len(secret) > 7 else text
    return text


class _CheckedStream:
    """A standard stream whose failed writes end the command with a status of their own."""

    def __init__(self, stream: Any, name: str) -> None:
        # Python has None for a stream that was closed when it started.
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115
        self._name = name
        # Users' text must not end a command in a terminal that cannot show it.
        self._stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._checked():
            return int(self._stream.write(text))

    def flush(self) -> None:
        with self._checked():
            self._stream.flush()

    @contextlib.contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            from upmass.core.errors import DiskError

            # What is still buffered would fail again as Python exits, and change the exit status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if isinstance(error, BrokenPipeError):
                raise SystemExit(PIPE_CLOSED) from None
            raise DiskError(
                f"Cannot write to {self._name}: {error.strerror}.", "Send it to a file on a disk with room."
            ) from error
