"""Every benchmark that needs no GPU. Run it on an idle machine.

python benchmarks/ground.py
"""

import os
import subprocess
import sys
from pathlib import Path

NAMES = [
    "start_up",
    "uplink",
    "fleet",
    "emulator",
    "capture",
    "networks",
    "review",
    "pull",
    "mission",
    "campaigns",
]
# Each starts servers of its own on loopback. These are so that a slip could reach nothing else.
NOWHERE = {
    "UPMASS_API_URL": "http://127.0.0.1:9",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "benchmark",
    "AWS_SECRET_ACCESS_KEY": "benchmark",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def main() -> None:
    failed = []
    for name in NAMES:
        print(f"\n== {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script], env=os.environ | NOWHERE).returncode:
            failed.append(name)
    sys.exit(f"Missed a limit, or could not run: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
