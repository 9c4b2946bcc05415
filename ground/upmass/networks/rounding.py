"""Quantises weights to whole multiples of a step, so that they compress. An update quantises their change.

Weights are rounded one input at a time, each compensating for the error so far (Frantar et al., GPTQ, 2022).
"""

from collections.abc import Callable, Sequence

import numpy as np

from upmass.networks.calibration import Layer, corrected_bias, refit
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs
from upmass.networks.weights import MAX_CODE, Changes, Rounded, Weights, apply

_BLOCK = 64


def _three_digits(step: float) -> float:
    """Round a step to three digits, since the steps are uplinked as text."""
    return float(f"{step:.3g}")


def _to_nearest(values: Array, step: float) -> Rounded:
    step = _three_digits(max(step, float(np.abs(values).max(initial=0)) / MAX_CODE * 1.01, 1e-30))
    return Rounded(np.rint(values / step).astype(np.int16), [step])


def exactly(weights: Weights, sent: Weights) -> Changes:
    return {name: None if np.array_equal(values, sent[name]) else values for name, values in weights.items()}


def round_calibrated(weights: Weights, sent: Weights, layers: list[Layer], coarseness: float) -> Changes:
    """Round each layer by GPTQ. Constants outside the layers stay exact.

    `sent` has the weights that are already on board, and `coarseness` scales every layer's step.
    """
    changes = exactly(weights, sent)
    for layer in layers:
        changes |= _round_layer(layer, weights, sent, coarseness)
    return changes


def round_with_refit(
    lowered: Lowered,
    sent: Weights,
    layers: list[Layer],
    coarseness: float,
    batches: Sequence[Inputs],
    done: Callable[[], None],
) -> Changes:
    """As round_calibrated, but each layer first adapts to the errors of the layers before it.

    That gains about 2 dB, and costs a run of the samples for each layer.
    """
    changes, rounded = exactly(lowered.weights, sent), dict(lowered.weights)
    for layer in layers:
        own = _round_layer(layer, refit(lowered, layer, rounded, batches), sent, coarseness)
        changes |= own
        rounded |= apply(own, {name: sent[name] for name in own})
        done()
    return changes


def _round_layer(layer: Layer, weights: Weights, sent: Weights, coarseness: float) -> Changes:
    wanted = weights[layer.name] - sent[layer.name]
    # The step has a lower limit, so that the codes fit in 16 bits.
    largest = float(np.abs(wanted).max())
    step = _three_digits(min(max(coarseness * layer.step, largest / (MAX_CODE / 2), 1e-30), 1e30))
    codes = layer.from_matrices(_with_feedback(layer, layer.as_matrices(wanted) / np.float32(step)))
    changes: Changes = {layer.name: Rounded(codes.astype(np.int16), [step])}
    if layer.bias:
        bias = corrected_bias(layer, weights[layer.bias], codes * np.float32(step) - wanted)
        # The bias's step is chosen to add only about 4% to the error that the weights' rounding leaves.
        bias_step = 0.2 * min(step, largest or step) * float(np.sqrt(layer.variance_left))
        changes[layer.bias] = _to_nearest(bias - sent[layer.bias], bias_step)
    return changes


def _nearest_codes(values: Array) -> Array:
    return np.minimum(np.maximum(np.rint(values), -MAX_CODE), MAX_CODE)


def _with_feedback(layer: Layer, wanted: Array) -> Array:
    if layer.order is None or layer.feedback is None:
        return _nearest_codes(wanted)
    groups = np.arange(len(wanted))[:, None]
    wanted, feedback = wanted[groups, layer.order], layer.feedback.transpose(0, 2, 1)
    codes, errors = np.empty_like(wanted), np.empty_like(wanted)
    # The errors of earlier blocks are applied in one matrix product, which is far quicker than row by row.
    for start in range(0, wanted.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        targets = wanted[:, block] + feedback[:, block, :start] @ errors[:, :start]
        for at in range(start, start + targets.shape[1]):
            codes[:, at] = _nearest_codes(
                targets[:, at - start] + (feedback[:, at : at + 1, start:at] @ errors[:, start:at])[:, 0]
            )
            errors[:, at] = wanted[:, at] - codes[:, at]
    result = np.empty_like(codes)
    result[groups, layer.order] = codes
    return result


def round_uncalibrated(weights: Weights, sent: Weights, layers: list[Layer], coarseness: float) -> Changes:
    """Round to nearest without calibration, with a step for each row. A coarseness of 1 gives 8 bits."""
    changes = exactly(weights, sent)
    for layer in layers:
        rows = weights[layer.name].reshape(layer.shape[0], -1)
        change = rows - sent[layer.name].reshape(rows.shape)
        least = np.abs(change).max(1) / MAX_CODE * 1.01 + 1e-30
        steps = [_three_digits(step) for step in np.maximum(np.abs(rows).max(1) / 127 * coarseness, least)]
        codes = np.rint(change / np.array(steps)[:, None]).astype(np.int16)
        changes[layer.name] = Rounded(codes.reshape(layer.shape), steps)
        if layer.bias:
            finest = float(np.abs(weights[layer.bias]).max()) / 4096
            changes[layer.bias] = _to_nearest(weights[layer.bias] - sent[layer.bias], finest)
    return changes


def keep_exact(weights: Weights) -> Changes:
    return dict(weights)
