"""CUDA C to PTX, by NVRTC. Only the compiler's child process imports this.

NVRTC compiles device code alone, and real files mix it with host code. So `sources` reads the job's files,
`declarations` splits them, and `build` compiles what the named kernels need and leaves out the rest.
"""
