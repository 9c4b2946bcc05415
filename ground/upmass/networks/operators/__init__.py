"""How each ONNX operator becomes steps on board. To support another, add its function to a table here.

A function takes the context and the node, adds steps to the program, and returns the tensors by name.
"""

from collections.abc import Callable

from upmass.kernels import formulas
from upmass.networks.context import Context
from upmass.networks.graph import Node
from upmass.networks.operators import elementwise, layers, movement, reductions, resize
from upmass.networks.program import Tensor

OPERATORS: dict[str, Callable[[Context, Node], dict[str, Tensor]]] = {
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
