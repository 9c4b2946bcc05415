"""What the user asked of a deploy, checked as far as is possible without the service.

A new option needs a key in `DeployOptions`, a field in `DeployRequest`, and a flag
under `DEPLOY` in `cli/options.py`. One that a run must go on meeting also needs a field in `RunRequest`.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.ids import RUN_ID
from upmass.core.spelling import did_you_mean
from upmass.core.times import Duration, Time, When, parse_duration
from upmass.operations.runs import Run, RunRequest
from upmass.operations.scheduling import MIN_ELEVATION, Place, Target, padding
from upmass.operations.window_arguments import encode_parameters

MAX_COUNT = 100
MAX_PARAMETER_BYTES = 1000
# The fields that every resume key holds. Another counts only when it is used, so adding one changes no key.
_KEY_FIELDS = (
    *("start", "duration", "parameters", "again", "every", "count", "over", "tle", "min_elevation"),
    *("daylight", "aperture", "input_from", "replace", "accept_long_uplink", "moves"),
)


class DeployOptions(TypedDict, total=False):
    """The options of `deploy`, `probe` and `rollback`. `help(upmass.deploy)` describes each."""

    start: Time | None
    duration: Duration | None
    parameters: Mapping[str, object] | None
    again: bool
    every: Duration | None
    count: int | None
    over: Place | None
    tle: Path | str | None
    min_elevation: float
    daylight: bool
    aperture: str | None
    input_from: str | None
    replace: bool
    accept_long_uplink: bool
    until: Time | None
    resend: bool
    despite_rehearsal: bool


@dataclass(frozen=True)
class DeployRequest:
    """The options, each in one spelling."""

    start: When | None = None
    duration: int | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    again: bool = False
    every: int = 0
    count: int = 1
    over: str | None = None
    tle: Path | None = None
    min_elevation: float = MIN_ELEVATION
    daylight: bool = False
    aperture: str | None = None
    input_from: str | None = None
    replace: bool = False
    accept_long_uplink: bool = False
    until: When | None = None
    resend: bool = False
    despite_rehearsal: bool = False
    moves: str | None = None
    """For `move`: the run to cancel once the new one is booked."""
    elevation_given: bool = False
    """`min_elevation` was typed, so it overrules an earlier run's even where it equals the default."""

    @classmethod
    def parse(cls, options: DeployOptions) -> "DeployRequest":
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        if "until" in given:
            if "count" in given or given.get("again") or given.get("input_from"):
                raise InputError(
                    "--until books each pass or step once, up to a time.",
                    "Drop --count, --again and --input-from, or drop --until.",
                )
        elif bool(given.get("every")) != ("count" in given) and given.get("count") != 1:
            raise InputError(
                "A series needs both --every and --count.",
                "For example: --every 12h --count 6. Or end it at a time: --every 12h --until +7d.",
            )
        request = cls(
            **given | {name: parse(given[name]) for name, parse in _PARSERS.items() if name in given},
            elevation_given="min_elevation" in given,
        )
        request._check()
        return request

    def _check(self) -> None:
        shortest = padding(GPU_WINDOW).minimum
        if self.duration and self.duration < shortest:
            raise InputError(f"--duration is {self.duration} s.", f"The shortest window is {shortest} s.")
        if not 1 <= self.count <= MAX_COUNT:
            raise InputError(f"--count is {self.count}.", f"A series has 1 to {MAX_COUNT} windows.")
        if self.over and self.start:
            raise InputError("--over chooses the start, and so does --start.", "Give one of them.")
        if self.only_replaces and (
            self.start or self.duration or self.every or self.again or self.input_from or self._names_pass
        ):
            raise InputError(
                "--replace keeps the job's windows as they are booked.",
                "Drop --start, --duration, --every, --again, --input-from, and --over with its options."
                " With --until, they describe the windows to add.",
            )
        if self.input_from and not RUN_ID.fullmatch(self.input_from):
            raise InputError("--input-from is not a run id.", "`upmass status` lists them.")
        for name, value in self.parameters.items():
            if not (name.isascii() and name.isidentifier()) or not all(
                c.isprintable() or c in "\t\n" for c in value
            ):
                # A long name may be a token that was pasted in the wrong place.
                shown = repr(name) if len(name) < 16 else "has a name or a value that"
                raise InputError(
                    f"--set {shown} cannot be an environment variable.",
                    "A name has letters, digits and underscores; a value has no control characters.",
                )
        check_parameters(self.parameters, {})

    @property
    def only_replaces(self) -> bool:
        """Whether it changes the booked windows and adds none."""
        return self.replace and not self.until

    @property
    def _names_pass(self) -> bool:
        chooses = self.daylight or self.elevation_given
        return bool(self.over or self.tle or self.aperture or chooses)

    def check_target(self, inherited: RunRequest) -> None:
        if self._names_pass and not (self.over or inherited.target):
            raise InputError(
                "--tle, --min-elevation, --daylight and --aperture need a target.", "Add --over LAT,LON."
            )
        if self.until and not (self.every or self.over or inherited.target):
            raise InputError("--until needs passes or steps to book.", "Add --over LAT,LON or --every 12h.")

    def check_parameters(self, declared: Mapping[str, str]) -> None:
        check_parameters(self.parameters, declared)

    def for_runs(self, inherited: RunRequest) -> RunRequest:
        """What each new run must meet: what was typed, and for the rest what an earlier run had."""
        typed: dict[str, Any] = {
            "parameters": inherited.parameters | self.parameters,
            "target": self.over,
            "aperture": self.aperture,
            "daylight": self.daylight,
            "tle": self.tle and str(self.tle.absolute()),
            "every": self.every,
            "input_from": self.input_from,
        }
        asked = inherited.model_copy(update={name: value for name, value in typed.items() if value})
        if asked.target and self.elevation_given and not self.only_replaces:
            asked.min_elevation = float(self.min_elevation)
        elif asked.target and asked.min_elevation is None:
            asked.min_elevation = float(MIN_ELEVATION)
        return asked

    def swaps(self, run: Run) -> bool:
        """Whether the run takes over another's slot, which must therefore be cancelled first."""
        return run.replaces not in (None, self.moves)

    def resume_key(self, *context: object) -> str:
        """A hash of the command as typed. Unfinished deploys are kept under it, so it is a stored format."""
        # A flag that only gives consent does not make it another command.
        plain = dataclasses.replace(
            self, accept_long_uplink=False, despite_rehearsal=False, elevation_given=False
        )
        given = dataclasses.asdict(plain)
        unused = dataclasses.asdict(DeployRequest())
        typed = [
            *context,
            {k: value for k, value in given.items() if k in _KEY_FIELDS or value != unused[k]},
        ]
        return hashlib.sha256(json.dumps(typed, sort_keys=True, default=str).encode()).hexdigest()


