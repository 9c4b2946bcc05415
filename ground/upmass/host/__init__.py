"""This machine's tools for rehearsals: Python 3.6, bubblewrap, nvcc and NVIDIA's samples."""

from upmass.host.bubblewrap import ISOLATION, sandbox_problem, trial_error
from upmass.host.confined import CONFINED_FOLDER, ConfinedRun, Limits, confinement_problem, run_confined
from upmass.host.install import InstalledCuda, fetch_cuda, fetch_python36
from upmass.host.tools import SAMPLES, SAMPLES_VERSION, TOOLKIT_FOR_GPU, Tools, find_tools, version_of

__all__ = [
    "CONFINED_FOLDER",
    "ISOLATION",
    "SAMPLES",
    "SAMPLES_VERSION",
    "TOOLKIT_FOR_GPU",
    "ConfinedRun",
    "InstalledCuda",
    "Limits",
    "Tools",
    "confinement_problem",
    "fetch_cuda",
    "fetch_python36",
    "find_tools",
    "run_confined",
    "sandbox_problem",
    "trial_error",
    "version_of",
]
