"""Build, with upmass, all that the benchmark needs on the GPU's machine."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from upmass.builder import assemble_release
from upmass.job import load_job
from upmass.kernels import compile_kernels
from upmass.operations.uplink import FOLDER, Packer


def stage(folder: Path) -> None:
    """`job` holds the PTX and the runtime as they fly; `root` a new satellite's disk after the uplink."""
    job = load_job(Path(__file__).with_name("job"))
    with TemporaryDirectory() as cache:
        release = assemble_release(job, compile_kernels(job, Path(cache)))
    release.write(folder / "job")
    upload_plan = Packer(release).plan(None, capture=False)
    uploads = folder / "root" / FOLDER.strip("/")
    uploads.mkdir(parents=True, exist_ok=True)
    for upload in upload_plan.new:
        (uploads / upload.name).write_bytes(upload.data)
    window = {"loader": FOLDER.lstrip("/") + upload_plan.loader, "release": release.id}
    (folder / "window.json").write_text(json.dumps(window))
