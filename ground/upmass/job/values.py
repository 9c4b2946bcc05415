"""The kinds of value in `upmass.toml`, each with its rule and the fix for breaking it."""

import re
from pathlib import PureWindowsPath
from posixpath import normpath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, TypeAdapter, WithJsonSchema

from upmass.core.times import to_seconds

MINIMUM_WINDOW_SECONDS = 30


class Invalid(ValueError):
    """Raised by a validator. `message` follows the key's name."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}. {fix}")
        self.message = message
        self.fix = fix


def _seconds(value: object) -> int:
    seconds = to_seconds(value)
    if seconds is None:
        raise Invalid(f"is {value!r}, not a whole number of seconds from 1 up", 'Write it as 180 or "3m".')
    return seconds


def _window(seconds: int) -> int:
    if seconds < MINIMUM_WINDOW_SECONDS:
        raise Invalid(
            f"is {seconds} s, and the shortest window is {MINIMUM_WINDOW_SECONDS} s",
            f"Write {MINIMUM_WINDOW_SECONDS} or more.",
        )
    return seconds


def _bytes(value: object) -> int:
    if re.fullmatch(r"(?i)\d+(\.\d+)? ?([kmg]i?b?|b)?", text := str(value).strip()):
        try:
            return int(TypeAdapter(ByteSize).validate_python(text))
        except ValueError:
            pass
    raise Invalid(f"is {value!r}, not a size", 'Write it in bytes, as 5000000, or as "5 MB".')


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise Invalid("holds a NUL character, which no program can be given", "Remove it.")
    return text


def _name(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise Invalid("is blank or holds a control character", "Write one line of text.")
    return text.strip()


def _identifier(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise Invalid(
            "cannot name an environment variable", "Use letters, digits and underscores, and no digit first."
        )
    return text


def _inside_job(text: str) -> str:
    path = normpath(_name(text).replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.split("/")[0] in ("..", "~"):
        raise Invalid(
            f"has {text!r}, which is outside the job",
            "Keep the file in the job's folder, and give its path from there.",
        )
    return path


def _output(text: str) -> str:
    if text.startswith(("/outbox", "$OUTBOX")):
        raise Invalid(
            f"has {text!r}, but outputs are paths in the job's folder",
            "Remove it: whatever a step puts in $OUTBOX comes down by itself.",
        )
    return _inside_job(text)


def _on_board(text: str) -> str:
    if not _name(text).startswith("/"):
        raise Invalid(
            f"has {text!r}, not an absolute path on board", 'Write it from the root, as "/persist/a.bin".'
        )
    return text


def _need(text: str) -> str:
    if text != "gpu" and not _name(text).startswith("/"):
        raise Invalid(f"has {text!r}", 'Write an absolute path on board, or the word "gpu".')
    return text


def _command(words: list[str]) -> list[str]:
    if not words or not words[0].strip():
        raise Invalid("names no program", 'Write the program, then its arguments: ["python3", "main.py"].')
    return words


def _number_or_text(minimum: int) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "integer", "minimum": minimum}, {"type": "string"}]})


Seconds = Annotated[int, BeforeValidator(_seconds), _number_or_text(1)]
WindowSeconds = Annotated[Seconds, AfterValidator(_window), _number_or_text(MINIMUM_WINDOW_SECONDS)]
Bytes = Annotated[int, Field(gt=0), BeforeValidator(_bytes), _number_or_text(1)]
Text = Annotated[
    str,
    BeforeValidator(_as_text),
    AfterValidator(_no_nul),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Name = Annotated[str, AfterValidator(_name)]
Identifier = Annotated[str, AfterValidator(_identifier)]
JobPath = Annotated[str, AfterValidator(_inside_job)]
OutputPath = Annotated[str, AfterValidator(_output)]
BoardPath = Annotated[str, AfterValidator(_on_board)]
Need = Annotated[str, AfterValidator(_need)]
Command = Annotated[list[Text], AfterValidator(_command)]
