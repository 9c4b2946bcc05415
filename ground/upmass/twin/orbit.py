"""Made-up orbits for the twin's satellites: sun-synchronous, about 510 km up, each in its own plane."""

from datetime import UTC, datetime

from sgp4.io import compute_checksum


def make_tle(name: str, norad_id: str, epoch: float) -> str:
    """Return a satellite's TLE in the three-line form that Spire serves."""
    time = datetime.fromtimestamp(epoch, UTC)
    day = time.timetuple().tm_yday + epoch % 86400 / 86400
    node, anomaly = int(norad_id) * 47 % 360, int(norad_id) * 101 % 360
    lines = (
        f"1 {norad_id}U 99001A   {time:%y}{day:012.8f}  .00000000  00000-0  10000-4 0    1",
        f"2 {norad_id}  97.4500 {node:8.4f} 0010000  90.0000 {anomaly:8.4f} 15.19000000    1",
    )
    return f"0 {name}\n" + "".join(f"{line}{compute_checksum(line)}\n" for line in lines)
