"""Fits a network into a budget by training its rounded weights to follow the original. It needs torch.

`fitting` is the way in. A `trainer` runs the original and a `student` through the `interpreter`, on a
`variety` of inputs made from the samples, and its `course` lowers the `distance` between their answers.
"""

from upmass.networks.training.fitting import Fitting

__all__ = ["Fitting"]
