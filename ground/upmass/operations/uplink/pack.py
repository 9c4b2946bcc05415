"""Write packs. The loader reads them; docs/reference/formats.md describes them."""

import contextlib
import json
import lzma
import random
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import bsdiff4

from upmass.tasking import MAX_UPLOAD_BYTES
from upmass_onboard.loader import LZMA_FILTER, PACK_HEADER, PACK_MAGIC, add_bytes, decode, digest

# For data larger than this, the slower xz settings gain little, and so does zlib with its 32 KB dictionary.
_SMALL = 200_000
# bsdiff needs 17 bytes of memory for each byte of the base.
_BSDIFF_LIMIT = 40_000_000
_BSDIFF_ALWAYS_QUICK = 30_000
_WORTH_STORING = 1000
_NEGATED = bytes(-value % 256 for value in range(256))
# A file is refused on an estimate alone only if that is this far above the limit, since the estimate may be
# wrong.
_MAX_ESTIMATE = MAX_UPLOAD_BYTES * 3 // 2
_SAMPLES, _SAMPLE_BYTES, _PROBE_BYTES = 96, 8192, 6


class TooLarge(Exception):
    """The data would not fit in one upload. `estimate` is about what it would compress to."""

    def __init__(self, estimate: float) -> None:
        self.estimate = int(round(estimate, -5))


@dataclass(frozen=True)
class Encoded:
    """One file, ready for a pack."""

    hash: str
    encoding: str
    body: bytes
    """The encoded bytes. For `xz` it is the file itself, as a pack compresses all those files together."""
    base: str = ""
    cost: int = 0
    """Its bytes when compressed alone."""


def _estimated_cost(data: bytes, base: bytes = b"") -> float:
    """A low estimate of what `data` compresses to, from samples. It is 0 for data too short to matter.

    Compressing a sample alone cannot reveal that it repeats distant data. So a sample counts as free if its
    first bytes also occur earlier within the dictionary's reach, or in `base`.
    """
    if len(data) <= _MAX_ESTIMATE:
        return 0
    stride, total = len(data) // _SAMPLES, 0
    # Evenly spaced samples could align with a file's records. The seed makes the estimate repeatable.
    generator = random.Random(0)
    for part in range(_SAMPLES):
        start = part * stride + generator.randrange(stride - _SAMPLE_BYTES)
        probe, reach = data[start : start + _PROBE_BYTES], max(0, start - LZMA_FILTER["dict_size"])
        if data.find(probe, reach, start + _PROBE_BYTES - 1) < 0 and probe not in base:
            total += min(_SAMPLE_BYTES, len(_compress(data[start : start + _SAMPLE_BYTES])))
    return total * stride / _SAMPLE_BYTES


def _compress_large(data: bytes, settings: dict[str, int]) -> bytes:
    """Compress large data. Raise TooLarge as soon as the result is certain or very likely to be too large."""
    if (estimate := _estimated_cost(data)) > _MAX_ESTIMATE:
        raise TooLarge(estimate)
    stream, packed, step = lzma.LZMACompressor(lzma.FORMAT_RAW, filters=[settings]), bytearray(), 1 << 20
    for end in range(step, len(data) + step, step):
        packed += stream.compress(data[end - step : end])
        if len(packed) > MAX_UPLOAD_BYTES and end < len(data):
            raise TooLarge(len(packed) * len(data) / end)
    return bytes(packed + stream.flush())


def _compress(data: bytes) -> bytes:
    # A dictionary larger than the data only costs time. LZMA2 records the other settings in the stream,
    # so the loader need not know which won.
    fitted = LZMA_FILTER | {"dict_size": min(LZMA_FILTER["dict_size"], max(4096, len(data)))}
    if len(data) >= _SMALL:
        return _compress_large(data, fitted | {"preset": 6})
    trials = [{"preset": 9 | lzma.PRESET_EXTREME, "pb": 0, "lc": lc} for lc in (1, 2, 3)]
    return min((lzma.compress(data, lzma.FORMAT_RAW, filters=[fitted | each]) for each in trials), key=len)


