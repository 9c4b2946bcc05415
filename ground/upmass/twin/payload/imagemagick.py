"""Stands in for the board's ImageMagick, for the three commands that `upmass_onboard.images` runs.

This machine may have no ImageMagick, or another version, and the payload's Python has no Pillow. So the
payload gets a small `convert` that hands its arguments and its input to a thread here.
"""

import io
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The job's files may be as large as the board's memory, but this process should not be asked for that much.
MAX_INPUT_BYTES = 500_000_000

_CLIENT = """#!/usr/bin/env python3
import json, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[0] + ".socket")
link.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n" + sys.stdin.buffer.read())
link.shutdown(socket.SHUT_WR)
reply = link.makefile("rb")
sys.exit(reply.readline().decode().strip() or sys.stdout.buffer.write(reply.read()) == 0)
"""


@contextmanager
def imagemagick_stand_in(folder: Path) -> Iterator[None]:
    """Write `folder/convert`, and answer it while the context is open."""
    (folder / "convert").write_text(_CLIENT)
    (folder / "convert").chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "convert.socket"))
        listener.listen()
        threading.Thread(target=_serve, args=(listener,), daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # this wakes the thread from accept


def _serve(listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            connection = listener.accept()[0]
            with suppress(OSError), connection, connection.makefile("rb") as request:
                try:
                    reply = b"\n" + _convert(
                        json.loads(request.readline(10_000)), request.read(MAX_INPUT_BYTES)
                    )
                except Exception as error:  # Pillow raises many kinds, and the job must hear of each
                    reply = f"convert (rehearsal's stand-in): {' '.join(str(error).split())}\n".encode()
                connection.sendall(reply)


def _convert(arguments: list[str], data: bytes) -> bytes:
    # These load only for a job that uses images.
    from PIL import Image

    from upmass.core.images import decode_image

    if arguments[-1] == "jpeg:-":
        width, height = map(int, arguments[arguments.index("-size") + 1].split("x"))
        quality, output = int(arguments[arguments.index("-quality") + 1]), io.BytesIO()
        image = Image.frombytes("RGB" if "rgb:-" in arguments else "L", (width, height), data)
        # ImageMagick too keeps colour at full resolution from quality 90 on, and optimises the tables.
        image.save(output, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2, optimize=True)
        return output.getvalue()
    pixels = decode_image(data)
    if arguments[-1] != "info:-":
        return pixels.tobytes()
    space, alpha = "Gray" if pixels.ndim == 2 else "sRGB", pixels.shape[2:] == (4,)
    return f"{pixels.shape[1]} {pixels.shape[0]} {8 * pixels.itemsize} {space} {alpha}".encode()
