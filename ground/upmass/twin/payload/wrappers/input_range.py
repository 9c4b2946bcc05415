"""Fails a rehearsal's step if a network's input lay far outside the range of its samples.

`upmass_onboard.nn` runs this file where a twin has put it, so it costs no uplink. What is at fault is the way
that pixels become the input. So all that reached a network in one way is judged together, as the process
ends, and one dark tile among others fails nothing.
"""

import atexit
import math
from typing import Any, Dict, Sequence

from upmass_onboard.record import emit

PIECE = 1 << 16
# After this many values with no sign of a fault, the job is left to run at its own speed.
ENOUGH = 1 << 20
# A few hot pixels do no harm.
MOST_BEYOND = 0.05


class Seen:
    """The values that one input of one network was given."""

    def __init__(self, name: str, whole: Sequence[float], typical: Sequence[float], cure: str) -> None:
        self.name, self.whole, self.typical, self.cure = name, whole, typical, cure
        # Zero is what padding holds, so it is never far.
        low, high = min(whole[0], 0), max(whole[1], 0)
        self.lowest, self.highest = low - (high - low) / 2, high + (high - low)
        self.least, self.greatest, self.count, self.beyond = math.inf, -math.inf, 0, 0

    def add(self, x: Any) -> None:
        flat = x.reshape(-1)
        for start in range(0, flat.size, PIECE):
            if self.count >= ENOUGH and not self.fault():
                return
            values = flat[start : start + PIECE].copy_to_host()
            if math.isnan(sum(values)):
                values = [value for value in values if not math.isnan(value)]
            # A job may warm a network up on zeros.
            if any(values):
                least, greatest = min(values), max(values)
                self.least, self.greatest = min(self.least, least), max(self.greatest, greatest)
                self.count += len(values)
                if least < self.lowest or greatest > self.highest:
                    self.beyond += sum(not self.lowest <= value <= self.highest for value in values)

    def fault(self) -> str:
        if self.beyond > MOST_BEYOND * self.count:
            return "lies far outside"
        if self.least < self.greatest:
            # A mistake can also squeeze the input into a corner of the range, where no typical sample lies.
            if self.greatest < self.whole[0] + (self.typical[1] - self.whole[0]) / 8:
                return "is far darker than"
            if self.typical[0] < -0.5 and self.least >= 0 and self.greatest <= 1.001:
                return "looks unnormalised beside"
        return ""

    def judge(self) -> None:
        if self.fault():
            emit(
                fault=f"The input of model {self.name}, from {self.least:.3g} to {self.greatest:.3g}, "
                f"{self.fault()} the range of its samples, from {self.whole[0]:g} to {self.whole[1]:g}. "
                f"{self.cure}; or rehearse on an input that is like the samples."
            )


_seen: Dict[Any, Seen] = {}


def watch(net: Any, inputs: Sequence[Any], levels: Any) -> None:
    """`levels` is how `frames` made the input from pixels, or None if the job called the network itself."""
    for number, (x, whole, typical) in enumerate(zip(inputs, net.input_ranges, net.typical_ranges)):
        key = net.name, number, levels
        if key not in _seen:
            cure = (
                f"Give scale, mean and std only under [models.{net.name}] in upmass.toml"
                if levels
                else "Scale what you pass to the model as its samples were scaled"
            )
            _seen[key] = Seen(net.name, whole, typical, cure)
            atexit.register(_seen[key].judge)
        _seen[key].add(x)
