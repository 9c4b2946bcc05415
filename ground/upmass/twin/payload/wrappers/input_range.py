"""Fails a rehearsal's step if a network's input is scaled differently from its samples.

`upmass_onboard.nn` runs this file from where the twin puts it, so it costs no uplink.

A single frame may be dark, blank or cloudy, so it proves nothing about the scaling. All inputs that were made
with the same scaling are therefore judged together, when the process exits.
"""

import atexit
import math
from array import array
from typing import Any, Dict

from upmass_onboard.record import emit

PIECE = 1 << 16
# Checking is slow, so it stops after this many values if none has shown a fault.
ENOUGH = 1 << 20
# This share of the values may lie far outside the samples' range, since a few hot pixels do no harm.
MOST_BEYOND = 0.05


class Seen:
    """The values that one input of one network was given. `tiles` is None for a direct call."""

    def __init__(self, net: Any, number: int, tiles: Any) -> None:
        self.name, self.from_frames = net.name, tiles is not None
        self.whole, self.typical = net.input_ranges[number], net.typical_ranges[number]
        low, high = min(self.whole[0], 0), max(self.whole[1], 0)
        self.lowest, self.highest = low - (high - low) / 2, high + (high - low)
        self.dark = self.whole[0] + (self.typical[1] - self.whole[0]) / 8
        self.least, self.greatest, self.count, self.beyond = math.inf, -math.inf, 0, 0
        # Padding, a frame's empty border and a warm-up hold zero or black, which say nothing of the scaling.
        self.blank = {0.0}
        # What the darkest and the brightest pixel that the frame could hold would become.
        self.black, self.white = -math.inf, math.inf
        self.depth_in_doubt = False
        if tiles:
            frame = tiles.frame
            offsets = array("f", [offset for _, offset, _ in tiles.levels])
            self.blank.update(offsets)
            if "uint" in frame.dtype:
                ends = [*offsets, *(gain * frame.full_scale + offset for gain, offset, _ in tiles.levels)]
                self.black, self.white = min(ends), max(ends)
            # A 16-bit file often holds only 12-bit values, with nothing in the file to say so.
            self.depth_in_doubt = tiles.scale is None and net.samples_full_scale != frame.full_scale > 32766

    def add(self, x: Any) -> None:
        flat = x.reshape(-1)
        for start in range(0, flat.size, PIECE):
            if self.count >= ENOUGH and not self.fault():
                return
            piece = flat[start : start + PIECE].copy_to_host()
            values = [value for value in piece if value not in self.blank and not math.isnan(value)]
            if values:
                least, greatest = min(values), max(values)
                self.least, self.greatest = min(self.least, least), max(self.greatest, greatest)
                self.count += len(values)
                if least < self.lowest or greatest > self.highest:
                    self.beyond += sum(not self.lowest <= value <= self.highest for value in values)

    def fault(self) -> str:
        """Return what is wrong and how to fix it, with %s for the samples' range, or "" if all is well."""
        cure = (
            f"Give scale, mean and std only under [models.{self.name}] in upmass.toml"
            if self.from_frames
            else "Scale what you pass to the model as its samples were scaled"
        )
        if not self.count:
            return ""
        if self.beyond > MOST_BEYOND * self.count:
            return f"lies far outside %s. {cure}; or add samples that are like this input."
        if self.white < self.dark:
            return f"is far darker than %s, and even white would be only {self.white:.3g}. {cure}."
        if self.depth_in_doubt and self.greatest < self.dark:
            return (
                "is far darker than %s. The frame was taken to have 16 bits: give the scale that it needs, "
                "such as scale=1/4095 for 12 bits, or scale=1/65535 if it really is that dark."
            )
        # If the scaling is unknown, the only sure sign of missing normalisation is an input that spans 0 to
        # 1.
        fills_one = 0 < self.least < 0.1 and 0.9 < self.greatest < 1.001 and self.whole[1] > 1.5
        if self.typical[0] < -0.5 and (self.black >= 0 or (self.black == -math.inf and fills_one)):
            return f"is not normalised to %s. {cure}."
        return ""

    def judge(self) -> None:
        if self.fault():
            samples = f"the range of its samples, from {self.whole[0]:g} to {self.whole[1]:g}"
            found = f"The input of model {self.name}, from {self.least:.3g} to {self.greatest:.3g}"
            emit(fault=f"{found}, {self.fault() % samples}")


_seen: Dict[Any, Seen] = {}


def watch(net: Any, inputs: Any, tiles: Any) -> None:
    """Record a network's inputs. `tiles` cut them from a frame, or is None if the job passed them itself."""
    for number, x in enumerate(inputs[: len(net.input_ranges)]):
        key = net.name, number, tiles and (tiles.levels, tiles.scale, tiles.frame.full_scale)
        if key not in _seen:
            _seen[key] = Seen(net, number, tiles)
            atexit.register(_seen[key].judge)
        _seen[key].add(x)
