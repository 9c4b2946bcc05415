"""Check, then time, each library kernel beside its peers and a device-to-device copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from gpubench.peers import Peer
from gpubench.works import Work, works
from upmass_onboard import gpu

REPEATS = 20
PAST_ANY_CACHE = 2**28  # elements


@dataclass(frozen=True)
class Row:
    """Bandwidths are in GB/s."""

    label: str
    ms: float
    ours: float
    copy: float
    peers: dict[str, float]
    met: bool | None  # None: the target needs a peer, and there is none


def median_ms(run: Callable[[], object], before: Callable[[], object]) -> float:
    """Nothing waits between repeats, so the GPU is still busy when Python queues the next."""
    marks = [(gpu.event(), gpu.event()) for _ in range(3 + REPEATS)]
    for start, end in marks:
        before()
        start.record()
        run()
        end.record()
    return median(float(start.elapsed_time(end) or "nan") for start, end in marks[3:])


def measure(height: int, width: int, peers: list[Peer]) -> Iterator[Row]:
    size = height * width
    before: Callable[[], object] = lambda: None  # noqa: E731
    if size < PAST_ANY_CACHE:
        # Reading a large array empties the cache, as a frame would on a Tegra.
        before = partial(gpu.kernel("sum"), gpu.zeros(PAST_ANY_CACHE), gpu.zeros(1))
    source = gpu.to_device(np.random.default_rng().random(size, np.float32))
    copy = partial(gpu.device_array(size).copy_to_device, source)
    for work in works(height, width):
        arrays = [*map(gpu.to_device, work.inputs)]
        arrays.append(gpu.device_array(work.expected.shape, work.expected.dtype.name))
        timed = partial(_checked_ms, work, arrays[-1], before)
        ms = timed("upmass", partial(_launch, work, arrays))
        rates = {}
        for peer in peers:
            shared = [peer.share(array) for array in arrays]
            fastest = min(timed(peer.name, partial(way, *shared)) for way in peer.ways[work.kernel])
            rates[peer.name] = work.nbytes / fastest / 1e6
        ours, ceiling = work.nbytes / ms / 1e6, 2 * source.nbytes / median_ms(copy, before) / 1e6
        yield Row(work.label, ms, ours, ceiling, rates, _meets(work, ours, ceiling, rates))


def _launch(work: Work, arrays: list[gpu.DeviceArray]) -> None:
    if work.accumulates:
        arrays[-1].fill(0)  # timed, because torch and CuPy clear their result too
    gpu.kernel(work.kernel)(*arrays)


def _checked_ms(
    work: Work, out: gpu.DeviceArray, before: Callable[[], object], who: str, run: Callable[[], Any]
) -> float:
    out.fill(0 if work.accumulates else 77)
    returned = run()
    if returned is None:
        found = out.copy_to_host(np.empty_like(work.expected))
    else:
        found = returned.get() if who == "CuPy" else returned.cpu().numpy()
    if work.tolerance:
        right = np.allclose(found, work.expected, rtol=work.tolerance, atol=0)
    else:
        right = np.array_equal(found, work.expected)
    if not right:
        raise SystemExit(f"{work.label}: {who}'s result differs from numpy's")
    return median_ms(run, before)


def _meets(work: Work, ours: float, copy: float, peers: dict[str, float]) -> bool | None:
    if work.of_copy and not ours >= work.of_copy * copy:
        return False
    if work.of_peer:
        return ours >= work.of_peer * max(peers.values()) if peers else None
    return True
