"""Fits a network into a budget by quantisation-aware distillation from the original. It needs torch.

Start at `fitting`. The `trainer` runs the original and the `quantised_network` through the `interpreter`, on
samples from `augmentation`. The `loop` minimises the `loss` between their outputs, plus a penalty on bits.
"""

from upmass.networks.training.fitting import BudgetFitter

__all__ = ["BudgetFitter"]
