"""The whole loop from Python: check, deploy, wait, pull and review, on a twin.

    python examples/python_loop.py OUT_DIR

`fly` is the same for a real satellite: give it `upmass.Settings()`, and nothing to skip ahead with.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import upmass

JOB = Path(__file__).parent / "hello"


def fly(
    satellite: str, out: Path, settings: upmass.Settings, skip_ahead: Callable[[], None] = lambda: None
) -> list[upmass.Report]:
    built = upmass.check(JOB, settings=settings)
    print(f"{built.job} passes its checks, and uplinks at most {built.uplink_bytes:,} bytes")

    # Parameters travel with the window, so the second run uploads nothing.
    runs = []
    for name in ("Earth", "Moon"):
        (run,) = upmass.deploy(satellite, JOB, parameters={"name": name}, settings=settings).runs
        print(f"{run.run_id} is {run.state}, after {run.uplink_bytes:,} bytes of uplink")
        runs.append(run)

    skip_ahead()
    reports = [upmass.wait(run.run_id, timeout="3d", settings=settings) for run in runs]
    upmass.pull(satellite, out, settings=settings)
    for report in reports:
        upmass.write_html(report, out / f"{report.run_id}.html")
        print(f"{report.run_id}: {report.verdict}", *(cause.message for cause in report.causes))
        for greeting in out.rglob(f"*{report.run_id}_hello.txt"):
            print(greeting.read_text(encoding="utf-8"), end="")
    return reports


def main() -> None:
    parser = argparse.ArgumentParser(description="Fly the hello job twice on a twin.")
    parser.add_argument("out", type=Path, help="for the downlinked files and the reports")
    out = parser.parse_args().out
    try:
        with upmass.start_twin() as twin, tempfile.TemporaryDirectory() as home:
            reports = fly("FM1", out, twin.settings(Path(home)), twin.advance_until_idle)
    except upmass.UpmassError as error:
        raise SystemExit(str(error)) from None
    raise SystemExit(any(report.verdict != "pass" for report in reports))


if __name__ == "__main__":
    main()
