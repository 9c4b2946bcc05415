"""Classify one tile, and record when the answer reached the host."""

import time

from upmass_onboard import gpu, nn, record

scores = nn.load("landcover")(gpu.zeros((1, 3, 64, 64)).fill(0.5)).copy_to_host()
record.figure("clock", time.monotonic(), "s")
assert len(scores) == 10
