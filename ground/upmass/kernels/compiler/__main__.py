"""The compiler's child process. It reads a request from a file, and replaces it with the result."""

import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    exchange = Path(sys.argv.pop())
    request = pickle.loads(exchange.read_bytes())
    if request.language == "numba":
        from upmass.kernels.numba_module.build import build
    else:
        from upmass.kernels.cuda_c.build import build
    exchange.write_bytes(pickle.dumps(build(request, Path.cwd())))
