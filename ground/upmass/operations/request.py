"""What the user asked of a deploy, checked as far as is possible without the service.

An option that must persist with a run is a field of `RunRequest`, and is copied there by its name.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.ids import RUN_ID
from upmass.core.spelling import did_you_mean
from upmass.core.times import Duration, Time, When, parse_duration
from upmass.operations.runs import RunRequest
from upmass.operations.scheduling import MIN_ELEVATION, GroundTarget, Place, padding
from upmass.operations.window_arguments import encode_parameters

MAX_COUNT = 100
MAX_PARAMETER_BYTES = 1000
# Every resume key includes these options, with these defaults. Any other option is included only when it is
# used, so that adding an option leaves the stored keys valid.
_IN_EVERY_KEY: dict[str, object] = {
    **dict.fromkeys(["start", "duration", "over", "tle", "aperture", "input_from", "moves"]),
    **dict.fromkeys(["again", "daylight", "replace", "accept_long_uplink"], False),
    "parameters": {},
    "every": 0,
    "count": 1,
    "min_elevation": MIN_ELEVATION,
}
# These flags are left out of the resume key, so that a command that is repeated with one of them added
# resumes its unfinished attempt.
_CONSENT_FLAGS = ("accept_long_uplink", "despite_rehearsal")


class DeployOptions(TypedDict, total=False):
    """The options of `deploy`, `probe` and `rollback`. `help(upmass.deploy)` describes each."""

    start: Time | None
    duration: Duration | None
    parameters: Mapping[str, object] | None
    again: bool
    every: Duration | None
    count: int | None
    over: Place | Sequence[Place] | None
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
    """The options of `deploy`, parsed and checked."""

    start: When | None = None
    duration: int | None = None
    again: bool = False
    count: int = 1
    over: tuple[str, ...] = ()
    replace: bool = False
    accept_long_uplink: bool = False
    until: When | None = None
    resend: bool = False
    despite_rehearsal: bool = False
    moves: str | None = None
    """For `move`: the run to cancel once the new one is booked."""
    typed: dict[str, Any] = field(default_factory=dict)
    """The fields of `RunRequest` that were typed, apart from the places."""
    inherited: RunRequest = field(default_factory=lambda: RunRequest(every=0))
    """An earlier run's values, for the fields that were not typed. They are not in the resume key."""

    @classmethod
    def parse(cls, options: DeployOptions) -> "DeployRequest":
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        if "until" in given:
            if "count" in given or given.get("again") or given.get("input_from"):
                raise InputError(
                    "--until cannot be combined with --count, --again or --input-from.",
                    "Drop those, or drop --until. It books one run for each pass or interval, up to a time.",
                )
        elif bool(given.get("every")) != ("count" in given) and given.get("count") != 1:
            raise InputError(
                "A series needs both --every and --count.",
                "For example: --every 12h --count 6. Or end it at a time: --every 12h --until +7d.",
            )
        given |= {name: parse(given[name]) for name, parse in _PARSERS.items() if name in given}
        typed = {name: given.pop(name) for name in given.keys() & RunRequest.model_fields.keys()}
        typed = {name: value for name, value in typed.items() if RunRequest.is_set(name, value)}
        request = cls(**given, typed=typed)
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
        placing = self.typed.keys() & {"every", "input_from", "aperture", "daylight", "min_elevation"}
        if self.only_replaces and (self.start or self.again or placing):
            raise InputError(
                "--replace keeps the job's windows where they are booked.",
                "Drop --start, --every, --again, --input-from, --aperture, --daylight and --min-elevation."
                " With --until, they describe the windows to add.",
            )
        if self.input_from and not RUN_ID.fullmatch(self.input_from):
            raise InputError("--input-from is not a run id.", "`upmass status` lists them.")
        for name, value in self.parameters.items():
            if not (name.isascii() and name.isidentifier()) or not all(
                c.isprintable() or c in "\t\n" for c in value
            ):
                # Do not show a long name: it may be a token that was pasted in the wrong place.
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
    def parameters(self) -> dict[str, str]:
        return dict(self.typed.get("parameters", {}))

    @property
    def every(self) -> int:
        return int(self.typed.get("every", 0))

    @property
    def input_from(self) -> str | None:
        return self.typed.get("input_from")

    def check_target(self) -> None:
        has_place = self.over or self.inherited.target or self.only_replaces
        if not has_place and self.typed.keys() & {"tle", "min_elevation", "daylight", "aperture"}:
            raise InputError(
                "--tle, --min-elevation, --daylight and --aperture need a target.", "Add --over LAT,LON."
            )
        if self.until and not (self.every or has_place):
            raise InputError(
                "--until needs to know when to run.", "Add --over LAT,LON for each pass, or --every 12h."
            )

    def check_parameters(self, declared: Mapping[str, str]) -> None:
        check_parameters(self.parameters, declared, self.inherited.parameters)

    def by_place(self) -> "list[DeployRequest]":
        """This request, once for each of its places."""
        return [dataclasses.replace(self, over=(place,)) for place in self.over] or [self]

    @property
    def asked(self) -> RunRequest:
        """What each new run must meet. Call it on the parts from `by_place`, which have one place at most."""
        return self.applied_to(self.inherited)

    def applied_to(self, earlier: RunRequest) -> RunRequest:
        """An earlier run's request, with the typed options laid over it."""
        asked = earlier.model_dump() | self.typed
        asked["parameters"] = earlier.parameters | self.parameters
        if len(self.over) == 1 and self.over[0] != earlier.target and not self.only_replaces:
            asked |= {"target": self.over[0], "place_name": ""}
        if asked["target"] and asked["min_elevation"] is None:
            asked["min_elevation"] = MIN_ELEVATION
        return RunRequest(**asked | {"tle": asked["tle"] and str(Path(asked["tle"]).absolute())})

    def resume_key(self, *context: object) -> str:
        """A hash of the command as typed. Unfinished deploys are stored under it, so it must not change."""
        given = dataclasses.asdict(self) | {"over": self.over[0] if len(self.over) == 1 else self.over}
        used = {
            k: value
            for k, value in given.items()
            if value and k not in ("typed", "inherited", *_CONSENT_FLAGS)
        }
        document = [*context, _IN_EVERY_KEY | used | self.typed]
        return hashlib.sha256(json.dumps(document, sort_keys=True, default=str).encode()).hexdigest()


