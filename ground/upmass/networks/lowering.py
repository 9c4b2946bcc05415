"""Lowers a simplified graph to the steps that the board runs, or lists every unsupported node."""

import json
from dataclasses import dataclass
from typing import Any

from upmass.networks.errors import ModelError, UnsupportedNode
from upmass.networks.graph import Array, Graph, Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.operators import OPERATORS
from upmass.networks.program import Tensor
from upmass.networks.shape_arithmetic import ShapeArithmetic
from upmass.networks.unsupported import check_node

# These operators may follow the scores at a model's end. They pick a class, or only rearrange values.
_DECIDING = ("Softmax", "ArgMax")
_REARRANGING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")


@dataclass(frozen=True)
class Scores:
    """The tensor that holds an output's scores before any Softmax or ArgMax, and the axis of its classes."""

    name: str
    class_axis: int | None


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    document: dict[str, Any]
    """The graph's file, as docs/reference/formats.md describes it."""
    weights: dict[str, Array]
    """By the name of the constant, in the board's order."""
    scores: list[Scores]


def lower(graph: Graph) -> Lowered:
    context = LoweringContext(graph)
    program = context.program
    for name, shape in graph.inputs.items():
        context.tensors[name] = program.new(
            [program.names.given(size) if isinstance(size, str) else size for size in shape]
        )
    _lower_nodes(context)
    try:
        outputs = [_output(context, context.tensor(name)) for name in graph.outputs]
    except UnsupportedNode:
        raise ModelError(
            "One of the model's outputs is a shape, not data.", "Take that output out of the model."
        ) from None
    scores = [_scores(context, name) for name in graph.outputs]
    document = {
        "format": 1,
        "inputs": [
            {"tensor": context.tensors[name].operand, "shape": shape, "dtype": "float32"}
            for name, shape in graph.inputs.items()
        ],
        "outputs": outputs,
        "probes": [context.tensor(each.name).operand for each in scores],
        "batched": False,
        "channels_last": _has_channels_last(graph),
        **({"integer_pixels": True} if graph.integer_pixels else {}),
        "sizes": [[name, expression] for expression, name in program.names.by_expression.items()],
        "requires": list(program.requirements.items()),
        "multiply_adds": program.multiply_adds,
        "tensors": program.tensors,
        "weights": [values.size for values in program.weights.values()],
        "steps": program.steps,
    }
    # Passing through JSON turns each dynamic size into its expression.
    return Lowered(graph, json.loads(json.dumps(document, default=str)), program.weights, scores)


def _lower_nodes(context: LoweringContext) -> None:
    arithmetic = ShapeArithmetic(context)
    refused: dict[tuple[str, str], list[str]] = {}
    # Nodes after an unsupported one cannot be lowered, but their operators can still be checked by name.
    lost_data: set[str] = set()
    lost_shapes: set[str] = set()
    for node in context.graph.nodes:
        if id(node) in context.absorbed:
            continue
        follows_refusal = not (lost_data | lost_shapes).isdisjoint(node.inputs)
        is_shape = node.op in ("Shape", "Size") or not any(
            name in context.tensors or name in lost_data for name in node.inputs
        )
        try:
            if follows_refusal and is_shape:
                lost_shapes.update(node.outputs)
            elif follows_refusal or not arithmetic.compute(node):
                check_node(node, [name for name in node.outputs if context.consumers.get(name)])
                if follows_refusal:
                    lost_data.update(node.outputs)
                else:
                    context.tensors |= _lower_node(context, node)
        except UnsupportedNode as error:
            refused.setdefault((f"{node.written_as or node.op} {error.what}".strip(), error.fix), []).append(
                node.name
            )
            (lost_shapes if is_shape else lost_data).update(node.outputs)
    if refused:
        first, *more = [
            (f"{what} is not supported ({_nodes(names)}).", way) for (what, way), names in refused.items()
        ]
        raise ModelError(*first, more=more)


def _lower_node(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    try:
        return OPERATORS[node.op](context, node)
    except (IndexError, KeyError, TypeError, ValueError, ZeroDivisionError):
        raise UnsupportedNode(
            "with these inputs and attributes", "Check the model with onnx.checker: it may be damaged."
        ) from None


def _nodes(names: list[str]) -> str:
    others = f" and {len(names) - 3} more" if names[3:] else ""
    return f"node{'s' * bool(names[1:])} {', '.join(names[:3])}{others}"


def _output(context: LoweringContext, tensor: Tensor) -> dict[str, Any]:
    operand = tensor.operand
    if tensor.integers:
        wide = context.program.new([2 * tensor.size])
        context.program.add("nn_integers", [tensor, wide], 1, tensor.size)
        operand = wide.operand
    return {"tensor": operand, "shape": tensor.shape, "dtype": "int64" if tensor.integers else "float32"}


def _scores(context: LoweringContext, output: str) -> Scores:
    producers, name = context.graph.producers(), output
    found = Scores(output, 1 if len(context.tensor(output).shape) == 2 else None)
    while (
        (node := producers.get(name))
        and node.op in _DECIDING + _REARRANGING
        and node.inputs[0] in context.tensors
    ):
        name = node.inputs[0]
        if node.op in _DECIDING:
            default = 0 if node.op == "ArgMax" else 1 if context.graph.opset < 13 else -1
            found = Scores(name, node.get("axis", default))
    return found


def _has_channels_last(graph: Graph) -> bool:
    """Guess the input's layout, which ONNX does not record.

    Conv takes channels first. With no Conv to go by, assume that an image has fewer channels than rows.
    """
    name, shape = next(iter(graph.inputs.items()))
    if len(shape) != 4 or not isinstance(shape[3], int):
        return False
    reached = {name}
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            if node.op == "Conv" or node.get("perm") == [0, 3, 1, 2]:
                return node.op != "Conv"
            if node.op in ("Add", "Sub", "Mul", "Div", "Cast", "Pad"):
                reached.update(node.outputs)
    return not isinstance(shape[1], int) or shape[3] < shape[1]
