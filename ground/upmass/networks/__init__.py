"""From an ONNX file to what the board runs, in few enough bytes to uplink.

`build` finds a model in `compiled/`, or has `versions` make it. That goes reading > simplify > lowering (with
`operators/`) for the graph, and samples > calibration > rounding, steered by `shrinking`, for the weights;
or through `training/`, after which `channels` removes what nothing reads.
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