def check_parameters(
    typed: Mapping[str, str],
    declared: Mapping[str, str],
    inherited: Mapping[str, str] | None = None,
    name_bytes: int = 0,
) -> None:
    """Refuse a misspelt parameter, which would leave its default in force. Other new names are allowed.

    `name_bytes` is how much of the window's size limit the names of the run's place and campaign use.
    """
    parameters = {**(inherited or {}), **typed}
    for name in parameters.keys() - declared.keys():
        # An inherited misspelling is harmless once the correct name is given too.
        if guess := did_you_mean(
            name, declared if name in typed else declared.keys() - parameters, cutoff=0.85
        ):
            raise InputError(
                f"--set {name}: the job has no such parameter.",
                f"{guess} If not, add {name} under [parameters].",
            )
    if len(encode_parameters(parameters)) + name_bytes > MAX_PARAMETER_BYTES:
        raise InputError(
            f"The parameters take over {MAX_PARAMETER_BYTES - name_bytes} bytes, a window's limit.",
            "Put long values in a file of the job.",
        )


def _as_text(value: object) -> str:
    """Booleans become `true` and `false`, as in the job file."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_coordinate(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _positions(over: Any) -> tuple[str, ...]:
    """The positions in `over`: one place, which may be a pair of numbers, or a list of places."""
    places = list(over) if isinstance(over, Iterable) and not isinstance(over, str) else [over]
    if not places:
        raise InputError("`over` is an empty list.", "Give it a place, or leave it out.")
    places = [over] if any(map(_is_coordinate, places)) else places
    return tuple(dict.fromkeys(GroundTarget.parse(place).position for place in places))


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "start": When.parse,
    "until": lambda value: When.parse(value, "--until"),
    "duration": lambda value: parse_duration(value, "--duration"),
    "parameters": lambda values: {name: _as_text(value) for name, value in values.items()},
    "every": lambda value: parse_duration(value, "--every") if value else None,
    "over": _positions,
    "tle": Path,
}
