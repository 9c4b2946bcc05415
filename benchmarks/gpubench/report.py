"""Run every measurement, and print the tables of docs/reference/performance.md."""

from pathlib import Path

from gpubench import bandwidth, latency
from gpubench.peers import Peer, available_peers
from gpubench.tables import VERDICTS, header, line
from upmass_onboard import gpu

FRAME = (3000, 4000)


def report(staged: Path, side: int) -> bool:
    """Whether no target was missed."""
    try:
        name = gpu.device()["name"]
    except (OSError, gpu.CudaError) as error:
        raise SystemExit(f"This benchmark needs an NVIDIA GPU and its driver: {error}") from None
    peers = available_peers()
    print(f"{name}; peers:", ", ".join(f"{peer.name} {peer.version}" for peer in peers) or "none installed")
    verdicts = _bandwidth_table(side, side, peers, judged=True)
    _bandwidth_table(*FRAME, peers, judged=False)
    verdicts += _latency_table(staged, any(peer.name == "numba" for peer in peers))
    return False not in verdicts


def _bandwidth_table(height: int, width: int, peers: list[Peer], *, judged: bool) -> list[bool | None]:
    print(f"\n{width} x {height} elements, in GB/s\n")
    names = [peer.name for peer in peers]
    header("Work", "ms", "upmass", "Copy", *names, "Of copy", "Of best peer", *["Target"] * judged)
    verdicts = []
    for row in bandwidth.measure(height, width, peers):
        rates = [f"{rate:,.0f}" for rate in (row.ours, row.copy, *row.peers.values())]
        of_peer = f"{row.ours / max(row.peers.values()):.2f}" if peers else "-"
        verdict = [VERDICTS[row.met]] * judged
        line(row.label, f"{row.ms:.3f}", *rates, f"{row.ours / row.copy:.2f}", of_peer, *verdict)
        verdicts.append(row.met)
    return verdicts


def _latency_table(staged: Path, with_numba: bool) -> list[bool | None]:
    print()
    header("Time", "upmass", "numba", "Ratio", "At most", "Target")
    verdicts = []
    for label, (ours, theirs), scale, limit in (
        ("one launch, us", latency.launch_seconds(with_numba), 1e6, 0.2),
        ("to the first result, s", latency.first_result_seconds(staged, with_numba), 1, 0.33),
    ):
        met = ours / theirs <= limit if theirs else None
        compared = (f"{theirs * scale:.2f}", f"{ours / theirs:.2f}") if theirs else ("-", "-")
        line(label, f"{ours * scale:.2f}", *compared, str(limit), VERDICTS[met])
        verdicts.append(met)
    return verdicts
