"""CUDA C to PTX, by NVRTC. Only the compiler's child process loads NVRTC.

NVRTC compiles device code alone, and real files mix it with host code. So `sources` reads the job's files,
`declarations` splits them, and `translation` compiles what the named kernels need and leaves out the rest.
`build` then makes a PTX file for each kernel, and `sharing` joins those that use the same variables.
"""
