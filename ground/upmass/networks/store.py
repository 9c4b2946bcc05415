"""A model in `compiled/models/NAME/`: its graph, a base, a chain of updates, and a record of their sources.

It imports neither onnx nor numpy, so a job whose models are up to date builds quickly.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from upmass.core.checkout import locate
from upmass.core.disk import write_whole
from upmass.job import TaskName
from upmass.networks.errors import ModelError
from upmass_onboard.loader import digest

# Format 2 added trained models. A model that was only rounded is still written as format 1.
FORMAT = 2
FOLDER = "compiled/models"
RECORD, GRAPH = "model.json", "graph.json"
MAX_MODEL_BYTES = 200_000_000


class Match(BaseModel):
    """How closely a model matches float32, on `samples` that were held out. None means not measured."""

    snr_db: float | None = None
    agreement: float | None = None
    samples: int = 0
    exact: bool = False
    task: TaskName | None = None
    """The task whose metric `agreement` is. If None, it is the share of equal top classes."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of `agreement` if there is one, else of `snr_db`."""
    doubtful: bool = False
    """Agreement is poor, but the outputs may not be classes: neither the job nor the model says they are."""
    boxes: tuple[int, int, int] | None = None
    """The original's boxes, how many of them were kept, and how many others were added."""


class Purpose(BaseModel):
    """What the ONNX file and the samples show about a model's task and inputs."""

    task: TaskName | None = None
    classes: list[str] = []
    class_count: int | None = None
    input_ranges: list[tuple[float, float]] = []
    """The least and the greatest value in each input's samples."""
    typical_ranges: list[tuple[float, float]] = []
    """The medians of each sample's own least and greatest value."""
    samples_full_scale: float | None = None
    """The value of full brightness in the samples, if they are images."""


class ModelVersion(BaseModel):
    """The base, or one update."""

    hash: str
    """The hash of its weights file."""
    sources: dict[str, str]
    """The SHA-256 of the ONNX file and of its external data, by name."""
    settings: dict[str, Any]
    """The settings of the job file that went into it."""
    match: Match
    shapes: list[list[int]]
    """The input for which multiply-adds and memory are reported."""
    purpose: Purpose = Purpose()
    fingerprints: str = ""
    """A short hash of each weight in the ONNX file, with spaces between."""
    trained_on: str = ""
    """A short hash of each sample that it was trained on, with spaces between."""
    deployed: bool = False
    """Whether it went to a real satellite. It is stored here since teammates' ledgers may not know."""


class _Record(BaseModel):
    format: int
    graph: str
    versions: list[ModelVersion]
    channels: str = ""


@dataclass
class Chain:
    """A model's graph and its versions: the base first, then each update. `weights` has a file for each."""

    graph: bytes
    versions: list[ModelVersion]
    weights: list[bytes]
    channels: str = ""
    """For a trained base: which of the ONNX file's channels the graph has, as `channels.as_text` gives it."""

    def first(self, count: int) -> "Chain":
        return Chain(self.graph, self.versions[:count], self.weights[:count], self.channels)

    def files(self) -> dict[str, bytes]:
        """Return the files to upload, by name in the model's folder."""
        return {GRAPH: self.graph} | {f"{number}.weights": data for number, data in enumerate(self.weights)}


def check_size(files: Sequence[Path]) -> None:
    size = sum(file.stat().st_size for file in files)
    if size > MAX_MODEL_BYTES:
        raise ModelError(
            f"{files[0].name} has {size:,} bytes, and the limit is {MAX_MODEL_BYTES // 1_000_000} MB.",
            "Train or distil a smaller network: a day of uplink carries about half a million weights.",
        )


def source_hashes(model: Path, external: Sequence[str]) -> dict[str, str]:
    """Hash the ONNX file and its external data. The ONNX file's key is "", so renaming it changes nothing."""
    files = {"": model} | {name: locate(model.parent, name) for name in external if name}
    files = {name: file for name, file in files.items() if file.is_file()}
    check_size(list(files.values()))
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}


def read(folder: Path) -> Chain | None:
    """Read a model's folder, or return None if it has no model yet.

    A damaged one raises an error rather than being rebuilt, because its versions may already be on board.
    """
    if not (folder / RECORD).exists():
        return None
    hint = f"Restore {FOLDER}/{folder.name} from version control; or delete it, to upload it all again."
    try:
        fields = json.loads((folder / RECORD).read_bytes())
        if fields["format"] > FORMAT:
            raise ModelError(
                f"{FOLDER}/{folder.name} has format {fields['format']}, and this upmass reads {FORMAT}.",
                "Upgrade upmass.",
            )
        record = _Record.model_validate(fields)
        weights = [(folder / f"{number}.weights").read_bytes() for number in range(len(record.versions))]
        chain = Chain((folder / GRAPH).read_bytes(), record.versions, weights, record.channels)
        if weights and list(map(digest, chain.files().values())) == [
            record.graph,
            *(each.hash for each in record.versions),
        ]:
            return chain
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise ModelError(f"A file in {FOLDER}/{folder.name} is missing or damaged.", hint)


def mark_deployed(folder: Path, was_deployed: Callable[[str], bool]) -> None:
    chain = read(folder)
    if chain and (new := [each for each in chain.versions if not each.deployed and was_deployed(each.hash)]):
        for version in new:
            version.deployed = True
        save(chain, folder)


def save(chain: Chain, folder: Path) -> None:
    files = chain.files()
    trained = chain.channels or any(each.settings.get("train") for each in chain.versions)
    record = _Record(
        format=FORMAT if trained else 1,
        graph=digest(chain.graph),
        versions=chain.versions,
        channels=chain.channels,
    )
    try:
        files[RECORD] = record.model_dump_json(indent=1).encode() + b"\n"
        write_whole({folder / name: data for name, data in files.items()})
        for file in folder.glob("*.weights"):
            if file.stem.isdecimal() and file.name not in files:
                file.unlink()
    except OSError as error:
        raise ModelError(
            f"The rounded model cannot be saved in {FOLDER}/{folder.name}: {error.strerror}.",
            "Make the job's folder writable: later updates are rounded against what is kept there.",
        ) from None
