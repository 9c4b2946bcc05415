"""The network in training. Each weight is a whole code, rounded from a latent value that Adam moves."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from upmass.networks.calibration import Layer
from upmass.networks.graph import Array
from upmass.networks.training.interpreter import Edits
from upmass.networks.weights import MAX_CODE, Changes, Rounded
from upmass_onboard.nn_graph import RUNGS_PER_OCTAVE

# A bias is rounded to this share of its layer's spread.
BIAS_STEP = 1 / 16
# How much more a row costs for having any weights at all. It empties whole channels.
ROW_PRICE = 3
EPSILON = 1e-5


def _rounded(x: Tensor) -> Tensor:
    """Gradients pass as if it were not rounded."""
    return x + (x.round() - x).detach()


def _on_rung(steps: Tensor) -> Tensor:
    """The nearest steps that a weights file can hold in one character each."""
    return torch.exp2(_rounded(steps.log2() * RUNGS_PER_OCTAVE) / RUNGS_PER_OCTAVE)


def _by_row(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _change(codes: Tensor, steps: Tensor) -> Rounded:
    whole, sizes = codes.clamp(-MAX_CODE, MAX_CODE).short().cpu().numpy(), steps.double().cpu().numpy()
    return Rounded.on_rungs(whole, sizes)


class Part(Protocol):
    """Some constants of the graph, made from a stretch of the codes."""

    start: Tensor
    """Its first latent values. Their first axis has its rows."""
    tuned: list[Tensor]
    statistics: list[Tensor]

    def edit(self, edits: Edits, codes: Tensor, filled: Tensor, settling: bool) -> None: ...

    def changes(self, codes: Tensor) -> Changes: ...


class Plain:
    """One constant: what was sent, plus codes times steps. The steps grow or shrink together."""

    def __init__(self, name: str, start: Tensor, sent: Tensor, steps: Tensor) -> None:
        self._name, self._sent, self._steps = name, sent, _on_rung(steps)
        self.start, self.tuned = start, [torch.zeros(1, device=start.device, requires_grad=True)]
        self.statistics: list[Tensor] = []

    def _present_steps(self) -> Tensor:
        return self._steps * _on_rung(self.tuned[0].exp())

    def edit(self, edits: Edits, codes: Tensor, filled: Tensor, settling: bool) -> None:
        added = codes * _by_row(self._present_steps(), codes)
        edits.constants[self._name] = self._sent + added.reshape(self._sent.shape)

    def changes(self, codes: Tensor) -> Changes:
        return {self._name: _change(codes.reshape(self._sent.shape), self._present_steps())}


class Centred(Plain):
    """An update of a convolution. Its bias follows the mean of its outputs, which new weights would jolt."""

    def __init__(
        self, layer: Layer, sent: Tensor, steps: Tensor, bias: Tensor, mean: Tensor, unit: float
    ) -> None:
        super().__init__(layer.name, torch.zeros_like(sent), sent, steps)
        self._layer, self._sent_bias, self._unit = layer, bias, unit
        self._bias_step = _on_rung(bias.new_full((1,), unit * BIAS_STEP))
        self.tuned.append((mean / unit).requires_grad_())
        self.statistics = [mean - bias]

    def _bias_codes(self) -> Tensor:
        change = self.tuned[1] * self._unit - self.statistics[0] - self._sent_bias
        return (change / self._bias_step).round().clamp(-MAX_CODE, MAX_CODE)

    def edit(self, edits: Edits, codes: Tensor, filled: Tensor, settling: bool) -> None:
        def centre(y: Tensor) -> Tensor:
            mean = y.mean([0, *range(2, y.ndim)])
            self.statistics[0].lerp_(mean.detach(), 1.0 if settling else 0.1)
            if settling:
                return y + _by_row(self._sent_bias + self._bias_codes() * self._bias_step, y[0])
            return y + _by_row(self.tuned[1] * self._unit - mean, y[0])

        super().edit(edits, codes, filled, settling)
        edits.constants[str(self._layer.bias)] = None
        edits.after[self._layer.node.outputs[0]] = centre

    def changes(self, codes: Tensor) -> Changes:
        return super().changes(codes) | {str(self._layer.bias): _change(self._bias_codes(), self._bias_step)}


class Normalised:
    """A convolution with the batch norm that its exporter folded away. That keeps it steady as weights go."""

    def __init__(
        self, layer: Layer, start: Tensor, mean: Tensor, spread: Tensor, is_last: bool, dtype: torch.dtype
    ) -> None:
        self._layer, self._is_last, self._dtype = layer, is_last, torch.float32 if is_last else dtype
        self._unit = typical(spread)
        self.start, self.tuned = start, [(torch.stack([spread, mean]) / self._unit).requires_grad_()]
        self.statistics = [torch.zeros_like(mean), torch.ones_like(mean)]

    def _wanted(self, filled: Tensor) -> Tensor:
        """Each channel's spread and mean. An empty one is 0, unless it is an answer: 0 could mean "half"."""
        return self.tuned[0] * (self._unit if self._is_last else filled * self._unit)

    def edit(self, edits: Edits, codes: Tensor, filled: Tensor, settling: bool) -> None:
        def normalise(y: Tensor) -> Tensor:
            (mean, variance), (spread, wanted_mean) = self.statistics, self._wanted(filled)
            return functional.batch_norm(y, mean, variance, spread, wanted_mean, True, 0.1, EPSILON)

        def settle(y: Tensor) -> Tensor:
            # From what the finished layers before it give, so that their rounding does not add up.
            variance, mean = torch.var_mean(y, [0, *range(2, y.ndim)])
            self.statistics[0].copy_(mean)
            self.statistics[1].copy_(variance)
            scales, bias, bias_step = self._folded(filled)
            return y * _by_row(scales, y[0]) + _by_row(bias * bias_step, y[0])

        edits.constants[self._layer.name] = codes if settling else codes.to(self._dtype)
        edits.constants[str(self._layer.bias)] = None
        edits.after[self._layer.node.outputs[0]] = settle if settling else normalise

    def _folded(self, filled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scale of each row, the bias's codes, and their step."""
        (spread, wanted_mean), (mean, variance) = self._wanted(filled), self.statistics
        scales = spread / (variance + EPSILON).sqrt()
        varies = variance > 1e-7 + 1e-6 * mean.square()
        scales = _on_rung(scales.abs() + 1e-30) * scales.sign() * (filled & varies)
        step = _on_rung(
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
    """The median size of those that are not 0."""
    sizes = values.abs()[values.abs() > 1e-6 * values.abs().max()]
    return float(sizes.median()) if len(sizes) else 1.0


class Student:
    """All latent values are one tensor, so that a step takes a few large calls for them."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.latent = torch.cat([part.start.flatten() for part in parts]).requires_grad_()
        self.tuned = [each for part in parts for each in part.tuned]
        self.state = [self.latent, *self.tuned, *(each for part in parts for each in part.statistics)]
        self._shapes, self._rows = [part.start.shape for part in parts], [len(part.start) for part in parts]
        lengths: Array = np.repeat([shape[1:].numel() for shape in self._shapes], self._rows)
        self._row_ends = torch.tensor(lengths.cumsum() - 1, device=self.latent.device)
        self._row_of = torch.tensor(np.repeat(np.arange(len(lengths)), lengths), device=self.latent.device)

    def _row_sums(self, values: Tensor) -> Tensor:
        totals = values.cumsum(0, dtype=torch.float64)[self._row_ends]
        return totals.diff(prepend=totals.new_zeros(1)).float()

    def _by_part(self, codes: Tensor) -> list[Tensor]:
        pieces = codes.split([shape.numel() for shape in self._shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def edits(self, settling: bool = False) -> Edits:
        edits, codes = Edits(), _rounded(self.latent)
        filled = (self._row_sums(self.latent.detach().round() != 0) > 0).split(self._rows)
        for part, own, rows in zip(self._parts, self._by_part(codes), filled, strict=True):
            part.edit(edits, own, rows, settling)
        return edits

    @torch.no_grad()
    def slope_of_bits(self) -> Tensor:
        """The gradient of log(1 + 2|x|) for each value, and of log(1 + length) for each row.

        Both are concave, as the bits of a code are, so that what is small goes to 0 and the rest stays.
        """
        lengths = (self._row_sums(self.latent.square()) + 1e-4).sqrt()
        by_row = (ROW_PRICE / (lengths * (1 + lengths)))[self._row_of]
        return self.latent.sign() / (0.5 + self.latent.abs()) + by_row * self.latent

    @torch.no_grad()
    def changes(self) -> Changes:
        pairs = zip(self._parts, self._by_part(self.latent.round()), strict=True)
        return {name: change for part, codes in pairs for name, change in part.changes(codes).items()}

    @torch.no_grad()
    def drop_smallest(self, share: float) -> bool:
        """Set that share of the codes that are not 0 to 0. False if there were none."""
        sizes = self.latent.abs()
        present = sizes[self.latent.round() != 0].sort().values
        if len(present):
            self.latent[sizes <= present[min(int(share * len(present)), len(present) - 1)]] = 0
        return bool(len(present))
