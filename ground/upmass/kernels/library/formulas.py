"""What the networks' elementwise kernels compute. Imports no numba."""

import inspect
import math
from collections.abc import Callable
from enum import IntEnum


class Operation(IntEnum):
    """The arithmetic of nn_map, by ONNX's names. Stored models hold these numbers, and `Curve`'s."""

    Add, Sub, Mul, Div = 1, 2, 3, 4


class Curve(IntEnum):
    Sigmoid, Tanh = 1, 2


# To support another elementwise operator, add it here and run `python -m upmass.kernels.prebuild`.
# Each is a kernel of its own, so only a network that uses it pays uplink for it.
# Plain parameters are its one or two inputs. Up to two more have defaults, which the node's attributes
# of the same names replace. Fractions belong there, since numba would compute with a literal in float64.
FORMULAS: dict[str, Callable[..., float]] = {
    "Exp": lambda x: math.exp(x),
    "Log": lambda x: math.log(x),
    "Sqrt": lambda x: math.sqrt(x),
    "Erf": lambda x: math.erf(x),
    "Sin": lambda x: math.sin(x),
    "Cos": lambda x: math.cos(x),
    "Pow": lambda x, y: math.pow(x, y),
    # A NaN in either input stays one.
    "Min": lambda x, y: x if x < y or x != x else y,
    "Max": lambda x, y: x if x > y or x != x else y,
    "PRelu": lambda x, slope: x * slope if x < 0 else x,
    "Elu": lambda x, alpha=1.0: alpha * math.expm1(x) if x < 0 else x,
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: gamma * (alpha * math.expm1(x) if x < 0 else x),
    "Softplus": lambda x, large=20.0: x if x > large else math.log1p(math.exp(x)),
    "Gelu": lambda x, root_half=0.70710678: (x + x * math.erf(x * root_half)) / 2,
    # Gelu with approximate = "tanh".
    "Gelu_tanh": lambda x, a=0.79788456, b=0.035677408: (x + x * math.tanh(x * (a + b * x * x))) / 2,
}


def kernel_name(formula: str) -> str:
    return f"nn_{formula.lower()}"


def settings_of(formula: str) -> dict[str, float]:
    """The parameters that are not inputs, with their defaults."""
    parameters = inspect.signature(FORMULAS[formula]).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
