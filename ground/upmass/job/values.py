"""The types of the values in `upmass.toml`, each with its validator and its error message."""

import math
import re
from pathlib import PureWindowsPath
from posixpath import normpath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, TypeAdapter, WithJsonSchema

from upmass.core.findings import FINDING_KINDS, FindingKind
from upmass.core.spelling import did_you_mean
from upmass.core.times import to_seconds
from upmass.core.window_parameters import AdcsConfig, InvalidValue, one_line

MINIMUM_WINDOW_SECONDS = 30


def _seconds(value: object) -> int:
    seconds = to_seconds(value)
    if seconds is None:
        raise InvalidValue(
            f"is {value!r}, not a whole number of seconds from 1 up", 'Write it as 180 or "3m".'
        )
    return seconds


def _window(seconds: int) -> int:
    if seconds < MINIMUM_WINDOW_SECONDS:
        raise InvalidValue(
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
    raise InvalidValue(f"is {value!r}, not a size", 'Write it in bytes, as 5000000, or as "5 MB".')


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise InvalidValue("holds a NUL character, which no program can be given", "Remove it.")
    return text


def _identifier(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise InvalidValue(
            "cannot name an environment variable", "Use letters, digits and underscores, and no digit first."
        )
    return text


def _inside_job(text: str) -> str:
    path = normpath(one_line(text).replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.split("/")[0] in ("..", "~"):
        raise InvalidValue(
            f"has {text!r}, which is outside the job",
            "Keep the file in the job's folder, and give its path from there.",
        )
    return path


def _one_path_or_several(value: object) -> object:
    """Validate the value here, because pydantic would report a wrong one once for each type in the union."""
    if isinstance(value, str):
        return _inside_job(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return [_inside_job(each) for each in value]
    raise InvalidValue(
        "is not a file's name in quotes", 'Write "kernels.py", or ["kernels.py", "filter.cu"].'
    )


def _ground_path(text: str) -> str:
    return normpath(one_line(text).replace("\\", "/"))


def _model_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][\w.-]{0,63}", text, re.ASCII):
        raise InvalidValue(
            "cannot name a model's folder", "Use up to 64 letters, digits, hyphens and underscores."
        )
    return text


def _per_channel(value: object) -> object:
    """Validate the value here, because pydantic would report a wrong one once for each type in the union."""
    numbers: list[Any] = value if isinstance(value, list) else [value]
    if not numbers or not all(type(each) in (int, float) and math.isfinite(each) for each in numbers):
        raise InvalidValue(
            f"is {value!r}, not a number or a list of numbers",
            "Write one number, as 0.5, or one for each channel, as [0.485, 0.456, 0.406].",
        )
    return [float(each) for each in numbers] if numbers[1:] else float(numbers[0])


def _above_zero(value: float | list[float]) -> float | list[float]:
    if min(value if isinstance(value, list) else [value]) <= 0:
        raise InvalidValue(f"is {value!r}, and pixels are divided by it", "Give numbers above 0.")
    return value


def _output(text: str) -> str:
    if text.startswith(("/outbox", "$OUTBOX")):
        raise InvalidValue(
            f"has {text!r}, but outputs are paths in the job's folder",
            "Remove it: whatever a step puts in $OUTBOX is downlinked anyway.",
        )
    return _inside_job(text)


def _need(text: str) -> str:
    if text != "gpu" and not one_line(text).startswith("/"):
        raise InvalidValue(f"has {text!r}", 'Write an absolute path on board, or the word "gpu".')
    return text


def _finding(value: object) -> object:
    if value not in FINDING_KINDS:
        fix = f"{did_you_mean(str(value), FINDING_KINDS)} The kinds are {', '.join(FINDING_KINDS)}."
        raise InvalidValue(
            f"has {value!r}, which is not a kind of kernel error that can be allowed", fix.strip()
        )
    return value


def _command(words: list[str]) -> list[str]:
    if not words or not words[0].strip():
        raise InvalidValue(
            "names no program", 'Write the program, then its arguments: ["python3", "main.py"].'
        )
    return words


def _adcs_config(config: dict[str, Any]) -> dict[str, Any]:
    """Validate an `adcs_config`, and return it unchanged so that it is sent as it was written."""
    # Spire does not publish the angle keys of these two modes, so they accept any key.
    any_key = config.get("mode") in ("LINESCAN", "FIXED_PITCH")
    checked = {key: value for key, value in config.items() if key in AdcsConfig.model_fields or not any_key}
    AdcsConfig.model_validate(checked, strict=True)
    return config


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
Identifier = Annotated[str, AfterValidator(_identifier)]
JobPath = Annotated[str, AfterValidator(_inside_job)]
JobPaths = Annotated[str | list[str], BeforeValidator(_one_path_or_several)]
GroundPath = Annotated[str, AfterValidator(_ground_path)]
ModelName = Annotated[str, AfterValidator(_model_name)]
PerChannel = Annotated[float | list[float], BeforeValidator(_per_channel)]
Divisors = Annotated[PerChannel, AfterValidator(_above_zero)]
Bands = Annotated[list[Annotated[int, Field(ge=0, strict=True)]], Field(min_length=1)]
OutputPath = Annotated[str, AfterValidator(_output)]
Need = Annotated[str, AfterValidator(_need)]
Finding = Annotated[FindingKind, BeforeValidator(_finding)]
Command = Annotated[list[Text], AfterValidator(_command)]
_ADCS_SCHEMA = AdcsConfig.model_json_schema() | {"additionalProperties": True}
AdcsTable = Annotated[dict[str, Any], AfterValidator(_adcs_config), WithJsonSchema(_ADCS_SCHEMA)]
