"""This machine's tools for rehearsals: Python 3.6, bubblewrap, nvcc and NVIDIA's samples."""

from upmass.host.bubblewrap import ISOLATION, sandbox_problem, trial_error
from upmass.host.install import fetch_python36
from upmass.host.tools import Tools, find_tools

__all__ = ["ISOLATION", "Tools", "fetch_python36", "find_tools", "sandbox_problem", "trial_error"]