def check_parameters(
    typed: Mapping[str, str], declared: Mapping[str, str], inherited: Mapping[str, str] | None = None
) -> None:
    """Refuse a misspelt parameter, which would leave its default in force. Other new names pass."""
    parameters = {**(inherited or {}), **typed}
    for name in parameters.keys() - declared.keys():
        # A name that an earlier run had does no harm once the right one is typed too.
        if guess := did_you_mean(name, declared if name in typed else declared.keys() - typed, cutoff=0.85):
            raise InputError(
                f"--set {name}: the job has no such parameter.",
                f"{guess} If not, add {name} under [parameters].",
            )
    if len(encode_parameters(parameters)) > MAX_PARAMETER_BYTES:
        raise InputError(
            f"The parameters take over {MAX_PARAMETER_BYTES} bytes, and they travel with every window.",
            "Put long values in a file of the job.",
        )


def _as_text(value: object) -> str:
    """A truth value is written as in the job file."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _place(over: Place) -> str:
    target = Target.parse(over)
    # Adding 0 turns -0.0 into 0.0.
    return f"{target.latitude + 0:.5f},{target.longitude + 0:.5f}"


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "start": When.parse,
    "until": lambda value: When.parse(value, "--until"),
    "duration": lambda value: parse_duration(value, "--duration"),
    "parameters": lambda values: {name: _as_text(value) for name, value in values.items()},
    "every": lambda value: parse_duration(value, "--every") if value else 0,
    "over": _place,
    "tle": Path,
}
