"""Landcover and the denoiser in eager torch. As a script, it prints the seconds to its first answer."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def load(path: str) -> Callable[[Any], Any]:
    """The calls that a module's `forward` would make, with BatchNorm folded and ReLU in place."""
    import numpy as np
    import torch
    from torch.nn import functional

    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    calls: dict[str, Callable[..., Any]] = {
        "Conv": lambda a, x, w, b: functional.conv2d(x, w, b, a.get("strides", 1), a["pads"][:2]),
        "Relu": lambda a, x: x.relu_(),
        "Sigmoid": lambda a, x: x.sigmoid_(),
        "Add": lambda a, x, y: x.add_(y),
        "MaxPool": lambda a, x: functional.max_pool2d(x, a["kernel_shape"], a["strides"]),
        "Resize": lambda a, x, _: functional.interpolate(x, scale_factor=2),
        "Concat": lambda a, *parts: torch.cat(parts, 1),
        "GlobalAveragePool": lambda a, x: x.mean((2, 3)),
        "Flatten": lambda a, x: x.flatten(1),
        "Gemm": lambda a, x, w, b: functional.linear(x, w, b),
    }
    stored = dict(np.load(path))
    first, layers = json.loads(str(stored.pop("layers")))
    weights = {name: torch.from_numpy(values).cuda() for name, values in stored.items()}

    def forward(x: Any) -> Any:
        values = weights | {first: x}
        for kind, inputs, output, attributes in layers:
            values[output] = x = calls[kind](attributes, *(values[name] for name in inputs if name))
        return x

    return forward


def main() -> None:
    # `cudnn.benchmark` stays off here, as torch answers sooner without it.
    started = time.monotonic()
    import torch

    scores = load(sys.argv[1])(torch.full((1, 3, 64, 64), 0.5, device="cuda")).cpu()
    print(time.monotonic() - started)
    assert scores.shape == (1, 10)


if __name__ == "__main__":
    main()
