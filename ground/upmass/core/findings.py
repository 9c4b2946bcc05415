"""The kinds of finding in a rehearsed kernel that a job may allow, under `[kernels.allow]`."""

from typing import Literal, get_args

FindingKind = Literal["out-of-bounds", "negative-index", "assert", "race", "unwritten"]
FINDING_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)
