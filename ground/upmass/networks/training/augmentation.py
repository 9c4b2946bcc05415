"""Augments the samples. The results need not be realistic, as the original network labels them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

# The strength of each augmentation. SHIFT is a share of a side, ZOOM is a logarithm, and TINT and NOISE are
# shares of a channel's standard deviation.
SHIFT, ZOOM, TINT, NOISE = 0.1, 0.3, 0.15, 0.2
# The shares of a batch that are zoomed, tinted, blended with another sample (mixup), and patched (CutMix).
ZOOMED, TINTED, BLENDED, PATCHED = 0.3, 0.5, 0.4, 0.2


class Augmenter:
    """Draws augmented batches. It never synchronises with the GPU, so that a CUDA graph can capture it."""

    def __init__(self, samples: Sequence[Tensor], channels_last: bool) -> None:
        self._last = channels_last
        self._samples = [
            x.movedim(3, 1).contiguous() if channels_last and x.ndim == 4 else x for x in samples
        ]
        self._device = samples[0].device
        self._spreads = [x.std((0, 2, 3) if x.ndim == 4 else 0, keepdim=True) for x in self._samples]
        self._means = [x.mean((0, 2, 3) if x.ndim == 4 else 0, keepdim=True) for x in self._samples]
        # Results are clamped to the samples' range, as a network may divide by its input or take its
        # logarithm.
        self._limits = [(float(x.min()), float(x.max())) for x in self._samples]

    def draw(self, count: int) -> list[Tensor]:
        kind, share, across, down = self._random(4, count)
        share = torch.where(kind < BLENDED, share, 1.0)
        drawn = []
        for a, b, limits in zip(self._augmented(count), self._augmented(count), self._limits, strict=True):
            weight = _each(share, a)
            if a.ndim == 4:
                y, x = (torch.linspace(0, 1, side, device=self._device) for side in a.shape[2:])
                patch = (y[:, None] < _each(down, a)) & (x < _each(across, a))
                weight = weight * ~(patch & _each(kind > 1 - PATCHED, a))
            mixed = torch.lerp(b, a, weight).clamp(*limits)
            drawn.append(mixed.movedim(1, 3) if self._last and a.ndim == 4 else mixed)
        return drawn

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)

    def _augmented(self, count: int) -> list[Tensor]:
        chosen, draws = (
            torch.randint(len(self._samples[0]), (count,), device=self._device),
            self._random(8, count),
        )
        moved = []
        for samples, mean, spread in zip(self._samples, self._means, self._spreads, strict=True):
            x = samples[chosen]
            altered = _each(draws[7] < TINTED, x)
            if x.ndim == 4:
                gain, offset = (torch.randn(2, count, 1, 1, 1, device=self._device) * TINT * altered).unbind()
                colour = torch.randn(count, x.shape[1], 1, 1, device=self._device) * (TINT / 3) * altered
                x = _warped(x, draws)
                moved.append(x + (x - mean) * gain + spread * (offset + colour))
            else:
                moved.append(x + torch.randn_like(x) * spread * NOISE * altered)
        return moved


def _each(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _warped(images: Tensor, draws: Tensor) -> Tensor:
    """Randomly mirror, transpose (if square) and shift the images, and zoom some."""
    height, width = images.shape[2:]
    zoom = torch.where(draws[0] < ZOOMED, ((draws[1] * 2 - 1) * ZOOM).exp(), 1.0)
    across, down = torch.where(draws[2:4] < 0.5, zoom, -zoom)
    swapped = ((draws[4] < 0.5) & (height == width)).float()
    x, y = (
        ((draws[5 + at] * 2 - 1) * SHIFT * side).round() * 2 / side for at, side in enumerate((width, height))
    )
    rows, columns = (
        (torch.arange(side, device=images.device) * 2 + 1) / side - 1 for side in (height, width)
    )
    rows, columns, swapped = rows[:, None], columns[None], swapped[:, None, None]
    grid = [
        (own + (other - own) * swapped) * factor[:, None, None] + shift[:, None, None]
        for own, other, factor, shift in ((columns, rows, across, x), (rows, columns, down, y))
    ]
    return functional.grid_sample(
        images, torch.stack(grid, 3), padding_mode="reflection", align_corners=False
    )
