"""Lowers each ONNX operator to steps on board.

To add an operator:

1. If it is elementwise, add a line to `FORMULAS` in kernels/library/formulas.py, and run
   `python -m upmass.kernels.prebuild`. Otherwise write a function in this folder, and add it to `OPERATORS`.
   It takes the context and the node, adds steps to `context.program`, and returns its outputs by name. For a
   mode that it does not handle, it raises `UnsupportedNode`.
2. Add its torch version to `TORCH_OPERATORS` in training/operators.py.
3. Add its cases from ONNX's test suite to tests/networks/onnx_passing_cases.txt.
4. Add its name to the table of operators in docs/reference/networks.md.

tests/networks/test_onnx_suite.py fails until all four are done, and says what is missing.
"""

from collections.abc import Callable

from upmass.kernels import formulas
from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.operators import elementwise, layers, movement, reductions, resize
from upmass.networks.program import Tensor

OPERATORS: dict[str, Callable[[LoweringContext, Node], dict[str, Tensor]]] = {
    **dict.fromkeys(elementwise.OPERATIONS, elementwise.arithmetic),
    **dict.fromkeys(elementwise.ACTIVATIONS, elementwise.activation),
    **{name: elementwise.formula for name in formulas.FORMULAS if "_" not in name},
    **dict.fromkeys(["Min", "Max"], elementwise.extreme),
    "Pow": elementwise.power,
    **dict.fromkeys(["LayerNormalization", "InstanceNormalization"], reductions.normalise),
    "BatchNormalization": elementwise.batch_norm,
    "Conv": layers.convolution,
    "ConvTranspose": layers.transposed_convolution,
    "MatMul": layers.matrix_product,
    **dict.fromkeys(["MaxPool", "AveragePool", "GlobalMaxPool"], reductions.pool),
    **dict.fromkeys(["ReduceSum", "ReduceMean", "ReduceMax", "GlobalAveragePool"], reductions.reduce),
    "Softmax": reductions.softmax,
    "ArgMax": reductions.argmax,
    "Resize": resize.resize,
    **dict.fromkeys(["Identity", "Dropout", "Cast", "CastLike"], movement.identity),
    "Reshape": movement.reshape,
    "Flatten": movement.flatten,
    "Squeeze": movement.squeeze,
    "Unsqueeze": movement.unsqueeze,
    "Transpose": movement.transpose,
    "DepthToSpace": movement.depth_to_space,
    "Slice": movement.slice_,
    "Split": movement.split,
    "Concat": movement.concat,
    "Expand": movement.expand,
    "Tile": movement.tile,
    "Gather": movement.gather,
    "Pad": movement.pad,
}
