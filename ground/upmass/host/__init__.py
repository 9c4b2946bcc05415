"""This machine's tools for rehearsals: Python 3.6, bubblewrap, nvcc and NVIDIA's samples."""

from upmass.host.bubblewrap import ISOLATION, sandbox_problem, trial_error
from upmass.host.install import InstalledCuda, fetch_cuda, fetch_python36
from upmass.host.tools import SAMPLES, SAMPLES_VERSION, TOOLKIT_FOR_GPU, Tools, find_tools, version_of

__all__ = [
    "ISOLATION",
    "SAMPLES",
    "SAMPLES_VERSION",
    "TOOLKIT_FOR_GPU",
    "InstalledCuda",
    "Tools",
    "fetch_cuda",
    "fetch_python36",
    "find_tools",
    "sandbox_problem",
    "trial_error",
    "version_of",
]
