"""Checks and shapes the arguments of a @vectorize or @guvectorize function, whose outputs come last.

In the `ufunc` of its header, `arrays` has each argument's name and then the axes that the function itself
takes, and `inputs` counts the arguments before the outputs. The kernel takes all leading axes as one.
"""

from functools import reduce
from operator import mul
from typing import Any, Callable, Dict, List, Sequence, Tuple

from upmass_onboard.arrays import DeviceArray, pack_scalar, to_device

_BLOCK = 128


def _flattened(name: str, rules: Dict[str, Any], args: Sequence[Any]) -> List[Any]:
    """Merge each array's leading axes into one. An input with none is broadcast to every thread."""
    labels = [each[0] for each in rules["arrays"]]
    if len(args) != len(labels) or any(type(arg) is not DeviceArray for arg in args[rules["inputs"] :]):
        raise TypeError("%s takes (%s), with an array for its result" % (name, ", ".join(labels)))
    leading = args[-1].shape[: max(args[-1].ndim + 1 - len(rules["arrays"][-1]), 0)]
    lengths: Dict[str, int] = {}
    flat = []
    for number, (arg, (label, *axes)) in enumerate(zip(args, rules["arrays"])):
        shape = getattr(arg, "shape", ())
        split = len(shape) - len(axes)
        inner = tuple(map(lengths.setdefault, axes, shape[split:])) if split >= 0 else axes
        # No array has zero axes, so a single result may have a leading axis of 1 or none.
        is_for_all = set(shape[:split] + (() if number < rules["inputs"] else leading)) <= {1}
        if shape[split:] != inner or not (is_for_all or shape[:split] == leading):
            raise ValueError(
                "%s: %s has shape %r, but the other arguments call for (%s)"
                % (name, label, shape, ", ".join(map(str, (*leading, *inner))))
            )
        flat.append(arg.reshape(reduce(mul, shape[:split], 1), *inner) if type(arg) is DeviceArray else arg)
    return flat


def prepared(
    name: str, signatures: List[Any], distance: Callable[..., int], config: Any, args: Sequence[Any]
) -> Tuple[Any, Tuple[Any, ...]]:
    """The launch shape, and the arguments as the kernel takes them. `distance` is that of `gpu`."""
    flat = _flattened(name, signatures[0]["ufunc"], args)
    fitting = []
    for number, signature in enumerate(signatures):
        distances = [
            distance(arg._kind, wanted) if type(arg) is DeviceArray else distance(type(arg), [wanted[0], 0])
            for arg, wanted in zip(flat, signature["args"])
        ]
        if -1 not in distances:
            fitting.append((sum(distances), number))
    # If no signature fits, `gpu` raises the error later, with the types that would.
    for index, (dtype, _) in enumerate(signatures[min(fitting)[1]]["args"] if fitting else ()):
        if type(flat[index]) is not DeviceArray:
            flat[index] = to_device(pack_scalar(flat[index], dtype), dtype, 1)
    count = len(flat[-1])
    if config and (config[0] * config[3] < count or max(config[1:3] + config[4:6]) > 1):
        raise ValueError(
            "%s[%r, %r]: it needs %d threads in one dimension. Leave out [grid, block]"
            % (name, config[:3], config[3:6], count)
        )
    return config or (-(-count // _BLOCK) or 1, 1, 1, _BLOCK, 1, 1, 0, None), tuple(flat)
