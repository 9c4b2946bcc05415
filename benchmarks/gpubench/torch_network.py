"""The real networks in torch.

As a script with one file, it prints the seconds to landcover's first answer. With a case too, it runs
`torch.compile`, says when that is ready, waits for a line, and prints the seconds of a batch.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

WARM_UPS, ROUNDS = 5, 30


def load(path: str) -> Callable[[Any], Any]:
    """The calls that a module's `forward` would make, with BatchNorm folded and activations in place."""
    import numpy as np
    import torch
    from torch.nn import functional

    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    calls: dict[str, Callable[..., Any]] = {
        "Conv": lambda a, x, w, b=None: functional.conv2d(
            x, w, b, a.get("strides", 1), a["pads"][:2], 1, a.get("group", 1)
        ),
        "Relu": lambda a, x: x.relu_(),
        "Clip": lambda a, x, low, high: functional.hardtanh_(x, low, high),
        "SiLU": lambda a, x: functional.silu(x, inplace=True),
        "Sigmoid": lambda a, x: x.sigmoid(),
        "Softmax": lambda a, x: x.softmax(a["axis"]),
        "Add": lambda a, x, y: x + y,
        "Sub": lambda a, x, y: x - y,
        "Mul": lambda a, x, y: x * y,
        "Div": lambda a, x, y: x / y,
        "MaxPool": lambda a, x: functional.max_pool2d(
            x, a["kernel_shape"], a["strides"], a.get("pads", [0, 0])[:2]
        ),
        "Resize": lambda a, x, _: functional.interpolate(x, scale_factor=2),
        "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
        "Split": lambda a, x, sizes: x.split(sizes, a["axis"]),
        "Slice": lambda a, x, start, end, axis: x.narrow(axis[0], start[0], end[0] - start[0]),
        "Reshape": lambda a, x, shape: x.reshape(len(x), *shape[1:]),
        "Transpose": lambda a, x: x.permute(a["perm"]),
        "GlobalAveragePool": lambda a, x: x.mean((2, 3)),
        "Flatten": lambda a, x: x.flatten(1),
        "Gemm": lambda a, x, w, b: functional.linear(x, w, b),
    }
    stored = dict(np.load(path))
    first, layers, settings = json.loads(str(stored.pop("layers")))
    constants = settings | {name: torch.from_numpy(values).cuda() for name, values in stored.items()}

    def forward(x: Any) -> Any:
        values = {**constants, first: x}
        for kind, inputs, outputs, attributes in layers:
            x = calls[kind](attributes, *[values[name] for name in inputs if name])
            for name, value in zip(outputs, x if kind == "Split" else [x], strict=True):
                values[name] = value
        return x

    return forward


def seconds(forward: Callable[[Any], Any], x: Any, wait: Callable[[], None]) -> float:
    times = []
    for _ in range(WARM_UPS + ROUNDS):
        started = time.perf_counter()
        forward(x)
        wait()
        times.append(time.perf_counter() - started)
    return median(times[WARM_UPS:])


def batch_of(path: str, rows: int) -> tuple[Any, Any]:
    """A case's inputs and outputs, repeated to that many rows."""
    import numpy as np

    case = np.load(path)
    x, y = (np.resize(case[key], (rows, *case[key].shape[1:])) for key in "xy")
    return x, y


def error(found: Any, wanted: Any) -> float:
    return float(abs(found.reshape(wanted.shape) - wanted).max() / abs(wanted).max())


def _first_answer(layers: str) -> None:
    # `cudnn.benchmark` stays off here, as torch answers sooner without it.
    started = time.monotonic()
    import torch

    scores = load(layers)(torch.full((1, 3, 64, 64), 0.5, device="cuda")).cpu()
    print(time.monotonic() - started)
    assert scores.shape == (1, 10)


def _compiled(layers: str, case: str, rows: str) -> None:
    import torch

    torch.backends.cudnn.benchmark = True
    given, wanted = batch_of(case, int(rows))
    forward, x = torch.compile(load(layers), fullgraph=True), torch.from_numpy(given).cuda()
    print(error(forward(x).cpu().numpy(), wanted), flush=True)
    input()
    print(seconds(forward, x, torch.cuda.synchronize))


if __name__ == "__main__":
    _compiled(*sys.argv[1:]) if sys.argv[2:] else _first_answer(sys.argv[1])
