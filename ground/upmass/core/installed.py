"""Where the jobs that ship with upmass lie on this machine."""

from pathlib import Path

import upmass_onboard

# The wheel holds them in upmass/jobs. A checkout holds them in payload/.
_IN_WHEEL = Path(__file__).parents[1] / "jobs"
BUNDLED_JOBS = (_IN_WHEEL if _IN_WHEEL.is_dir() else Path(upmass_onboard.__file__).parents[1]).resolve()
