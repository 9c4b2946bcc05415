"""The fault campaign: the real client against the twin, in seeded schedules.

    python tests/campaign/run.py --seeds 0:5000 --workers 2
    python tests/campaign/run.py --seeds 17,204,311     # these alone
    python tests/campaign/run.py --seeds 17 --story     # with what was typed and said
    python tests/campaign/run.py --store                # a team on many machines, with a store

The seed fixes every choice. Only where a timed power cut strikes, and the order of threads, may differ.
The payload is the Python that UPMASS_PYTHON36 names, else this one.
"""

import argparse
import collections
import contextlib
import ctypes
import functools
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from campaign.invariants import Violation
from campaign.schedule import play
from guard import sitecustomize  # noqa: F401  (importing it keeps every connection on loopback)

PR_SET_CHILD_SUBREAPER = 36


def seeds_in(text):
    seeds = []
    for part in text.split(","):
        first, colon, end = part.partition(":")
        seeds += range(int(first), int(end)) if colon else [int(first)]
    return seeds


def start_worker(folder, cores):
    tempfile.tempdir = tempfile.mkdtemp(dir=folder)
    # The client and the twin take turns, and waking a thread on another core costs more than it gains.
    if (core := cores.get()) is not None:
        os.sched_setaffinity(0, [core])
    # A sandbox's processes are orphaned as it ends. Adopting them is the only way to count their CPU time.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def cpu_seconds():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return sum(os.times()[:4])


def attempt(seed, plain, store):
    """The counts of one schedule, its CPU time, its story, and a line on its failure if it had one."""
    python36, began = os.environ.get("UPMASS_PYTHON36"), cpu_seconds()
    try:
        schedule = play(
            seed, Path(tempfile.gettempdir()), python36 and Path(python36), plain=plain, store=store
        )
    except Exception as error:
        kind = "" if isinstance(error, Violation) else f"{type(error).__name__}: "
        return {}, cpu_seconds() - began, traceback.format_exc(-3), f"{kind}{error}"
    counts = {
        "Faults and events": schedule.faults.struck,
        "Invariants checked": schedule.judge.checked,
        "Windows": collections.Counter(window.outcome for window in schedule.twin.history.windows),
        "Deploys to a pass, once faults stopped": {str(schedule.deploys_to_a_pass): 1},
    }
    return counts, cpu_seconds() - began, "\n".join(schedule.story), None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=seeds_in, default="0:5000", help="FIRST:END, or several with commas")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--story", action="store_true", help="print each schedule's story")
    parser.add_argument("--plain", action="store_true", help="draw no quirks for the service")
    parser.add_argument("--store", action="store_true", help="a team shares a store, and deploys at once")
    parser.add_argument("--quiet", action="store_true", help="leave out the counts of faults and checks")
    options = parser.parse_args()
    seeds, say = options.seeds, functools.partial(print, flush=True)
    workers, own = min(options.workers, len(seeds)), sorted(os.sched_getaffinity(0))
    cores = multiprocessing.Queue()
    for index in range(workers):
        cores.put(own[index % len(own)] if workers >= len(own) else None)

    totals, failed, cpu = collections.defaultdict(collections.Counter), collections.defaultdict(list), 0
    began = time.monotonic()
    with (
        # In memory where possible, since each write to a ledger waits for the disk.
        tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder,
        ProcessPoolExecutor(workers, initializer=start_worker, initargs=(folder, cores)) as pool,
    ):
        futures = {pool.submit(attempt, seed, options.plain, options.store): seed for seed in seeds}
        try:
            for done, future in enumerate(as_completed(futures), 1):
                counts, seconds, story, failure = future.result()
                cpu += seconds
                for title, counter in counts.items():
                    totals[title].update(counter)
                if options.story:
                    say(story)
                if failure:
                    failed[failure.partition(":")[0]].append(futures[future])
                    say(f"Seed {futures[future]} fails. {' '.join(failure.split())[:220]}")
                if done % 250 == 0:
                    say(f"{done} of {len(seeds)}, {sum(map(len, failed.values()))} failed", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    for title, counter in () if options.quiet else totals.items():
        say(f"\n{title}", *(f"{count:8,}  {name}" for name, count in sorted(counter.items())), sep="\n")
    say(f"\n{len(seeds):,} schedules in {time.monotonic() - began:.0f} s, {cpu / len(seeds):.2f} CPU s each.")
    for kind, found in failed.items():
        say(f"{len(found)} failed, {kind}: --seeds {','.join(map(str, sorted(found)))}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
