"""Calibrates each layer for rounding: the covariance of its inputs, and its sensitivity to errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from upmass.networks import boxes
from upmass.networks.graph import Array, Node
from upmass.networks.lowering import Lowered
from upmass.networks.operators.windows import axes_of, sliding_axes
from upmass.networks.reference import Inputs, Reference
from upmass.networks.tasks import Task
from upmass.networks.weights import Weights

# The number of input windows that are sampled for each layer, over all the samples.
WINDOWS, REFIT_WINDOWS = 30_000, 15_000
# A layer with more inputs than this is rounded to nearest, as their covariance would take too long to factor.
MAX_COLUMNS = 5000
# This share of the diagonal's mean is added to the covariance's diagonal, to avoid overfitting few samples.
DAMPING = 0.01
# Real inputs will be brighter or darker than the samples, so this share of the mean is treated as variance.
MEAN_DRIFT = 0.25
NOISE, NOISE_DRAWS = 0.03, 3


@dataclass
class Layer:
    """A convolution or a dense layer. Its weights are one matrix a group: (groups, inputs, outputs)."""

    node: Node
    shape: tuple[int, ...]
    bias: str | None
    order: Array | None = None
    """For each group, its inputs in the order in which their weights are rounded."""
    feedback: Array | None = None
    """For each group, the factors by which later weights compensate for each weight's rounding error."""
    means: Array | None = None
    variance_left: float = 1.0
    """The variance of an output's error after that feedback, if each weight's error has a variance of 1."""
    step: float = 1.0
    """Its quantisation step relative to other layers', set so that an extra byte helps each equally."""

    @property
    def name(self) -> str:
        return self.node.inputs[1]

    def as_matrices(self, weights: Array) -> Array:
        groups = self.node.get("group", 1)
        if self.node.op == "MatMul":
            return weights[None]
        if self.node.op == "Conv":
            return weights.reshape(groups, len(weights) // groups, -1).transpose(0, 2, 1)
        grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
        return grouped.transpose(0, 1, 3, 2).reshape(groups, -1, weights.shape[1])

    def from_matrices(self, matrices: Array) -> Array:
        flat = np.empty(prod(self.shape), matrices.dtype)
        flat[self.as_matrices(np.arange(flat.size).reshape(self.shape))] = matrices
        return flat.reshape(self.shape)

    def windows(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Sample the input vectors that the weights multiply (im2col), as (groups, count, inputs)."""
        if self.node.op == "MatMul":
            rows = x.reshape(-1, x.shape[-1])
            return rows[rng.permutation(len(rows))[:count]][None]
        transposed = self.node.op == "ConvTranspose"
        axes = (axes_of if transposed else sliding_axes)(self.node, x.shape[2:], self.shape[2:])
        x, strides, spans = (
            x.reshape(*x.shape[:2], -1, x.shape[-1]),
            [a.stride for a in axes],
            [int(str(a.span)) for a in axes],
        )
        if transposed:
            # It equals a convolution, with the filter reversed, of the input with zeros between its pixels.
            spread = np.zeros((*x.shape[:2], x.shape[2] * strides[0], x.shape[3] * strides[1]), np.float32)
            spread[:, :, :: strides[0], :: strides[1]] = x
            x, strides = spread, [1, 1]
        edges = [
            (span - 1, 0) if transposed else (a.before, a.after) for a, span in zip(axes, spans, strict=True)
        ]
        view = sliding_window_view(np.pad(x, np.array([(0, 0), (0, 0), *edges])), spans, (2, 3))
        direction = -1 if transposed else 1
        view = view[
            :,
            :,
            :: strides[0],
            :: strides[1],
            :: direction * axes[0].dilation,
            :: direction * axes[1].dilation,
        ]
        places = (len(view), *view.shape[2:4])
        image, y, column = np.unravel_index(rng.permutation(prod(places))[:count], places)
        return view[image, :, y, column].reshape(len(image), self.node.get("group", 1), -1).transpose(1, 0, 2)


def find_layers(lowered: Lowered) -> list[Layer]:
    graph = lowered.graph
    layers: dict[str, Layer] = {}
    readers = graph.consumers()
    for node in graph.nodes:
        if node.op not in ("Conv", "ConvTranspose", "MatMul") or node.inputs[1] not in graph.constants:
            continue
        weights, bias = graph.constants[node.inputs[1]], node.inputs[2] if node.inputs[2:] else ""
        if node.op == "MatMul":
            after = readers[node.outputs[0]]
            sums = after[0].inputs if len(after) == 1 and after[0] and after[0].op == "Add" else []
            bias = next(
                (
                    n
                    for n in sums
                    if n in graph.constants
                    and graph.constants[n].shape[-1:] == (graph.constants[n].size,) == weights.shape[-1:]
                ),
                "",
            )
        if weights.size and (node.op != "MatMul" or weights.ndim == 2) and node.inputs[1] in lowered.weights:
            own_bias = bias in graph.constants and len(readers[bias]) == len(readers[node.inputs[1]]) == 1
            layers.setdefault(node.inputs[1], Layer(node, weights.shape, bias if own_bias else None))
    return list(layers.values())


def measure_inputs(
    lowered: Lowered, layers: list[Layer], batches: Sequence[Inputs], done: Callable[[], None]
) -> None:
    """Measure the covariance of each layer's inputs, which GPTQ needs to compensate for rounding errors."""
    layers = [each for each in layers if each.as_matrices(lowered.weights[each.name]).shape[1] <= MAX_COLUMNS]
    rng = np.random.default_rng(0)
    sums: list[list[Array]] = [[np.zeros(())] * 3 for _ in layers]
    waiting: list[list[Array]] = [[] for _ in layers]
    inputs = [each.node.inputs[0] for each in layers]
    for number, tensors in enumerate(Reference(lowered.graph, inputs).run_all(batches) if layers else (), 1):
        for layer, x, totals, pile in zip(layers, tensors, sums, waiting, strict=True):
            pile.append(layer.windows(x, WINDOWS // len(batches) + 1, rng))
            # Collect many windows before multiplying them. With only a few, adding the large product to the
            # total would take longer than computing it.
            if sum(each.shape[1] for each in pile) < pile[0].shape[2] and number < len(batches):
                continue
            windows = np.ascontiguousarray(np.concatenate(pile, 1))
            pile.clear()
            parts = windows.shape[1], windows.sum(1, np.float64), windows.transpose(0, 2, 1) @ windows
            totals[:] = [
                total + np.asarray(part, np.float64) for total, part in zip(totals, parts, strict=True)
            ]
        done()
    for layer, (count, total, products) in zip(layers, sums, strict=True):
        # The bias can cancel the error's mean, so only the variation around the mean matters.
        layer.means = total / count * bool(layer.bias)
        _factor(
            layer,
            products / count - (1 - MEAN_DRIFT) * layer.means[:, :, None] * layer.means[:, None, :],
            float(count),
        )


def _factor(layer: Layer, covariance: Array, count: float) -> None:
    variances = np.maximum(np.einsum("gii->gi", covariance), 0)
    layer.order = order = np.argsort(-variances, axis=1, kind="stable")
    ordered = covariance[np.arange(len(order))[:, None, None], order[:, :, None], order[:, None, :]]
    # With fewer windows than inputs the covariance is singular, so it needs more damping.
    damping = DAMPING + 0.1 * min(1.0, order.shape[1] / count) ** 2
    ordered += np.eye(order.shape[1]) * (damping * variances.mean(1) + 1e-20)[:, None, None]
    upper = np.linalg.cholesky(ordered[:, ::-1, ::-1])[:, ::-1, ::-1]
    diagonal = np.einsum("gii->gi", upper)
    layer.feedback = (upper / diagonal[:, None, :]).astype(np.float32)
    layer.variance_left = float((diagonal**2).sum(1).mean())


def measure_steps(
    lowered: Lowered, layers: list[Layer], batches: Sequence[Inputs], task: Task, done: Callable[[], None]
) -> None:
    """Set each layer's step from its sensitivity: how far noise in its weights moves the scores."""
    reference = Reference(lowered.graph, [each.name for each in lowered.scores], list(lowered.weights))

    def comparable(outputs: Sequence[Array]) -> Sequence[Array]:
        return [boxes.in_comparable_units(outputs[0], task.boxes_last)] if task.kind == "detect" else outputs

    clean, rng = list(map(comparable, reference.run_all(batches[:NOISE_DRAWS]))), np.random.default_rng(0)
    powers = [
        np.mean([np.mean(np.square(each)) for each in outputs]) + 1e-30
        for outputs in zip(*clean, strict=True)
    ]
    for layer in layers:
        weights, error = lowered.weights[layer.name], 0.0
        size = NOISE * float(np.sqrt(np.mean(np.square(weights)))) or 1e-3
        for draw in range(NOISE_DRAWS):
            noise = rng.normal(0, size, weights.shape).astype(np.float32)
            changed = {layer.name: weights + noise}
            if layer.bias:
                changed[layer.bias] = corrected_bias(layer, lowered.weights[layer.bias], noise)
            noisy = comparable(reference.run(batches[draw % len(clean)], changed))
            error += sum(
                np.mean(np.square(a - b)) / power
                for a, b, power in zip(noisy, clean[draw % len(clean)], powers, strict=True)
            )
        # For a given size, the total error is smallest when every weight contributes equally to it.
        layer.step = size * float(np.sqrt(weights.size / max(error, 1e-12)))
        done()


def refit(lowered: Lowered, layer: Layer, rounded: Weights, batches: Sequence[Inputs]) -> Weights:
    """Refit a layer by least squares, to cancel the errors that the earlier `rounded` layers cause."""
    weights, source = lowered.weights, layer.node.inputs[0]
    if layer.means is None or source in lowered.graph.inputs:
        return weights
    reference, count = Reference(lowered.graph, [source], list(weights)), REFIT_WINDOWS // len(batches) + 1
    # The same seed picks the same windows in both runs.
    true, seen = (
        np.concatenate(
            [
                layer.windows(x, count, np.random.default_rng(seed))
                for seed, (x,) in enumerate(reference.run_all(batches, each))
            ],
            1,
        )
        for each in (None, rounded)
    )
    matrices = layer.as_matrices(weights[layer.name])
    residual = (true - seen) @ matrices
    mean_seen, mean_residual = (x.mean(1, keepdims=True) * bool(layer.bias) for x in (seen, residual))
    centred = (seen - mean_seen).transpose(0, 2, 1)
    products, (columns, count) = (centred @ centred.transpose(0, 2, 1)).astype(np.float64), centred.shape[1:]
    products += MEAN_DRIFT * count * mean_seen.transpose(0, 2, 1) * mean_seen
    ridge = (DAMPING + 0.1 * columns / count) * np.einsum("gii->g", products) / columns + 1e-20
    change = np.linalg.solve(
        products + np.eye(columns) * ridge[:, None, None], centred @ (residual - mean_residual)
    )
    fitted = {layer.name: layer.from_matrices((matrices + change).astype(np.float32))}
    if layer.bias:
        shift = (mean_residual - mean_seen @ change).reshape(weights[layer.bias].shape)
        fitted[layer.bias] = (weights[layer.bias] + shift).astype(np.float32)
    return fitted


def corrected_bias(layer: Layer, bias: Array, weight_error: Array) -> Array:
    """The bias that leaves the layer's mean output as it was, after this change to its weights."""
    if layer.means is None:
        return bias
    shift = layer.means[:, None, :] @ layer.as_matrices(weight_error)
    return (bias - shift.reshape(bias.shape)).astype(np.float32)  # type: ignore[no-any-return]
