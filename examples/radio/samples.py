"""How a recording's I/Q samples are stored. rfcollect writes int16, but other receivers' files differ."""

import os
import wave
from typing import BinaryIO, NamedTuple, Optional


class Format(NamedTuple):
    name: str
    sample_bytes: int
    full_scale: float
    zero: float = 0


FORMATS = {
    each.name: each
    for each in (
        Format("int16", 4, 32768),
        Format("float32", 8, 1),
        Format("int8", 2, 128),
        Format("uint8", 2, 128, 127.5),
    )
}


class Recording(NamedTuple):
    path: str
    format: Format
    samples: int
    offset: int = 0
    rate_hz: Optional[float] = None  # known only from a WAV file's header


def open_recording(path: str, name: str) -> Recording:
    """Read the samples as the format `name`, unless the file has a WAV header."""
    if name not in FORMATS:
        raise SystemExit(f"format is {name!r}. Give one of {', '.join(FORMATS)}.")
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        start = file.read(6)
        if start.startswith(b"RIFF"):
            return wav_recording(path, file, size)
    if start == b"\x93NUMPY":
        raise SystemExit(f"The capture {path} is a .npy file. Save it with tofile(), and set format.")
    # A capture that was cut may end in part of a sample.
    return Recording(path, FORMATS[name], size // FORMATS[name].sample_bytes)


def wav_recording(path: str, file: BinaryIO, size: int) -> Recording:
    file.seek(0)
    try:
        header = wave.open(file)  # noqa: SIM115 (the caller closes the file)
        if header.getnchannels() != 2 or header.getsampwidth() > 2:
            raise wave.Error("it has other channels or wider samples")
    except (wave.Error, EOFError) as error:
        raise SystemExit(
            f"The capture {path} is not a WAV file of 8-bit or 16-bit I and Q: {error}."
        ) from None
    stored = FORMATS["int16" if header.getsampwidth() == 2 else "uint8"]
    samples = min(header.getnframes(), (size - file.tell()) // stored.sample_bytes)
    return Recording(path, stored, samples, file.tell(), header.getframerate())
