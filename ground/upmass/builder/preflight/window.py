"""Checks what a job asks of its windows: time, pointing, copies and the capture."""

from collections.abc import Iterator
from posixpath import basename, dirname, normpath

from upmass.builder.capture_command import capture_fault
from upmass.builder.preflight.commands import SHELL_FIX, shell_syntax
from upmass.core.board import BOARD, SENSOR_COMMANDS, is_placeholder
from upmass.core.errors import Problem
from upmass.core.window_parameters import KNOWN_APERTURES
from upmass.job import Job, KeyPath

_READ_ONLY = tuple(f"{folder}/" for folder in BOARD.read_only_folders)
# These folders exist before any step has run. The uploads create /persist and /persist/upmass.
_EXISTING = ("/", "/inbox", "/outbox", "/persist", "/persist/upmass")


def window_problems(job: Job) -> Iterator[Problem]:
    spec, problem = job.spec, job.locator.problem
    for index, step in enumerate(spec.steps):
        if step.timeout and step.timeout > spec.duration:
            message = f"The step may take {step.timeout} s, but the window ends after {spec.duration} s."
            fix = "Lengthen `duration`, or shorten `timeout`."
            yield problem(("steps", index, "timeout"), message, fix, "warning")

    for index, copy in enumerate(spec.copy_from):
        if copy.dst_path.startswith(_READ_ONLY):
            message = f"{copy.dst_path} is in a folder that is read-only on board."
            yield problem(("copy_from", index, "dst_path"), message, "Copy to a path under /persist.")
        elif (folder := dirname(normpath(copy.dst_path))) not in _EXISTING:
            message = f"The copy fails unless {folder} exists: the satellite may not create it."
            fix = "Copy into /inbox or /persist, and move the file in a step."
            yield problem(("copy_from", index, "dst_path"), message, fix, "warning")

    apertures: dict[KeyPath, str | None] = {
        ("adcs_config", "aperture"): (spec.adcs_config or {}).get("aperture"),
        ("capture", "aperture"): spec.capture.aperture if spec.capture else None,
    }
    for key, aperture in apertures.items():
        if aperture and aperture not in KNOWN_APERTURES:
            fix = f"Check it with Spire. The documented ones are {', '.join(KNOWN_APERTURES)}."
            yield problem(key, f"The aperture {aperture!r} is not a documented one.", fix, "warning")

    if capture := spec.capture:
        if is_placeholder(capture.run):
            message = "The capture command is a PLACEHOLDER: the job can rehearse, but `deploy` refuses it."
            yield problem(("capture", "run"), message, "Put the sensor's real command here.", "warning")
        elif cause := shell_syntax(capture.run):
            yield problem(("capture", "run"), cause, SHELL_FIX)
        elif fault := capture_fault(job, {}):
            yield problem(("capture", "run"), *fault)
        elif basename(capture.run[0]) not in SENSOR_COMMANDS[capture.payload]:
            message = f"{capture.run[0]} is not among the {capture.payload} payload's public commands."
            fix = "Check the name with Spire: a rehearsal does not run the capture command."
            yield problem(("capture", "run"), message, fix, "warning")
        elif basename(capture.run[0]) == "rfcollect":
            flags = {word[:2] for word in capture.run[1:]}
            if "-S" not in flags:
                message = "rfcollect has no start time, and Spire's own scripts give it one."
                yield problem(("capture", "run"), message, 'Add "-S", "0" to start at once.', "warning")
            if "-s" in flags and "-b" not in flags:
                message = "rfcollect's bandwidth stays at 1 MHz whatever the sample rate is."
                yield problem(("capture", "run"), message, 'Give it with "-b", in Hz.', "warning")
