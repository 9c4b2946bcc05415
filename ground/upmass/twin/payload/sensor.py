"""Simulates a radio or a camera, in a window whose command is `SCRIPT RUN_ID SECONDS SENSOR ARG...`."""

import shlex
from pathlib import Path

from upmass.twin.payload.layout import write

SENSOR_AT = 3

COPY = """#!/bin/sh
echo "${{0##*/}}: the sensor is simulated in a rehearsal. This copies the given capture file."
exec /bin/cat {capture} > "$OUTPUT"
"""
REFUSE = """#!/bin/sh
echo "${0##*/}: the twin has no sensor. Start it with --capture FILE, and deploy again." >&2
exit 1
"""


def with_simulated_sensor(command: list[str], folder: Path, capture: Path | None) -> list[str]:
    """Return `command` with its sensor program replaced by a script, which is written to `folder`.

    The script copies `capture`, a path as the window sees it, or fails if there is none.
    """
    if len(command) <= SENSOR_AT or not command[SENSOR_AT - 1].isdigit():
        return command
    # Replace the argument rather than the installed program, which the capture script may itself use.
    name = "sensor/" + (Path(command[SENSOR_AT]).name.strip(".") or "sensor")
    write(folder, {name: COPY.format(capture=shlex.quote(str(capture))) if capture else REFUSE})
    return [*command[:SENSOR_AT], str(folder / name), *command[SENSOR_AT + 1 :]]
