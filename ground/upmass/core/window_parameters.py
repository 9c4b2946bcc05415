"""The window parameters that both `upmass.toml` and the Tasking API have, with the rules for their values."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

KNOWN_APERTURES = ("ADSB", "GNSS", "IPI", "SBAND_DEXTER", "SBAND_SDR", "UHF", "VHF")


class InvalidValue(ValueError):
    """A validator's error. `message` completes a sentence that begins with the key's name."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}. {fix}")
        self.message = message
        self.fix = fix


def one_line(text: str) -> str:
    """Return `text` stripped, and refuse it if it is blank or contains a control character."""
    if not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise InvalidValue("is blank or holds a control character", "Write one line of text.")
    return text.strip()


def _on_board(text: str) -> str:
    if not one_line(text).startswith("/"):
        raise InvalidValue(
            f"has {text!r}, not an absolute path on board", 'Write it from the root, as "/persist/a.bin".'
        )
    return text


Name = Annotated[str, AfterValidator(one_line)]
BoardPath = Annotated[str, AfterValidator(_on_board)]


class StrictTable(BaseModel):
    """An immutable model that refuses unknown keys. Its fields' docstrings go into the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def to_wire(self) -> dict[str, Any]:
        """Return the fields as the Tasking API takes them, without those that are None."""
        return self.model_dump(exclude_none=True)


class CopyFrom(StrictTable):
    """A file that the satellite copies from another payload before the window starts."""

    src_payload: Name
    """The payload that has the file, such as SDR."""
    src_path: BoardPath
    """The file's absolute path on that payload."""
    dst_path: BoardPath
    """Its absolute path on the window's own payload."""


class AdcsConfig(StrictTable):
    """How the satellite points during the window."""

    mode: Literal["AUTONOMOUS", "NADIR", "TRACKING", "LINESCAN", "FIXED_PITCH", "NOOP"]
    """The attitude control mode. NOOP asks for no control. LINESCAN and FIXED_PITCH take any key."""
    aperture: str | None = None
    """What to point, such as SBAND_SDR or IPI. Every mode but NOOP and AUTONOMOUS needs one."""
    target_latitude_north: Annotated[float, Field(ge=-90, le=90)] | None = None
    """The target's latitude in degrees, negative in the south. TRACKING needs it."""
    target_longitude_east: Annotated[float, Field(ge=-180, le=180)] | None = None
    """The target's longitude in degrees, negative in the west. TRACKING needs it."""
    yaw_deg: float | None = None
    """A yaw angle, in degrees."""
    pitch_deg: float | None = None
    """A pitch angle, in degrees."""
    roll_deg: float | None = None
    """A roll angle, in degrees."""

    @model_validator(mode="after")
    def _has_what_the_mode_needs(self) -> Self:
        needed = [] if self.mode in ("NOOP", "AUTONOMOUS") else ["aperture"]
        if self.mode == "TRACKING":
            needed += ["target_latitude_north", "target_longitude_east"]
        if missing := [key for key in needed if getattr(self, key) in (None, "")]:
            raise InvalidValue(f"is not complete for mode {self.mode}", f"Add {' and '.join(missing)}.")
        return self
