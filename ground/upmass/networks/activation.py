"""An activation function, as the seven numbers that the kernels take. Like `fusing`, it imports no numpy."""

import math
from typing import NamedTuple


class Activation(NamedTuple):
    """y = clip(leaky(curve(x * scale + shift))), and then times x if it is gated.

    `curve` is a `formulas.Curve`, or 0 for none. The defaults leave x unchanged.
    """

    curve: int = 0
    gated: int = 0
    scale: float = 1.0
    shift: float = 0.0
    slope: float = 1.0
    low: float = -math.inf
    high: float = math.inf
