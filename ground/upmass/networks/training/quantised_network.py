"""The network being trained. Each weight is an integer code, rounded from a latent float that Adam moves."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from upmass.networks.calibration import Layer
from upmass.networks.graph import Array
from upmass.networks.training.interpreter import Overrides
from upmass.networks.weights import MAX_CODE, Changes, Rounded
from upmass_onboard.nn_graph import LEVELS_PER_OCTAVE

# A bias's quantisation step is this share of the standard deviation of its layer's outputs.
BIAS_STEP = 1 / 16
# The weight of the group penalty on each row. It drives whole channels to 0, so that they can be pruned.
ROW_PENALTY = 3
EPSILON = 1e-5


def _rounded(x: Tensor) -> Tensor:
    """Round with a straight-through estimator: gradients pass as if nothing were rounded."""
    return x + (x.round() - x).detach()


def _to_log_scale(steps: Tensor) -> Tensor:
    """Round steps to the logarithmic scale on which a weights file stores each in one character."""
    return torch.exp2(_rounded(steps.log2() * LEVELS_PER_OCTAVE) / LEVELS_PER_OCTAVE)


def _by_row(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _change(codes: Tensor, steps: Tensor) -> Rounded:
    whole, sizes = codes.clamp(-MAX_CODE, MAX_CODE).short().cpu().numpy(), steps.double().cpu().numpy()
    return Rounded.log_steps(whole, sizes)


class TrainedWeights(Protocol):
    """Computes a layer's weights or bias from its slice of the codes."""

    start: Tensor
    """The initial latent values, with a row for each index of the first axis."""
    tuned: list[Tensor]
    statistics: list[Tensor]

    def add_overrides(
        self, overrides: Overrides, codes: Tensor, filled: Tensor, finalising: bool
    ) -> None: ...

    def changes(self, codes: Tensor) -> Changes: ...


class PlainWeights:
    """One constant, as the value on board plus codes times steps. One learnt factor scales all its steps."""

    def __init__(self, name: str, start: Tensor, sent: Tensor, steps: Tensor) -> None:
        self._name, self._sent, self._steps = name, sent, _to_log_scale(steps)
        self.start, self.tuned = start, [torch.zeros(1, device=start.device, requires_grad=True)]
        self.statistics: list[Tensor] = []

    def _present_steps(self) -> Tensor:
        return self._steps * _to_log_scale(self.tuned[0].exp())

    def add_overrides(self, overrides: Overrides, codes: Tensor, filled: Tensor, finalising: bool) -> None:
        added = codes * _by_row(self._present_steps(), codes)
        overrides.constants[self._name] = self._sent + added.reshape(self._sent.shape)

    def changes(self, codes: Tensor) -> Changes:
        return {self._name: _change(codes.reshape(self._sent.shape), self._present_steps())}


class CentredConvolution(PlainWeights):
    """An update of a convolution. Its bias tracks the mean of its outputs, which new weights would shift."""

    def __init__(
        self, layer: Layer, sent: Tensor, steps: Tensor, bias: Tensor, mean: Tensor, unit: float
    ) -> None:
        super().__init__(layer.name, torch.zeros_like(sent), sent, steps)
        self._layer, self._sent_bias, self._unit = layer, bias, unit
        self._bias_step = _to_log_scale(bias.new_full((1,), unit * BIAS_STEP))
        self.tuned.append((mean / unit).requires_grad_())
        self.statistics = [mean - bias]

    def _bias_codes(self) -> Tensor:
        change = self.tuned[1] * self._unit - self.statistics[0] - self._sent_bias
        return (change / self._bias_step).round().clamp(-MAX_CODE, MAX_CODE)

    def add_overrides(self, overrides: Overrides, codes: Tensor, filled: Tensor, finalising: bool) -> None:
        def centre(y: Tensor) -> Tensor:
            mean = y.mean([0, *range(2, y.ndim)])
            self.statistics[0].lerp_(mean.detach(), 1.0 if finalising else 0.1)
            if finalising:
                return y + _by_row(self._sent_bias + self._bias_codes() * self._bias_step, y[0])
            return y + _by_row(self.tuned[1] * self._unit - mean, y[0])

        super().add_overrides(overrides, codes, filled, finalising)
        overrides.constants[str(self._layer.bias)] = None
        overrides.after[self._layer.node.outputs[0]] = centre

    def changes(self, codes: Tensor) -> Changes:
        return super().changes(codes) | {str(self._layer.bias): _change(self._bias_codes(), self._bias_step)}


