"""Prunes the channels that no layer reads, which leaves the network's outputs unchanged.

Each output channel of a convolution gets a number, which is traced through the operators that do not mix
channels. Channels that are added or multiplied together are kept or pruned together. A channel that reaches
any other operator is always kept.
"""

import base64
import zlib
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from upmass.networks.graph import Array, Graph, Node
from upmass.networks.operators import OPERATORS, elementwise

_GLOBAL_POOLS = ("GlobalAveragePool", "GlobalMaxPool")
_UNCHANGING = ("Identity", "Dropout")
_CHANNEL_BY_CHANNEL = (
    *elementwise.OPERATIONS,
    *elementwise.ACTIVATIONS,
    *(op for op, lowering in OPERATORS.items() if lowering is elementwise.formula),
    *_GLOBAL_POOLS,
    *_UNCHANGING,
    "MaxPool",
    "AveragePool",
)


class Channels:
    """Traces a graph's channels. In its methods, `kept` is a boolean mask indexed by channel number."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._consumers = graph, graph.consumers()
        self.count = 0
        self._maps: dict[str, Array] = {}
        """The channel numbers of each feature map, that is, each tensor with channels on its second axis."""
        self._pooled: set[str] = set()
        self._vectors: dict[str, Array] = {}
        self._axes: dict[str, dict[int, Array]] = {}
        """For each constant, the channels along its axes."""
        self._readers: list[tuple[str, int]] = []
        self._joined: list[Array] = [np.zeros((2, 0), int)]
        self._changed: set[int] = set()
        """The ids of the nodes whose attributes hold a channel count, and so must change after pruning."""
        untraceable = list(graph.outputs)
        for node in graph.nodes:
            if not self._follow(node):
                untraceable += node.inputs
        pairs = np.concatenate(self._joined, 1)
        links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (self.count + 1, self.count + 1))
        self._group = connected_components(links, directed=False)[1][:-1]
        self._always_kept = np.zeros(self.count + 1, bool)
        for name in untraceable:
            self._always_kept[self._group[self._maps.get(name, self._vectors.get(name, []))]] = True

    def _is_own_constant(self, name: str) -> bool:
        return name in self._graph.constants and len(self._consumers[name]) == 1

    def _follow(self, node: Node) -> bool:
        """Trace the channels through a node. Returns False if none of its inputs' channels can be pruned."""
        constants, first, out = self._graph.constants, node.inputs[0], node.outputs[0]
        if node.op == "Conv":
            return self._follow_convolution(node)
        if first in self._vectors:
            return self._follow_vector(node)
        data = [
            name for name in node.inputs if name and not (name in constants and constants[name].size == 1)
        ]
        if node.op in ("Split", "Resize", "ReduceMean", "Reshape"):
            data = [first] if all(name in constants for name in node.inputs[1:] if name) else []
        if not data or not all(name in self._maps for name in data):
            return False
        parts = [self._maps[name] for name in data]
        setting = constants[node.inputs[-1]].ravel().tolist() if node.inputs[-1] in constants else []
        if node.op == "Concat" and node.get("axis") == 1 and data == node.inputs:
            self._maps[out] = np.concatenate(parts)
        elif node.op == "Split" and node.get("axis") == 1:
            each = -(-len(parts[0]) // len(node.outputs))
            ends = np.cumsum(setting or node.get("split") or [each] * len(node.outputs))
            self._maps.update(zip(node.outputs, np.split(parts[0], ends[:-1]), strict=True))
            self._changed.add(id(node))
        elif first in self._pooled and _flattens(node, setting, len(parts[0])):
            self._vectors[out] = parts[0]
            self._changed.add(id(node))
        elif node.op == "ReduceMean" and sorted(setting or node.get("axes", [])) in ([2, 3], [-2, -1]):
            # In a 1-D network, the last two axes would include the channel axis.
            if any(len(shape) != 4 for shape in self._graph.inputs.values()):
                return False
            (self._maps if node.get("keepdims", 1) else self._vectors)[out] = parts[0]
            self._pooled.add(out)
        elif node.op == "Resize" and len(node.inputs) == 3 and not node.get("axes") and setting[1:2] == [1]:
            self._maps[out] = parts[0]
        elif node.op in _CHANNEL_BY_CHANNEL and len(set(map(len, parts))) == 1:
            self._maps[out] = parts[0]
            self._joined += [np.stack([parts[0], other]) for other in parts[1:]]
            if node.op in _GLOBAL_POOLS or (node.op in _UNCHANGING and first in self._pooled):
                self._pooled.add(out)
        else:
            return False
        return True

    def _follow_convolution(self, node: Node) -> bool:
        own, given = [name for name in node.inputs[1:] if name], self._maps.get(node.inputs[0])
        if not all(map(self._is_own_constant, own)):
            return False
        outputs, inputs = self._graph.constants[own[0]].shape[:2]
        if node.get("group", 1) == 1:
            made, self.count = np.arange(self.count, self.count + outputs), self.count + outputs
        elif given is not None and inputs == 1 and outputs == len(given):
            made = given
            self._changed.add(id(node))
        else:
            return False
        self._maps[node.outputs[0]] = made
        self._axes |= {name: {0: made} for name in own}
        if given is not None and made is not given:
            self._axes[own[0]][1] = given
            self._readers.append((own[0], 1))
        return True

    def _follow_vector(self, node: Node) -> bool:
        given, weights = self._vectors[node.inputs[0]], node.inputs[-1]
        if node.op in _UNCHANGING:
            self._vectors[node.outputs[0]] = given
        elif (
            node.op == "MatMul"
            and self._is_own_constant(weights)
            and self._graph.constants[weights].ndim == 2
        ):
            self._axes[weights] = {0: given}
            self._readers.append((weights, 0))
        else:
            return False
        return True

    def read_by(self, weights: dict[str, Array]) -> Array:
        """The channels to keep: those that reach an output through weights that are not 0."""
        reached = self._always_kept.copy()
        tables = []
        for name, axis in reversed(self._readers):
            table = (weights[name] != 0).reshape(*weights[name].shape[:2], -1).any(2)
            rows = self._group[self._axes[name][0]] if axis else None
            tables.append((table if axis else table.T, rows, self._group[self._axes[name][axis]]))
        before = -1
        while before < reached.sum():
            before = reached.sum()
            for table, rows, columns in tables:
                reached[columns[(table if rows is None else table[reached[rows]]).any(0)]] = True
        # Keep at least one channel of each tensor, since a layer cannot run on an empty one.
        for channels in self._maps.values():
            reached[self._group[channels[0]]] |= not reached[self._group[channels]].any()
        return reached[self._group]  # type: ignore[no-any-return]

    def cut(self, name: str, values: Array, kept: Array, axes: int = 2) -> Array:
        """Remove the pruned channels from a constant, or from an array that shares its first `axes` axes."""
        for axis, channels in self._axes.get(name, {}).items():
            values = values.compress(kept[channels], axis) if axis < axes else values
        return values

    def can_keep(self, kept: Array) -> bool:
        """Whether this mask is a valid pruning of this graph. One from a network with other layers is not."""
        if len(kept) != self.count:
            return False
        reached = self._always_kept.copy()
        reached[self._group[kept]] = True
        return np.array_equal(reached[self._group], kept) and all(
            kept[each].any() for each in self._maps.values()
        )

    def narrowed(self, kept: Array) -> Graph:
        """The graph with only those channels."""
        constants = {name: self.cut(name, values, kept) for name, values in self._graph.constants.items()}
        nodes = []
        for node in self._graph.nodes:
            if id(node) in self._changed:
                counts = [int(kept[self._maps[name]].sum()) for name in node.outputs if name in self._maps]
                node = self._recounted(node, counts, constants)
            nodes.append(node)
        return replace(self._graph, nodes=nodes, constants=constants)

    def _recounted(self, node: Node, counts: list[int], constants: dict[str, Array]) -> Node:
        if node.op == "Conv":
            return replace(node, attributes=node.attributes | {"group": counts[0]})
        if node.op != "Split":
            return replace(node, op="Flatten", inputs=node.inputs[:1], attributes={})
        if self._graph.opset < 13:
            return replace(node, attributes={"axis": 1, "split": counts})
        constants[name := f"{node.outputs[0]}/kept"] = np.array(counts, np.int64)
        return replace(node, inputs=[node.inputs[0], name], attributes={"axis": 1})


def _flattens(node: Node, shape: list[int], channels: int) -> bool:
    if node.op == "Reshape":
        return shape[1:] == [channels] or shape == [0, -1]
    return node.op == "Flatten" and node.get("axis", 1) == 1


def as_text(kept: Array) -> str:
    return base64.b64encode(zlib.compress(kept.astype(np.uint8).tobytes())).decode()


def from_text(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).astype(bool)
