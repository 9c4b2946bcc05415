"""The program that conda.py runs. It drives rattler, and prints the bytes downloaded as "DONE of TOTAL".

It is a process of its own because rattler's threads cannot be stopped otherwise, and because a caller such
as a notebook may already be running an event loop. Its caches go into the current folder.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


class _Downloads:
    """Counts the downloaded bytes of each package.

    rattler passes the value that each `on_..._start` method returns to the later calls for that package.
    """

    def __init__(self) -> None:
        self.done: dict[int, int] = {}
        self.total = 1

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.done[download_idx] = progress


async def _report(downloads: _Downloads) -> None:
    while True:
        try:
            print(f"{sum(downloads.done.copy().values())} of {downloads.total}", flush=True)
        except OSError:  # upmass was killed, so stop downloading
            os._exit(1)
        await asyncio.sleep(0.2)


async def _create(specs: list[str], leave_out: list[str], prefix: str, runs_at: str) -> None:
    downloads = _Downloads()
    reporting = asyncio.create_task(_report(downloads))
    # The user's rattler configuration may name a mirror, a proxy or certificates.
    config = rattler.Config.load_from_default_locations("rattler")
    client = rattler.Client.from_config(config, max_retries=1)
    solved = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway.from_config(config, Path("repodata").absolute(), client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = [record for record in solved if record.name.normalized not in leave_out]
    downloads.total += sum(record.size or 0 for record in records)
    await rattler.install(
        records,
        prefix,
        cache_dir=Path("packages").absolute(),
        execute_link_scripts=False,
        client=client,
        reporter=downloads,  # type: ignore[arg-type]  # rattler skips the methods that a reporter lacks
        alternative_target_prefix=runs_at,
    )
    reporting.cancel()


if __name__ == "__main__":
    try:
        asyncio.run(_create(**json.loads(sys.argv[1])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    # A normal exit would shut down the interpreter while rattler's threads are still running.
    os._exit(0)
