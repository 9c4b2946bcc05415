"""How a capture gets from the sensor's payload to the GPU's: the `copy_from` of the GPU's window."""

from upmass.builder import Release
from upmass.operations.runs import Run
from upmass.operations.uplink import FOLDER
from upmass.operations.uplink.packer import reads_inbox


def capture_copies(run: Run, release: Release) -> list[dict[str, str]]:
    if not run.capture:
        return []
    folder = "/inbox/" if reads_inbox(release) else f"{FOLDER}inputs/"
    return [
        {
            "src_payload": run.capture.type.removeprefix("PAYLOAD_"),
            "src_path": f"{FOLDER}captures/{run.run_id}.{kind}",
            "dst_path": f"{folder}{run.run_id}.{kind}",
        }
        for kind in ("log", "bin")
    ]
