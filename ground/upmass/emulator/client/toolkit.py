"""The calls of cuFFT and cuBLAS that upmass_onboard.fft and upmass_onboard.blas make."""

from ctypes import c_float, c_int
from itertools import count
from typing import Dict, List, Tuple

from .connection import CallError, server
from .library import put

CUFFT_C2C = 0x29
CUFFT_EXEC_FAILED = 6
CUBLAS_EXECUTION_FAILED = 13


class Fft:
    def __init__(self) -> None:
        self.plans: Dict[int, Tuple[List[int], int]] = {}
        self.handles = count(1)

    def cufftPlanMany(self, plan: int, rank: int, lengths: int, *words: int) -> None:
        input_layout, _, _, output_layout, _, _, kind, batch = words
        if input_layout or output_layout or kind != CUFFT_C2C:
            raise CallError(unsupported="a cuFFT plan that is not contiguous and complex to complex")
        server.start("CUDA")
        handle = next(self.handles)
        self.plans[handle] = list((c_int * rank).from_address(lengths)), batch
        put(plan, handle, c_int)

    def cufftExecC2C(self, plan: int, source: int, target: int, direction: int) -> None:
        if plan not in self.plans:
            raise CallError(fault="cufftExecC2C with a plan that does not exist")
        server.ask("fft", *self.plans[plan], source, target, direction)

    def cufftDestroy(self, plan: int) -> None:
        self.plans.pop(plan, None)


class Blas:
    def cublasCreate_v2(self, handle: int) -> None:
        server.start("cuBLAS")
        put(handle, 1)

    def cublasDestroy_v2(self, handle: int) -> None:
        pass

    def cublasSgemm_v2(self, handle: int, *words: int) -> None:
        transpose_a, transpose_b, m, n, k, alpha, a, a_step, b, b_step, beta, c, c_step = words
        if transpose_a or transpose_b:
            raise CallError(unsupported="cublasSgemm with a transposed matrix")
        scales = [c_float.from_address(scale).value for scale in (alpha, beta)]
        matrices = (a, m, k, 1, a_step, 4), (b, k, n, 1, b_step, 4), (c, m, n, 1, c_step, 4)
        server.ask("blas", "gemm", *matrices, *scales)