class BatchNormConvolution:
    """A convolution with its batch norm restored, which keeps training stable while weights are pruned."""

    def __init__(
        self, layer: Layer, start: Tensor, mean: Tensor, spread: Tensor, is_last: bool, dtype: torch.dtype
    ) -> None:
        self._layer, self._is_last, self._dtype = layer, is_last, torch.float32 if is_last else dtype
        self._unit = typical(spread)
        self.start, self.tuned = start, [(torch.stack([spread, mean]) / self._unit).requires_grad_()]
        self.statistics = [torch.zeros_like(mean), torch.ones_like(mean)]

    def _target_statistics(self, filled: Tensor) -> Tensor:
        """Return each channel's target spread and mean.

        Both are 0 for a channel with no weights left, except in the last layer, where a logit of 0 would mean
        a probability of one half.
        """
        return self.tuned[0] * (self._unit if self._is_last else filled * self._unit)

    def add_overrides(self, overrides: Overrides, codes: Tensor, filled: Tensor, finalising: bool) -> None:
        def normalise(y: Tensor) -> Tensor:
            (mean, variance), (spread, wanted_mean) = self.statistics, self._target_statistics(filled)
            return functional.batch_norm(y, mean, variance, spread, wanted_mean, True, 0.1, EPSILON)

        def finalise(y: Tensor) -> Tensor:
            # Take the statistics from the outputs of finished layers, so that rounding errors do not add up.
            variance, mean = torch.var_mean(y, [0, *range(2, y.ndim)])
            self.statistics[0].copy_(mean)
            self.statistics[1].copy_(variance)
            scales, bias, bias_step = self._folded(filled)
            return y * _by_row(scales, y[0]) + _by_row(bias * bias_step, y[0])

        overrides.constants[self._layer.name] = codes if finalising else codes.to(self._dtype)
        overrides.constants[str(self._layer.bias)] = None
        overrides.after[self._layer.node.outputs[0]] = finalise if finalising else normalise

    def _folded(self, filled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Fold the batch norm away. Returns each row's scale, the bias's codes, and the bias's step."""
        (spread, wanted_mean), (mean, variance) = self._target_statistics(filled), self.statistics
        scales = spread / (variance + EPSILON).sqrt()
        varies = variance > 1e-7 + 1e-6 * mean.square()
        scales = _to_log_scale(scales.abs() + 1e-30) * scales.sign() * (filled & varies)
        step = _to_log_scale(
            torch.full_like(mean[:1], typical(spread) * BIAS_STEP if filled.any() else self._unit / 64)
        )
        return scales, ((wanted_mean - scales * mean) / step).round().clamp(-MAX_CODE, MAX_CODE), step

    def changes(self, codes: Tensor) -> Changes:
        scales, bias, bias_step = self._folded(codes.flatten(1).any(1))
        return {
            self._layer.name: _change(codes * _by_row(scales.sign(), codes), scales.abs()),
            str(self._layer.bias): _change(bias, bias_step),
        }


def typical(values: Tensor) -> float:
    """Return the median magnitude of the values that are not 0."""
    sizes = values.abs()[values.abs() > 1e-6 * values.abs().max()]
    return float(sizes.median()) if len(sizes) else 1.0


class QuantisedNetwork:
    """Holds all latent values in one tensor, so that a step updates them in a few large kernels."""

    def __init__(self, layers: Sequence[TrainedWeights]) -> None:
        self._layers = layers
        self.latent = torch.cat([layer.start.flatten() for layer in layers]).requires_grad_()
        self.tuned = [each for layer in layers for each in layer.tuned]
        self.state = [self.latent, *self.tuned, *(each for layer in layers for each in layer.statistics)]
        self._shapes, self._rows = (
            [layer.start.shape for layer in layers],
            [len(layer.start) for layer in layers],
        )
        lengths: Array = np.repeat([shape[1:].numel() for shape in self._shapes], self._rows)
        self._row_ends = torch.tensor(lengths.cumsum() - 1, device=self.latent.device)
        self._row_of = torch.tensor(np.repeat(np.arange(len(lengths)), lengths), device=self.latent.device)

    def _row_sums(self, values: Tensor) -> Tensor:
        totals = values.cumsum(0, dtype=torch.float64)[self._row_ends]
        return totals.diff(prepend=totals.new_zeros(1)).float()

    def _by_layer(self, codes: Tensor) -> list[Tensor]:
        pieces = codes.split([shape.numel() for shape in self._shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def overrides(self, finalising: bool = False) -> Overrides:
        overrides, codes = Overrides(), _rounded(self.latent)
        filled = (self._row_sums(self.latent.detach().round() != 0) > 0).split(self._rows)
        for layer, own, rows in zip(self._layers, self._by_layer(codes), filled, strict=True):
            layer.add_overrides(overrides, own, rows, finalising)
        return overrides

    @torch.no_grad()
    def penalty_gradient(self) -> Tensor:
        """Return the gradient of the bit penalty: log(1 + 2|x|) for each value, log(1 + norm) for each row.

        Both are concave, like a code's length in bits. So small values go to 0, and large ones barely move.
        """
        lengths = (self._row_sums(self.latent.square()) + 1e-4).sqrt()
        by_row = (ROW_PENALTY / (lengths * (1 + lengths)))[self._row_of]
        return self.latent.sign() / (0.5 + self.latent.abs()) + by_row * self.latent

    @torch.no_grad()
    def changes(self) -> Changes:
        pairs = zip(self._layers, self._by_layer(self.latent.round()), strict=True)
        return {name: change for layer, codes in pairs for name, change in layer.changes(codes).items()}

    @torch.no_grad()
    def drop_smallest(self, share: float) -> bool:
        """Set this share of the nonzero codes to 0, the smallest first. Returns False if all were 0."""
        sizes = self.latent.abs()
        present = sizes[self.latent.round() != 0].sort().values
        if len(present):
            self.latent[sizes <= present[min(int(share * len(present)), len(present) - 1)]] = 0
        return bool(len(present))
