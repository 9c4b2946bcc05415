"""Chooses how each layer is parameterised for training, and its initial values."""

from collections.abc import Sequence

import torch
from torch import Tensor

from upmass.networks.calibration import Layer
from upmass.networks.graph import Graph
from upmass.networks.lowering import Lowered
from upmass.networks.training.interpreter import TorchInterpreter, fixed_rows
from upmass.networks.training.quantised_network import (
    BIAS_STEP,
    BatchNormConvolution,
    CentredConvolution,
    PlainWeights,
    TrainedWeights,
    typical,
)

# The initial steps, as shares of the typical weight. Small layers cost few bytes, so they start finer.
SMALL_LAYER, SMALL_STEP, LARGE_STEP, UPDATE_STEP = 10_000, 0.25, 0.6, 0.35
# A batch norm needs this many values of each channel.
MIN_VALUES = 16

Outputs = dict[str, tuple[Tensor, Tensor, int]]
"""By layer: each output channel's mean and standard deviation, and how many values they are based on."""


def measure_outputs(network: Lowered, layers: Sequence[Layer], inputs: Sequence[Tensor]) -> Outputs:
    """Measure each layer's outputs. With a fixed batch size the count is 0, which rules out a batch norm."""
    rows, found = fixed_rows(network), {}
    made = TorchInterpreter(network, [each.node.outputs[0] for each in layers], inputs[0].device)(inputs)
    for layer, y in zip(layers, made, strict=True):
        values = y.movedim(-1 if layer.node.op == "MatMul" else 1 - len(layer.shape), 0).flatten(1)
        found[layer.name] = values.mean(1), values.std(1, correction=0), values.shape[1] * (rows is None)
    return found


def _typical_by_row(layer: Layer, weights: Tensor, counted: Tensor) -> Tensor:
    """Return the RMS weight of each output channel of a Conv, or one RMS for all of any other layer."""
    rows = len(weights) if layer.node.op == "Conv" else 1
    sizes = (weights.reshape(rows, -1).square().sum(1) / counted.reshape(rows, -1).sum(1).clamp(min=1)).sqrt()
    return torch.where(sizes > 1e-20, sizes, typical(sizes))


def _has_statistics(layer: Layer, values: int) -> bool:
    return layer.node.op == "Conv" and bool(layer.bias) and values >= MIN_VALUES


def _in_steps(values: Tensor, steps: Tensor) -> Tensor:
    return (values.reshape(len(steps), -1) / steps[:, None]).reshape(values.shape)


def _last_layers(graph: Graph, layers: Sequence[Layer]) -> set[str]:
    """The names of the layers that have no further layer between them and an output of the network."""
    by_node, wanted, last = {id(each.node): each.name for each in layers}, set(graph.outputs), set()
    for node in reversed(graph.nodes):
        if wanted.isdisjoint(node.outputs):
            continue
        if id(node) in by_node:
            last.add(by_node[id(node)])
        elif node.op != "Shape":
            wanted.update(node.inputs)
    return last


def for_base(
    graph: Graph, layers: Sequence[Layer], outputs: Outputs, fineness: float, dtype: torch.dtype
) -> list[TrainedWeights]:
    """Initialise the layers of a base with the original's weights. `fineness` divides the steps."""
    trained: list[TrainedWeights] = []
    last = _last_layers(graph, layers)
    for layer in layers:
        mean, spread, values = outputs[layer.name]
        weights = torch.tensor(graph.constants[layer.name], device=mean.device)
        share = SMALL_STEP if weights.numel() < SMALL_LAYER else LARGE_STEP
        steps = _typical_by_row(layer, weights, torch.ones_like(weights)) * share / fineness
        start = _in_steps(weights, steps)
        if _has_statistics(layer, values):
            trained.append(BatchNormConvolution(layer, start, mean, spread, layer.name in last, dtype))
            continue
        trained.append(PlainWeights(layer.name, start, torch.zeros_like(weights), steps))
        if layer.bias:
            bias = torch.tensor(graph.constants[layer.bias], device=mean.device)
            step = (bias.abs().max() / 4096).clamp(min=typical(spread) * BIAS_STEP / fineness)[None]
            trained.append(PlainWeights(layer.bias, bias.reshape(1, -1) / step, torch.zeros_like(bias), step))
    return trained


def for_update(
    graph: Graph, layers: Sequence[Layer], outputs: Outputs, fineness: float
) -> list[TrainedWeights]:
    """Initialise the layers of an update with no change to the graph's weights, which are those on board."""
    trained: list[TrainedWeights] = []
    for layer in layers:
        mean, spread, values = outputs[layer.name]
        sent = torch.tensor(graph.constants[layer.name], device=spread.device)
        # Round the steps to powers of two, since each distinct step costs bytes.
        steps = (_typical_by_row(layer, sent, sent != 0) * UPDATE_STEP / fineness).log2().round().exp2()
        bias = torch.tensor(graph.constants[layer.bias], device=spread.device) if layer.bias else None
        if _has_statistics(layer, values):
            trained.append(CentredConvolution(layer, sent, steps, bias, mean, typical(spread)))
            continue
        trained.append(PlainWeights(layer.name, torch.zeros_like(sent), sent, steps))
        if layer.bias and bias is not None:
            step = bias.new_full((1,), typical(spread) * BIAS_STEP)
            trained.append(PlainWeights(layer.bias, bias.new_zeros(1, bias.numel()), bias, step))
    return trained
