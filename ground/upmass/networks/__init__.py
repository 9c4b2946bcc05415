"""Turns an ONNX file into what the board runs, in few enough bytes to uplink.

`build` finds a model in `compiled/`, or has `versions` make it. The graph passes through `reading`,
`simplify` and `lowering`, which calls `operators/`. The weights are quantised in one of two ways:

- by `calibration` and `rounding`, while `shrinking` searches for the step size that meets the budget;
- by `training/`, after which `channels` prunes the channels that nothing reads.
"""

from upmass.networks.build import CompiledModel, WasDeployed, compile_models, evaluate_model, record_deploy
from upmass.networks.evaluation.report import Disagreement, Evaluation, Score
from upmass.networks.fusing import FUSED_KERNELS, origin_of

__all__ = [
    "FUSED_KERNELS",
    "CompiledModel",
    "Disagreement",
    "Evaluation",
    "Score",
    "WasDeployed",
    "compile_models",
    "evaluate_model",
    "origin_of",
    "record_deploy",
]