def _zlib(base: bytes, data: bytes) -> bytes:
    stream = zlib.compressobj(9, zlib.DEFLATED, -15, 9, zdict=base)
    return stream.compress(data) + stream.flush()


def _xz_diff(base: bytes, data: bytes) -> bytes:
    return _compress(b"".join(add_bytes(base.translate(_NEGATED), data)))


@contextlib.contextmanager
def _bsdiff(base: bytes, data: bytes) -> Iterator[Callable[[float], bytes | None]]:
    """Start bsdiff, and yield a function that waits up to a given number of seconds for the patch.

    It takes hours on a few megabytes that repeat themselves, so it runs in a process that can be stopped.
    """
    size = max(len(base), len(data))
    if not base or size > _BSDIFF_LIMIT:
        yield lambda seconds: None
    elif size < _BSDIFF_ALWAYS_QUICK:
        yield lambda seconds: bsdiff4.diff(base, data)
    else:
        with tempfile.TemporaryDirectory() as folder:
            old, new, patch = paths = [Path(folder, name) for name in ("old", "new", "patch")]
            old.write_bytes(base)
            new.write_bytes(data)
            code = "import bsdiff4, sys; bsdiff4.file_diff(*sys.argv[1:])"
            with subprocess.Popen([sys.executable, "-P", "-c", code, *paths]) as child:

                def wait(seconds: float) -> bytes | None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return patch.read_bytes() if child.wait(seconds) == 0 else None
                    return None

                try:
                    yield wait
                finally:
                    child.kill()


def _whole(key: str, data: bytes) -> Encoded:
    cost = len(_compress(data))
    if cost >= len(data) > _WORTH_STORING:
        # Store it uncompressed. In one stream with files that do compress, it would grow by more than 1%.
        return Encoded(key, "plain", data, cost=len(data))
    return Encoded(key, "xz", data, cost=cost)


def encodings(data: bytes, base: bytes) -> list[Encoded]:
    """Return the possible encodings of `data` for a board that has `base`. Raise TooLarge if none fits."""
    key, base_key = digest(data), digest(base)
    deltas: dict[str, bytes | None] = {}
    found: list[Encoded] = []
    # bsdiff would search for minutes, and in vain, in a base that has little in common with a large file.
    is_related = base and _estimated_cost(data, base) <= _MAX_ESTIMATE
    with _bsdiff(base if is_related else b"", data) as bsdiff:
        try:
            found.append(_whole(key, data))
            whole_cost = found[0].cost
        except TooLarge as error:
            whole_cost = error.estimate
        if base and len(data) < _SMALL:
            deltas["zlib"] = _zlib(base, data)
        if base and len(base) == len(data):
            with contextlib.suppress(TooLarge):
                deltas["xz-diff"] = _xz_diff(base, data)
        # Wait longer for bsdiff when the best encoding so far is large, since it can then save more.
        best_cost = min([whole_cost, *(len(body) for body in deltas.values() if body)])
        deltas["bsdiff4"] = bsdiff(min(120, 2 + best_cost / 10_000))
    # A delta also costs the bytes of its base's hash in the pack's index, which compresses to about half.
    naming = len(base_key) // 2
    found += (Encoded(key, n, body, base_key, len(body) + naming) for n, body in deltas.items() if body)
    if not found:
        raise TooLarge(whole_cost)
    return found


def encode(data: bytes, base: bytes = b"") -> Encoded:
    """The smallest encoding that the board's own decoder turns back into `data`."""
    found = sorted(encodings(data, base), key=lambda each: each.cost)
    return next(each for each in found if decode(each.encoding, each.body, base) == data)


def make_pack(files: list[Encoded]) -> bytes:
    whole = [file for file in files if file.encoding == "xz"]
    deltas = [file for file in files if file.encoding != "xz"]
    entries = [[file.hash, len(file.body), file.encoding, file.base] for file in whole + deltas]
    index = json.dumps(entries, separators=(",", ":")).encode()
    solid = _compress(b"".join([index, *(file.body for file in whole)]))
    return b"".join([PACK_HEADER.pack(PACK_MAGIC, len(index)), solid, *(file.body for file in deltas)])
