"""What `check` and `build` return: the facts of a job that is fit to fly."""

from pydantic import BaseModel

from upmass.builder import BuiltJob
from upmass.core.board import is_placeholder
from upmass.core.errors import Problem
from upmass.core.times import DAY
from upmass.operations import SECONDS_PER_BYTE, FileSent, UploadPlan


class KernelFacts(BaseModel):
    """One compiled kernel.

    Attributes:
        name: The name that `gpu.kernel` takes.
        signature: Its argument types.
        registers: The registers that one thread uses on the board's GPU.
        shared_bytes: The static shared memory that one block uses.
        bytes: The size of its PTX.
    """

    name: str
    signature: str
    registers: int
    shared_bytes: int
    bytes: int


class ModelFacts(BaseModel):
    """One network, as it flies.

    Attributes:
        name: The name that `nn.load` takes.
        bytes: What it costs to uplink to a new satellite: its layers, its base and all its updates.
        days: The same, in days of uplink.
        update_bytes: The bytes of each update, oldest first. A satellite needs only those that it lacks.
        input_shapes: The input that the next two figures are for.
        multiply_adds: The work of its convolutions and matrix products.
        memory_bytes: Its weights and tensors on board, without cuDNN's own memory.
        exact: Whether its weights are float32, unchanged.
        snr_db: The ratio of float32's output to the error, in decibels. None if it was not measured.
        agreement: The share of top classes, the mean IoU of masks or the F1 of boxes, against float32's.
        samples: How many samples those two were measured on. The rounding did not use them.
        task: By which `agreement` was measured: `classify`, `segment` or `detect`.
        interval: Where `agreement`, or else `snr_db`, lies for all such samples, with 95% confidence.
        boxes: For a detector: the original's boxes, how many of them were kept, and how many were added.
    """

    name: str
    bytes: int
    days: float
    update_bytes: list[int]
    input_shapes: list[list[int]]
    multiply_adds: int
    memory_bytes: int
    exact: bool
    snr_db: float | None
    agreement: float | None
    samples: int
    task: str | None = None
    interval: tuple[float, float] | None = None
    boxes: tuple[int, int, int] | None = None


class Built(BaseModel):
    """A job that is fit to fly.

    Attributes:
        job: The job's name.
        release: The id of its release.
        uplink_bytes: What it costs to send to a satellite that has none of its files.
        files: Each file that flies, with its share of those bytes.
        kernels: Its compiled kernels.
        warnings: What may go wrong, but does not stop it from flying.
        models: Its networks.
        deployable: False while the capture command is a PLACEHOLDER: the job can only be rehearsed.
    """

    job: str
    release: str
    uplink_bytes: int
    files: list[FileSent]
    kernels: list[KernelFacts]
    warnings: list[Problem]
    models: list[ModelFacts] = []
    deployable: bool = True


def describe_built(built: BuiltJob, uploads: UploadPlan) -> Built:
    capture = built.job.spec.capture
    return Built(
        deployable=not (capture and is_placeholder(capture.run)),
        job=built.release.job,
        release=built.release.id,
        uplink_bytes=uploads.size,
        files=uploads.files,
        kernels=[KernelFacts(**vars(kernel), bytes=len(kernel.ptx)) for kernel in built.kernels],
        warnings=built.warnings,
        models=[
            ModelFacts(
                **vars(model),
                **vars(model.match),
                bytes=model.total_bytes,
                days=round(model.total_bytes * SECONDS_PER_BYTE / DAY, 2),
            )
            for model in built.models
        ],
    )
