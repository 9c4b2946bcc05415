"""Runs a @cuda.jit kernel on the CPU.

numba's own CUDA front end types and lowers the kernel, so every type is the GPU's. Its LLVM IR, with
checks added, is then compiled for this machine instead of being handed to NVVM:

    frontend (with checks) -> retarget -> backend (with scheduler, threads and runtime) -> program -> kernel

Only a kernel that is not in the cache imports numba.
"""
