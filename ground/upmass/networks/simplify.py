"""Simplifies a graph: folds constants and batch norms, and rewrites Gemm."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from upmass.networks.graph import Array, Graph, Node

# Exporters let layers share constants that happen to be equal, and fine-tuning may then separate them. That
# would change the graph, and so prevent an update. So each use of a constant below this size gets its own
# copy.
SHARED_FROM = 4096
_NOT_CONSTANT = (
    "RandomNormal",
    "RandomUniform",
    "RandomNormalLike",
    "RandomUniformLike",
    "Bernoulli",
    "If",
    "Loop",
)


def simplify(graph: Graph) -> Graph:
    graph = replace(graph, constants=dict(graph.constants))
    graph.nodes = [part for node in graph.needed_for(graph.outputs) for part in _without_gemm(graph, node)]
    _fold_constants(graph)
    _unshare_constants(graph)
    _fold_into_convolutions(graph)
    for node in graph.nodes:
        # onnxruntime, which gives the reference, lacks powers by some types of integer.
        for name in graph.constants.keys() & node.inputs[1:] if node.op == "Pow" else ():
            graph.constants[name] = graph.constants[name].astype(np.float32)
    used = graph.consumers()
    graph.constants = {name: value for name, value in graph.constants.items() if name in used}
    return graph


def _without_gemm(graph: Graph, node: Node) -> Iterator[Node]:
    """Gemm becomes MatMul and Add, so that one operator has the weights of every dense layer."""
    if node.op != "Gemm" or len(node.inputs) < 2:
        yield node
        return
    parts: list[Node] = []

    def add(op: str, *inputs: str, **attributes: list[int]) -> str:
        parts.append(
            Node(op, node.name, list(inputs), [f"{node.outputs[0]}/{len(parts)}"], attributes, "Gemm")
        )
        return parts[-1].outputs[0]

    def scaled(name: str, attribute: str) -> str:
        if node.get(attribute, 1) == 1:
            return name
        graph.constants[f"{node.outputs[0]}/{attribute}"] = np.array(node.get(attribute), np.float32)
        return add("Mul", name, f"{node.outputs[0]}/{attribute}")

    a, b = (
        add("Transpose", name, perm=[1, 0]) if node.get(f"trans{side}") else name
        for name, side in zip(node.inputs, "AB", strict=False)
    )
    product = add("MatMul", a, scaled(b, "alpha"))
    if any(node.inputs[2:]) and node.get("beta", 1):
        add("Add", product, scaled(node.inputs[2], "beta"))
    parts[-1].outputs = node.outputs
    yield from parts


def _fold_constants(graph: Graph) -> None:
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        if (
            node.op == "CastLike"
            and node.inputs[0] in graph.constants
            and node.inputs[1] not in graph.constants
        ):
            graph.constants[node.outputs[0]] = graph.constants[node.inputs[0]].astype(np.float32)
        elif not (
            all(name in graph.constants for name in node.inputs if name)
            and fold(graph, node, graph.constants)
        ):
            graph.nodes.append(node)


def fold(graph: Graph, node: Node, values: dict[str, Array]) -> bool:
    """Add a node's outputs to `values`, which has its inputs. Returns False if it cannot be computed here."""
    if node.op in _NOT_CONSTANT or "." in node.op:
        return False
    try:
        results = graph.run_node(node, values)
    except Exception:  # ONNX's evaluator raises errors of any type. Lowering reports the node.
        return False
    for name, value in zip(filter(None, node.outputs), results, strict=False):
        values[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
    return True


def _unshare_constants(graph: Graph) -> None:
    used = graph.consumers()
    for index, node in enumerate(graph.nodes):
        graph.nodes[index] = node = replace(node, inputs=list(node.inputs))
        for position, name in enumerate(node.inputs):
            if name in graph.constants and len(used[name]) > 1 and graph.constants[name].size < SHARED_FROM:
                node.inputs[position] = f"{name}/{index}/{position}"
                graph.constants[node.inputs[position]] = graph.constants[name]


def batch_norm_as_affine(node: Node, constants: dict[str, Array]) -> tuple[Array, Array]:
    """The factor and the offset by which a BatchNormalization node maps each channel."""
    scale, offset, mean, variance = (constants[name].astype(np.float64) for name in node.inputs[1:5])
    factor = scale / np.sqrt(variance + node.get("epsilon", 1e-5))
    return factor, offset - mean * factor


def _fold_into_convolutions(graph: Graph) -> None:
    """Fold into each convolution the batch norm, or the per-channel Mul or Add, that follows it."""
    constants, used, folded = graph.constants, graph.consumers(), set()
    for conv in graph.nodes:
        if conv.op not in ("Conv", "ConvTranspose") or not all(
            name in constants for name in conv.inputs[1:] if name
        ):
            continue
        while len(used[conv.outputs[0]]) == 1 and (after := used[conv.outputs[0]][0]):
            weights, groups = constants[conv.inputs[1]], conv.get("group", 1)
            channels = len(weights) if conv.op == "Conv" else weights.shape[1] * groups
            if not (line := _affine_per_channel(after, conv.outputs[0], constants, channels, weights.ndim)):
                break
            factor, offset = (np.broadcast_to(np.ravel(part), channels) for part in line)
            shape = (channels, 1) if conv.op == "Conv" else (groups, 1, channels // groups, 1)
            grouped = (
                weights.reshape(channels, -1)
                if conv.op == "Conv"
                else weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
            )
            bias = constants[conv.inputs[2]] if any(conv.inputs[2:]) else 0
            conv.outputs, conv.inputs[1:] = (
                after.outputs[:1],
                [f"{after.outputs[0]}/weights", f"{after.outputs[0]}/bias"],
            )
            constants[conv.inputs[1]] = (
                (grouped * factor.reshape(shape)).reshape(weights.shape).astype(np.float32)
            )
            constants[conv.inputs[2]] = (bias * factor + offset).astype(np.float32)
            folded.add(id(after))
    graph.nodes = [node for node in graph.nodes if id(node) not in folded]


def _affine_per_channel(
    node: Node, source: str, constants: dict[str, Array], channels: int, rank: int
) -> tuple[Array, Array] | None:
    others = [name for name in node.inputs if name != source]
    if not others or not all(name in constants for name in others):
        return None
    if node.op == "BatchNormalization" and not node.get("training_mode") and len(node.outputs) == 1:
        return batch_norm_as_affine(node, constants)
    value = constants[others[0]]
    per_channel = (1,) * (rank - value.ndim) + value.shape == (1, channels, *[1] * (rank - 2))
    if node.op not in ("Add", "Mul") or not (per_channel or (value.size == 1 and value.ndim <= rank)):
        return None
    return (value, np.zeros(1)) if node.op == "Mul" else (np.ones(1), value)


def with_dynamic_batch(graph: Graph) -> Graph | None:
    """A guess at the same graph for any batch size, to be checked by running both. None if there is no guess.

    Exporters write the example's batch size into the inputs, and into the shapes of Reshape and Resize.
    """
    sizes = {shape[0] if shape else None for shape in graph.inputs.values()}
    if len(sizes) != 1 or not isinstance(batch := sizes.pop(), int):
        return None
    nodes, constants = [], dict(graph.constants)
    for node in graph.nodes:
        name = f"{node.outputs[0]}/free"
        if node.op == "Reshape" and node.inputs[1] in constants and constants[node.inputs[1]].size:
            constants[name] = shape = constants[node.inputs[1]].copy()
            shape[0] = -1 if -1 not in shape else 0 if shape[0] == batch else shape[0]
            node = replace(node, inputs=[node.inputs[0], name], attributes={})
        elif (
            node.op == "Resize" and node.inputs[-1] in constants and node.inputs[3:] and not node.get("axes")
        ):
            constants[f"{name}/rest"], constants[f"{name}/first"] = (
                constants[node.inputs[3]][1:],
                np.array([0]),
            )
            nodes += [
                Node("Shape", node.name, node.inputs[:1], [f"{name}/shape"], {}),
                Node("Gather", node.name, [f"{name}/shape", f"{name}/first"], [f"{name}/batch"], {}),
                Node("Concat", node.name, [f"{name}/batch", f"{name}/rest"], [name], {"axis": 0}),
            ]
            node = replace(node, inputs=[*node.inputs[:3], name])
        nodes.append(node)
    inputs: dict[str, list[int | str]] = {name: ["batch", *shape[1:]] for name, shape in graph.inputs.items()}
    return replace(graph, nodes=nodes, constants=constants, inputs=inputs)
