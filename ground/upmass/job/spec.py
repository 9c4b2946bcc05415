"""The keys of `upmass.toml`. Their docstrings are what an editor shows, through the JSON Schema."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from upmass.core.window_parameters import CopyFrom, InvalidValue, Name, StrictTable
from upmass.job import values

JOB_FILE = "upmass.toml"
SCHEMA_FILE = "upmass.schema.json"
# A job that is one script has no job file, so this comment takes the place of `allow_secrets`.
ALLOW_SECRETS_COMMENT = "upmass: allow_secrets"

TaskName = Literal["classify", "segment", "detect", "regress"]


class StepSpec(StrictTable):
    """One program to run on board."""

    name: Name
    """Shown in the report. No two steps share a name."""
    run: values.Command
    """The program and its arguments. There is no shell: for a pipe or a $, use ["bash", "-c", "..."]."""
    needs: list[values.Need] = []
    """Absolute paths on board, or "gpu", which the emulator satisfies too. If a path is missing, the step
    fails in orbit and is skipped in a rehearsal."""
    timeout: values.Seconds | None = None
    """The step's time limit, as 90 or "3m". Without it, the step has the rest of the window."""
    env: dict[values.Identifier, values.Text] = {}
    """Environment variables for this step. A $ in a value is not expanded."""
    continue_on_failure: bool = False
    """Run the later steps even if this one fails. The verdict is still fail."""
    ignore_log: bool = False
    """Judge the step by its exit status alone. By default, a specific failure that it prints fails it too."""
    tool: Literal["nvprof", "cuda-memcheck"] | None = None
    """Run under one of the board's CUDA tools, and log its output. Neither has been tried on a GPU."""


class KernelsSpec(StrictTable):
    """Kernels to compile on the ground. Only their PTX flies."""

    module: values.JobPaths | None = None
    """A Python file of @cuda.jit kernels, a .cu file of CUDA C, or a list of such files."""
    signatures: dict[str, str | list[str]] = {}
    """Each kernel's argument types, as "float32[::1], float32" or, in CUDA C, "float32*, float32"; or a
    list of those."""
    library: list[Name] = []
    """Kernels that ship with upmass, as "add", or one signature as "add:float32"."""
    allow: dict[str, list[values.Finding]] = {}
    """For each kernel, the kinds of finding that do not fail a rehearsal, as ["negative-index"]."""

    @property
    def modules(self) -> list[str]:
        return [self.module] if isinstance(self.module, str) else list(dict.fromkeys(self.module or ()))


class Capture(StrictTable):
    """A window on a sensor payload, before the GPU's. The steps find its file at $CAPTURE."""

    payload: Literal["SDR", "IPI"]
    """The radio or the camera."""
    run: values.Command
    """The capture command. "{output}" stands for the file that it must write, "{name}" for a parameter."""
    duration: values.WindowSeconds = 60
    """The capture window's length, as 60 or "1m"."""
    aperture: Name | None = None
    """What to point at the target of --over, such as SBAND_SDR or IPI."""

    @property
    def window_type(self) -> str:
        return f"PAYLOAD_{self.payload}"

    def command(self, parameters: Mapping[str, str]) -> list[str]:
        """`run` with the parameters filled in. The script on the sensor's payload fills in {output}."""
        values = {**parameters, "output": "{output}"}
        return [re.sub(r"{(\w+)}", lambda name: values.get(name[1], name[0]), word) for word in self.run]

    @field_validator("run")
    @classmethod
    def _writes_output(cls, run: list[str]) -> list[str]:
        if not any("{output}" in word for word in run):
            raise InvalidValue(
                'does not hold "{output}", so the capture would not reach the GPU',
                'Put it where the command takes its file: ["rfcollect", "-w", "{output}", "-S", "0"].',
            )
        return run


class ReferenceSpec(StrictTable):
    """An output that a rehearsal must match."""

    output: Name
    """The downlinked file's name, without the run id."""
    file: values.JobPath
    """The file on the ground to compare it with."""
    tolerance: Annotated[float, Field(ge=0, strict=True)] = 0
    """A number may differ by this share of its reference value, or of its column's median size if larger."""


