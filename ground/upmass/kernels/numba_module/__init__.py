"""Compiles a Python module of numba kernels to PTX. Only the compiler's child process imports this.

People keep kernels among host code that cannot run here. `running` runs the module and skips each statement
that fails, and `effects` says what that statement might have changed. `constants` gives each kernel the
values that numba would, or the reason to refuse it. `kernels` finds the kernels, and `build` compiles them.
"""
