"""A release: every file that a run needs on board. Its id is the hash of their list, the manifest."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from upmass.builder import runtime
from upmass.builder.build_folder import write_build
from upmass.core.progress import SILENT, Progress
from upmass.job import Capture, Job, JobFile
from upmass.kernels import CompiledKernel
from upmass.networks import CompiledModel
from upmass_onboard.loader import digest

MANIFEST = "(file list)"
# The kernel that each of these modules launches on board.
FRAME_KERNELS = {"frames": "nn_cut", "nn_maps": "nn_paste", "nn_detect": "nn_candidates"}

_TOOLS = {
    "nvprof": ["nvprof", "--profile-child-processes"],
    # Without this option it exits 0 whatever it finds.
    "cuda-memcheck": ["cuda-memcheck", "--error-exitcode", "1"],
}


class PlannedStep(BaseModel, extra="allow"):
    """A step as the runner reads it: the job file's, with `tool` as the words to put before `run`."""

    name: str
    run: list[str]
    needs: list[str] = []
    timeout: int | None = None
    env: dict[str, str] = {}
    continue_on_failure: bool = False
    ignore_log: bool = False
    tool: list[str] = []


class RunPlan(BaseModel, extra="allow"):
    """What the runner on board does with a release's files, and what the job asks of its windows.

    Only the fields that were given are stored, so that a new optional field changes no release's id.
    """

    name: str
    cap: int
    """The most bytes that a run may send down."""
    steps: list[PlannedStep]
    parameters: dict[str, str] = {}
    outputs: list[str] = []
    optional_outputs: list[str] = []
    held_quota: int | None = None
    # The window's settings are stored here too, so that changing them makes a new release, and a rollback
    # restores them.
    downlink_budget: int = 1
    copy_from: list[dict[str, str]] = []
    adcs_config: dict[str, Any] | None = None
    capture: Capture | None = None


@dataclass(frozen=True)
class Release:
    plan: RunPlan
    files: dict[str, JobFile]
    """By path: `job/...` for the job's own files and its kernels, `lib/...` for upmass's runtime."""

    @property
    def job(self) -> str:
        return self.plan.name

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: digest(file.data) for path, file in self.files.items()}

    @cached_property
    def manifest(self) -> bytes:
        return self.manifest_with(self.hashes)

    def manifest_with(self, hashes: dict[str, str]) -> bytes:
        """Return the manifest that this release would have if its files had these hashes, given by path."""
        executable = {path for path, file in self.files.items() if file.executable}
        listing = {path: [key, int(path in executable)] for path, key in hashes.items()}
        document = {"format": 1, "plan": self.plan.model_dump(exclude_unset=True), "files": listing}
        return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()

    @cached_property
    def id(self) -> str:
        return digest(self.manifest)

    @cached_property
    def blobs(self) -> dict[str, tuple[str, bytes]]:
        """Everything that the board needs, by hash: a path and the content. Equal files count once."""
        found = {self.hashes[path]: (path, file.data) for path, file in sorted(self.files.items())}
        return {**found, self.id: (MANIFEST, self.manifest)}

    @classmethod
    def restore(cls, manifest: bytes, content: Callable[[str], bytes]) -> "Release":
        document = json.loads(manifest)
        files = {path: JobFile(content(key), bool(mode)) for path, (key, mode) in document["files"].items()}
        return cls(RunPlan(**document["plan"]), files)

    def write(self, folder: Path, progress: Progress = SILENT) -> list[Path]:
        """Write the job's files as its steps will see them, with our modules beside them for its imports."""
        files = {folder / path.partition("/")[2]: file for path, file in sorted(self.files.items())}
        write_build(folder, files, progress)
        return list(files)


def hashes_in(manifest: bytes) -> dict[str, str]:
    """The hash of each file that a manifest lists, by path, and the hash of the manifest itself."""
    listed = {path: key for path, (key, _) in json.loads(manifest)["files"].items()}
    return {**listed, MANIFEST: digest(manifest)}


def assemble_release(
    job: Job, kernels: Iterable[CompiledKernel], models: Iterable[CompiledModel] = ()
) -> Release:
    spec = job.spec
    steps = [step.model_dump(exclude_defaults=True) for step in spec.steps]
    kernels = list(kernels)
    # The emulator reads UPMASS_ALLOW for kernels that are built on board, which have no header from upmass.
    compiled = {kernel.name for kernel in kernels}
    allowed = {
        name: kinds
        for name, kinds in (spec.kernels.allow if spec.kernels else {}).items()
        if name not in compiled
    }
    for step in steps:
        if allowed:
            step["env"] = {**step.get("env", {}), "UPMASS_ALLOW": json.dumps(allowed, separators=(",", ":"))}
        if "tool" in step:
            step["tool"] = _TOOLS[step["tool"]]
    given = spec.model_dump(mode="json", include=set(RunPlan.model_fields), exclude_defaults=True)
    # Store the quota even if it equals the default: the runner acts differently when the job has set it.
    given |= spec.model_dump(include={"held_quota"}, exclude_unset=True)
    plan = RunPlan.model_validate({**given, "cap": spec.downlink_cap, "steps": steps})
    own = {**job.files, **{kernel.path: JobFile(_as_uploaded(kernel, job), False) for kernel in kernels}}
    own |= {path: JobFile(data, False) for model in models for path, data in model.files.items()}
    files = {f"job/{path}": file for path, file in own.items()}
    return Release(plan, files | runtime.runtime_files(modules_used(plan, files)))


def _as_uploaded(kernel: CompiledKernel, job: Job) -> bytes:
    """Add the job's `[kernels.allow]` to the PTX's header, since a twin sees only the uploaded bytes."""
    allowed = job.spec.kernels.allow.get(kernel.name) if job.spec.kernels else None
    if not allowed:
        return kernel.ptx
    line, _, body = kernel.ptx.partition(b"\n")
    header = {**json.loads(line.removeprefix(b"//")), "allow": sorted(set(allowed))}
    return b"//" + json.dumps(header, separators=(",", ":")).encode() + b"\n" + body


def modules_used(plan: RunPlan, files: dict[str, JobFile]) -> set[str]:
    """The modules of `upmass_onboard` that a job's own files and commands name."""
    code = [file.data for path, file in files.items() if path.startswith("job/")]
    code += [word.encode() for step in plan.steps for word in step.run]
    return runtime.modules_for(code) | ({"inputs"} if plan.capture else set())
