"""What a deploy did, or would do. These models are its `--json` document."""

from typing import Literal

from pydantic import BaseModel, computed_field

from upmass.core.errors import ServiceError
from upmass.operations.uplink import FileSent


class CaptureWindow(BaseModel):
    """The window on the radio or the camera that comes before a run's GPU window.

    Attributes:
        type: The window's type, such as `PAYLOAD_SDR`.
        window_id: The service's id for it, or None until it is booked.
        start: Its start, in Unix seconds.
        duration: Its length, in seconds.
    """

    type: str
    window_id: str | None
    start: int
    duration: int


class DeployedRun(BaseModel):
    """One run of a deploy.

    Attributes:
        run_id: The id that `status`, `wait`, `review` and `cancel` take.
        satellite_id: The satellite that it runs on.
        window_id: The service's id for its GPU window, or None until that is booked.
        start: The GPU window's start, in Unix seconds.
        duration: The GPU window's length, in seconds.
        uplink_bytes: What this command sent to the satellite. A series counts it all on its first run.
        state: `planned` in a dry run, `booked`, `already booked`, or `kept` for a window that `replace`
            or `until` left on its old release or options. It is `cancelled` in `Deployment.cancelled`.
        release: The id of the release that it runs.
        result_by: When its result should be down, in Unix seconds.
        capture: Its window on a sensor, if the job has one.
        replaces: The run that it takes the place of, after `replace` or `move`.
        target: The position of its place, as `LAT,LON`.
        place_name: The name of its place, if that has one.
        campaign: The campaign that it belongs to.
    """

    run_id: str
    satellite_id: str
    window_id: str | None
    start: int
    duration: int
    uplink_bytes: int
    state: Literal["planned", "booked", "already booked", "kept", "cancelled"]
    release: str
    result_by: int
    capture: CaptureWindow | None = None
    replaces: str | None = None
    target: str | None = None
    place_name: str = ""
    campaign: str | None = None


class Uplink(BaseModel):
    """What a deploy sends to one satellite.

    Attributes:
        satellite_id: The satellite.
        files: Each file of the release, and how it is sent.
        bytes: The bytes uploaded.
        queued_bytes: The bytes that are ahead of them in the satellite's queue.
        seconds: How long until everything that the runs need should be on board, at the average rate.
    """

    satellite_id: str
    files: list[FileSent]
    bytes: int
    queued_bytes: int
    seconds: int


class SatelliteFailure(BaseModel):
    """Why a deploy failed for `satellite_id`: the error's `message`, `hint` and `exit_status`."""

    satellite_id: str
    message: str
    hint: str
    exit_status: int


class Deployment(BaseModel):
    """What a deploy did, or in a dry run would do.

    Attributes:
        job: The job's name.
        release: The id of its release.
        runs: The runs, by satellite and then by start.
        cancelled: The runs whose windows are cancelled with no other run in their place.
        uplinks: What is sent to each satellite.
        failures: The satellites for which it failed.
        notes: Warnings that the user should read.
    """

    job: str
    release: str
    runs: list[DeployedRun] = []
    cancelled: list[DeployedRun] = []
    uplinks: list[Uplink] = []
    failures: list[SatelliteFailure] = []
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def uplink_bytes(self) -> int:
        """The bytes uploaded to all satellites together."""
        return sum(uplink.bytes for uplink in self.uplinks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def window_seconds(self) -> int:
        """The total length of the windows that this deploy books, those of captures included."""
        own = [run for run in self.runs if run.state in ("planned", "booked")]
        return sum(run.duration + (run.capture.duration if run.capture else 0) for run in own)


class DeployError(ServiceError):
    """Some of the plan failed. `deployment` has the failures, and all that was booked."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.exit_status = max(failure.exit_status for failure in deployment.failures)
        super().__init__(
            "\n".join(f"{failure.satellite_id}: {failure.message}" for failure in deployment.failures),
            "\n".join(dict.fromkeys(failure.hint for failure in deployment.failures)),
        )
