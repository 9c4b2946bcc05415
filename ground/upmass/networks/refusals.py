"""What cannot fly, as far as a node alone shows it, and the way out that the user is offered."""

from upmass.networks.errors import Unsupported
from upmass.networks.graph import Node
from upmass.networks.operators import OPERATORS
from upmass.networks.operators.resize import POSITIONS
from upmass.networks.operators.windows import refuse_3d

_FLOAT_MODEL = "Export the float32 model: upmass rounds the weights itself."
_AFTERWARDS = (
    "End the model before it (onnx.utils.extract_model does that), and do it in your script or a kernel."
)
_NO_LOOPS = "Use a model with no loops or branches, such as 1-D convolutions."
_ACTIVATIONS = "Use ReLU, SiLU, GELU, ELU or another of the activations in docs/reference/networks.md."
# By a part of the operator's name.
_WAYS_OUT = {
    ("Quant", "quant", "QLinear", "Integer"): _FLOAT_MODEL,
    ("Normalization",): "Use BatchNorm, LayerNorm or InstanceNorm.",
    ("Celu", "Mish", "Softsign", "Swish", "ThresholdedRelu"): _ACTIVATIONS,
    ("LogSoftmax",): "Use Softmax, or end the model at the logits.",
    ("NonMaxSuppression", "TopK", "NonZero"): _AFTERWARDS,
    ("LSTM", "GRU", "RNN", "Loop", "Scan", "If"): _NO_LOOPS,
}
_GENERAL = "Use the operators in docs/reference/networks.md; or end the model before it, and write a kernel."


def check_node(node: Node, used: list[str]) -> None:
    """Raise Unsupported for an operator or a mode that cannot fly. `used` are the outputs that are read."""
    if node.op not in OPERATORS:
        way_out = next(
            (way for words, way in _WAYS_OUT.items() if any(word in node.op for word in words)), _GENERAL
        )
        raise Unsupported("", way_out)
    if node.get("kernel_shape"):
        refuse_3d(len(node.get("kernel_shape")))
    if node.op == "BatchNormalization" and (node.get("training_mode") or node.outputs[1:]):
        raise Unsupported("in training mode", "Call model.eval() before exporting.")
    if node.op not in ("Split", "LayerNormalization") and set(used) - set(node.outputs[:1]):
        raise Unsupported(
            "with a second output, such as indices,",
            "Upsample with Resize or ConvTranspose, which need none.",
        )
    if (
        "Pool" in node.op
        and node.get("auto_pad", "").startswith("SAME")
        and max(node.get("dilations", [1])) > 1
    ):
        raise Unsupported(
            "with both auto_pad and dilations, which onnxruntime gets wrong,", "Give its pads as numbers."
        )
    if node.op == "Resize":
        if node.get("mode") == "cubic":
            raise Unsupported("in cubic mode", "Use bilinear or nearest.")
        if node.get("antialias"):
            raise Unsupported("with antialias", "Turn that off, or shrink with AveragePool.")
        if (mode := node.get("coordinate_transformation_mode", "half_pixel")) not in POSITIONS:
            raise Unsupported(f"with {mode}", "Crop with Slice, then resize.")
