"""Imitates the CUDA libraries' ctypes interface by calling the server. Python 3.6, standard library only."""

from .connection import CallError
from .cudnn import EXECUTION_FAILED, Cudnn
from .driver import Driver
from .library import EmulatedLibrary
from .toolkit import CUBLAS_EXECUTION_FAILED, CUFFT_EXEC_FAILED, Blas, Fft

LIBRARIES = {
    "libcuda": EmulatedLibrary(Driver()),
    "libcufft": EmulatedLibrary(Fft(), CUFFT_EXEC_FAILED),
    "libcublas": EmulatedLibrary(Blas(), CUBLAS_EXECUTION_FAILED),
    "libcudnn": EmulatedLibrary(Cudnn(), EXECUTION_FAILED),
}


def load(soname: str) -> EmulatedLibrary:
    name = soname.rpartition("/")[2].partition(".")[0]
    if name not in LIBRARIES:
        raise OSError(CallError(unsupported="the library " + soname).text)
    return LIBRARIES[name]
