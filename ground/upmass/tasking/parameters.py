"""The documented keys of a window's `parameters`, as models that refuse a misspelt key."""

from typing import Any

from pydantic import Field

from upmass.core.window_parameters import AdcsConfig, CopyFrom, StrictTable


class UserCommand(StrictTable):
    """The program that a window runs. It starts in `/`, with no shell.

    Attributes:
        executable: The program's path on the payload.
        executable_arguments: Its arguments. The service requires the list even when it is empty.
    """

    executable: str = Field(min_length=1)
    executable_arguments: list[str]


class WindowParameters(StrictTable):
    """The `parameters` of a window. `to_wire` converts them for a `WindowRequest`.

    Attributes:
        user_command: The program to run.
        downlink_budget: Passed to the service, whose documents give it no unit.
        copy_from: Files to copy from other payloads before the window starts.
        adcs_config: How the satellite points during the window.
        capture_config: A sensor's capture settings, which are passed on unchecked.
        isl_receive_satellite_id: For a `LEASE_ISL`, the receiving satellite.
    """

    user_command: UserCommand | None = None
    downlink_budget: int | None = Field(default=None, ge=0)
    copy_from: list[CopyFrom] | None = None
    adcs_config: AdcsConfig | None = None
    capture_config: dict[str, Any] | None = None
    isl_receive_satellite_id: str | None = None
