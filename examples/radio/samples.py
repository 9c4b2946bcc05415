"""How a recording's I/Q samples are stored. rfcollect writes int16, but other receivers' files differ."""

import os
import wave
from array import array
from typing import BinaryIO, NamedTuple, Optional

PIECES, PIECE_BYTES = 8, 4096  # what is read, from all over the file, to tell its format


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


def open_recording(path: str, asked: str) -> Recording:
    """`asked` is a format's name, or "auto" to tell it from the data."""
    if asked != "auto" and asked not in FORMATS:
        raise SystemExit(f"format is {asked!r}. Give auto, or one of {', '.join(FORMATS)}.")
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        if file.read(4) == b"RIFF":
            return wav_recording(path, file, size)
        starts = sorted({size * piece // PIECES // PIECE_BYTES * PIECE_BYTES for piece in range(PIECES)})
        data = b"".join(os.pread(file.fileno(), PIECE_BYTES, start) for start in starts)
    name = likely_format(data[: len(data) // 8 * 8]) if asked == "auto" else asked
    if name not in FORMATS:
        raise SystemExit(f"The capture {path} seems to hold {name}. Save it as one of {', '.join(FORMATS)}.")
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


def likely_format(data: bytes) -> str:
    # Read as floats, integers are mostly huge, tiny or NaN.
    for name, code in (("float32", "f"), ("float64", "d")):
        values = [abs(value) for value in array(code, data) if value]
        # Floats that were made from integers end in zero bits, and a float64 then reads as 0 and a float32.
        halves_empty = code == "f" and not any(array("I", data)[::2])
        if values and not halves_empty and sum(1e-20 < value < 1e6 for value in values) > 0.95 * len(values):
            return name
    # The two bytes of an int16 differ in size. Those of 8-bit samples are I and Q, which are alike.
    signed = array("b", data)
    low, high = (sum(map(abs, signed[start::2])) / max(len(data) // 2, 1) for start in (0, 1))
    if not set(signed[1::2]) <= {0, -1} and low < 2 * high and high < 2 * low:
        if max(low, high) < 50:
            return "int8"
        if min(low, high) > 85:  # near 127 and 128, which are the ends of a signed byte's range
            return "uint8"
    return "int16"
