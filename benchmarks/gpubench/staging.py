"""Build, with upmass, all that the benchmark needs on the GPU's machine."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from upmass.builder import Release, build_job
from upmass.operations.uplink import FOLDER, Packer


def write_job(job: Path, folder: Path) -> Release:
    """`job` gets the PTX and the runtime as they fly."""
    with TemporaryDirectory() as cache:
        release = build_job(job, Path(cache)).release
    release.write(folder / "job")
    return release


def stage(job: Path, folder: Path) -> None:
    """Beside `job`, `root` gets a new satellite's disk after the uplink."""
    release = write_job(job, folder)
    upload_plan = Packer(release).plan(None, capture=False)
    uploads = folder / "root" / FOLDER.strip("/")
    uploads.mkdir(parents=True, exist_ok=True)
    for upload in upload_plan.new:
        (uploads / upload.name).write_bytes(upload.data)
    window = {"loader": FOLDER.lstrip("/") + upload_plan.loader, "release": release.id}
    (folder / "window.json").write_text(json.dumps(window))
