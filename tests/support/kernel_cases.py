"""Many small numba modules, compiled as one because starting the compiler takes a second or two.

Each case has a kernel called `kernel`, or gets one that stores `GAIN` in place of `@KERNEL`. Its kernel and
its names in capitals get the case's number, so that the cases stay apart.
"""

import re
import textwrap

from support.kernel_jobs import kernel_job

_IMPORTS = "import os, random\nimport numpy as np\nfrom numba import cuda\nout = np.zeros(1, np.int32)\n"


def cases_job(folder, sources, files=None):
    """Returns the job, its kernels' names by case, and the lines of its module."""
    module, names = _IMPORTS, {}
    for number, (case, source) in enumerate(sources.items()):
        source = re.sub(r"( *)@KERNEL", r"\1@cuda.jit\n\1def kernel(x): x[0] = GAIN", textwrap.dedent(source))
        module += re.sub(r"(?<![\w.])([A-Z]{2,}|kernel)\b", rf"\1_{number}", source) + "\n"
        names[case] = f"kernel_{number}"
    signatures = dict.fromkeys(names.values(), "int32[::1]")
    job = kernel_job(
        folder, {"script.py": module, **(files or {})}, module="script.py", signatures=signatures
    )
    return job, names, module.splitlines()


def stored_number(ptx):
    """The constant that a kernel stores."""
    register = re.search(rb"st\.global\.u32 \[.*\],(%r\d+)", ptx)[1]
    return int(re.search(rb"mov\.u32 %s,(\d+);" % register, ptx)[1])