class ModelSpec(StrictTable):
    """A trained network. Only its rounded weights and a list of its layers fly."""

    file: values.GroundPath
    """The ONNX file."""
    samples: values.GroundPath | None = None
    """Typical inputs: a folder of images; or, as the network takes them, a .npy file, or an .npz for several
    inputs. Without them each weight gets 8 bits, and the match is not measured."""
    task: TaskName | None = None
    """What the network is for, which decides how its match is measured. By default it is inferred."""
    classes: list[Name] | None = None
    """The classes' names, in the order of the scores. By default, those in the ONNX file's metadata."""
    bands: values.Bands | None = None
    """Which of an image's bands the network takes, in order, counting from 0."""
    scale: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] | None = None
    """The network gets (pixel * scale - mean) / std. By default, scale brings integers to 0 to 1."""
    mean: values.PerChannel = 0.0
    """One number, or one for each channel."""
    std: values.Divisors = 1.0
    """One number, or one for each channel."""
    budget: values.Bytes | None = None
    """The most that the model may cost to uplink, in bytes or as "75 KB"."""
    update_budget: values.Bytes | None = None
    """The same, for new weights of a model that has been deployed."""
    agreement: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None
    """The least match with the original, such as 0.99: the share of top classes, the mean IoU of masks,
    or the F1 of boxes."""
    snr_db: Annotated[float, Field(ge=0, le=120, strict=True)] | None = None
    """The least ratio of output to error, in decibels. With no budget and no agreement, it is 40."""
    exact: bool = False
    """Send the float32 weights unchanged."""
    train: bool = False
    """Fit the budget by training, which goes much further than rounding. It needs `upmass[train]`."""

    @model_validator(mode="after")
    def _floors_can_be_measured(self) -> Self:
        if (self.agreement or self.snr_db is not None) and not (self.samples or self.exact):
            raise InvalidValue(
                "sets snr_db or agreement, but has no samples to measure that on",
                'Add samples = "samples.npy", or a folder of images.',
            )
        return self

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if self.train and (self.exact or not (self.samples and self.budget)):
            raise InvalidValue(
                "has train = true, which needs samples and a budget, and cannot be exact",
                'Give samples = "samples.npy" and budget = "75 KB", and no `exact`.',
            )
        return self

    def pixel_settings(self) -> dict[str, Any]:
        """Return those of `bands`, `scale`, `mean` and `std` that the job sets."""
        return self.model_dump(include={"bands", "scale", "mean", "std"}, exclude_defaults=True)

    def rounding_settings(self, update: bool) -> dict[str, Any]:
        """The settings whose change calls for a new rounding of a base, or of an update."""
        ignored = {"file", "budget" if update and self.update_budget else "" if update else "update_budget"}
        return self.model_dump(exclude={*ignored, "classes"}, exclude_defaults=True)


class InstalledSpec(StrictTable):
    """What you put on board yourself, which the pre-flight check then accepts."""

    modules: list[Name] = []
    """Python 3 modules."""
    commands: list[Name] = []
    """Commands, such as those in /persist/bin."""


class JobSpec(StrictTable):
    """A job for the GPU payload."""

    model_config = ConfigDict(title=JOB_FILE)

    format: Literal[1] = 1
    """The version of this file's format."""
    name: Name
    """The job's name, which can be any text. Run ids begin with it."""
    duration: values.WindowSeconds = 180
    """The window's length, as 180 or "3m"; 30 s at least."""
    files: list[values.JobPath] = []
    """The files to upload: paths, globs and folders inside the job's folder."""
    kernels: KernelsSpec | None = None
    """Kernels to compile on the ground."""
    models: dict[values.ModelName, ModelSpec] = {}
    """Trained networks, by the names that `nn.load` takes."""
    steps: Annotated[list[StepSpec], Field(min_length=1)]
    """What to run, in order, in a writable copy of the job's files."""
    parameters: dict[values.Identifier, values.Text] = {}
    """Defaults for --set. A step reads each as $PARAM_<name>."""
    outputs: list[values.OutputPath] = []
    """Globs in the job's folder on board, downlinked first when the run ends. A run fails unless it writes
    each. A large folder becomes a tar.gz."""
    optional_outputs: list[values.OutputPath] = []
    """Like `outputs`, but a run passes even if these are missing, empty or lost."""
    allow_secrets: list[values.JobPath] = []
    """Files that may fly although they look like keys or credentials. "upmass.toml" stands for its own values
    and those of --set. The Tasking token and your AWS secret never may."""
    downlink_cap: values.Bytes = 20_000_000
    """The most data that a run downlinks, in bytes or as "5 MB"."""
    held_quota: values.Bytes = 1_000_000_000
    """The most that outputs over the cap may take on board, with those of this job's earlier runs. Unless
    it is set, a run fails if it evicts one that was never fetched."""
    downlink_budget: Annotated[int, Field(ge=0, strict=True)] = 1
    """Passed to the Tasking API, whose documents give it no unit."""
    copy_from: list[CopyFrom] = []
    """Files to copy from other payloads before the window."""
    adcs_config: values.AdcsTable | None = None
    """How the satellite points during the window."""
    installed: InstalledSpec = InstalledSpec()
    """What you put on board yourself."""
    capture: Capture | None = None
    """A window on the radio or the camera, before the GPU's."""
    references: list[ReferenceSpec] = []
    """Outputs that a rehearsal must match."""


def job_schema() -> dict[str, Any]:
    """Return the JSON Schema of `upmass.toml`, which editors use to complete and check the file.

    Returns:
        A draft 2020-12 schema, ready for `json.dump`.
    """
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **JobSpec.model_json_schema()}
