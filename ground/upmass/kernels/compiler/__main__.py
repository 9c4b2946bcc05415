"""The compiler's child process. It reads a request from a file, and replaces it with the result."""

import os
import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    exchange = Path(sys.argv.pop())
    request, workspace = pickle.loads(exchange.read_bytes())
    if request.language == "numba":
        from upmass.kernels.numba_module.build import build as build_numba

        result = build_numba(request, workspace)
    else:
        from upmass.kernels.cuda_c.build import build as build_cuda_c

        result = build_cuda_c(request, Path.cwd())
    exchange.write_bytes(pickle.dumps(result))
    # A normal exit would wait for the threads that the module started, and run its exit handlers.
    os._exit(0)
