"""Refuses runs that would find their capture gone, or would evict another run's.

These functions do no I/O. They repeat the rules by which `capture.sh` and `upmass_onboard/inputs.py` delete
old captures.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from upmass.core.errors import InputError
from upmass.core.times import iso, utc
from upmass_onboard.inputs import QUOTA_BYTES

# How many of a job's captures the sensor's payload keeps, the present one included.
ON_SENSOR = 4


@dataclass(frozen=True)
class StoredCapture:
    """A capture on the GPU's payload."""

    run_id: str
    job: str
    bytes: int


@dataclass(frozen=True)
class CaptureRun:
    """A run, still to come, that takes a capture or works on an earlier one."""

    run_id: str
    job: str
    start: int
    """When its GPU window opens."""
    source: str
    """The run whose capture it reads, which may be itself."""
    capture_start: int | None = None
    expected_bytes: int = 0
    """The size of its job's latest capture, or 0 if none is known."""
    is_new: bool = False
    """Whether this command would pay for its window."""


@dataclass(frozen=True)
class Eviction:
    reader: CaptureRun
    evictor: CaptureRun
    rule: str


def require_capture(run_id: str, gone_by: str | None, has_failed: bool) -> None:
    """Raise if the capture failed or is gone. `gone_by` is a run whose result shows that it is gone."""
    hint = "Drop --input-from to take a new capture, or name one that `upmass files` lists."
    if has_failed:
        raise InputError(f"The capture of {run_id} failed, so no step would run on it.", hint)
    if gone_by:
        raise InputError(f"The capture of {run_id} is not on board, by the result of {gone_by}.", hint)


def require_no_eviction(stored: list[StoredCapture], runs: list[CaptureRun]) -> None:
    """Refuse new runs that cause an eviction. `stored` has the most recently used capture first.

    An eviction that would happen without the new runs is no reason to refuse them.
    """
    anyway = {each.reader for each in evictions(stored, [run for run in runs if not run.is_new])}
    for each in evictions(stored, runs):
        if each.reader in anyway:
            continue
        reader, evictor = each.reader, each.evictor
        name = "a new run" if reader.is_new else reader.run_id
        capture = "its own capture" if reader.source == reader.run_id else f"the capture of {reader.source}"
        if reader.is_new and not evictor.is_new:
            hint = (
                f"Give a --start before {iso(evictor.start)}, cancel {evictor.run_id}, or take a new capture."
            )
        elif reader.is_new:
            hint = "Space the captures so that each one's GPU window comes before the next."
        else:
            hint = f"Give a --start after {iso(reader.start)}, or move or cancel {reader.run_id}."
        raise InputError(
            f"At {utc(reader.start)} {name} needs {capture}, which the capture at"
            f" {utc(evictor.capture_start or evictor.start)} would evict: {each.rule}.",
            hint,
        )


def evictions(stored: list[StoredCapture], runs: list[CaptureRun]) -> list[Eviction]:
    return [*_on_sensor(runs), *_on_gpu(stored, runs)]


def _on_sensor(runs: list[CaptureRun]) -> Iterator[Eviction]:
    """Find the captures that the sensor would delete before their own GPU window has copied them."""
    captures = sorted((run for run in runs if run.capture_start), key=lambda run: run.capture_start or 0)
    for job in dict.fromkeys(run.job for run in captures):
        own = [run for run in captures if run.job == job]
        for reader, evictor in zip(own, own[ON_SENSOR:], strict=False):
            if (evictor.capture_start or 0) < reader.start:
                yield Eviction(reader, evictor, f"the sensor's payload keeps {ON_SENSOR} captures of a job")


def _on_gpu(stored: list[StoredCapture], runs: list[CaptureRun]) -> Iterator[Eviction]:
    kept = {capture.run_id: capture for capture in reversed(stored)}  # the least recently used first
    evictors: dict[str, CaptureRun] = {}
    for run in sorted(runs, key=lambda run: run.start):
        if evictor := evictors.get(run.source):
            rule = f"the board keeps {QUOTA_BYTES:,} bytes of a job's captures, and {evictor.job}'s latest"
            yield Eviction(run, evictor, f"{rule} had {evictor.expected_bytes:,}")
        elif run.source != run.run_id and run.source in kept:
            kept[run.source] = kept.pop(run.source)
        elif run.source == run.run_id:
            total = run.expected_bytes
            for capture in [each for each in reversed(kept.values()) if each.job == run.job]:
                total += capture.bytes
                if total > QUOTA_BYTES:
                    evictors[kept.pop(capture.run_id).run_id] = run
            kept[run.run_id] = StoredCapture(run.run_id, run.job, run.expected_bytes)


def unknown_size_notes(runs: list[CaptureRun]) -> Iterator[str]:
    """Warn of each eviction that cannot be ruled out because no result has given the captures' size."""
    by_id = {run.run_id: run for run in runs}
    for reader in runs:
        source = by_id.get(reader.source)
        if source and not source.expected_bytes:
            since = [r for r in runs if r.capture_start and source.start <= r.start < reader.start]
            since = [run for run in since if run.job == source.job]
            if len(since) > 1 and any(run.is_new for run in [reader, *since]):
                yield (
                    f"No result gives the size of this job's captures yet. If they are over"
                    f" {QUOTA_BYTES // len(since):,} bytes each, that of {source.run_id} will be evicted"
                    f" before {reader.run_id} needs it."
                )
