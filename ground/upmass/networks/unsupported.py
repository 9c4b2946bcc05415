"""Finds the unsupported operators and modes that a node alone reveals, and says what to use instead."""

from upmass.networks.errors import UnsupportedNode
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
# The advice for an operator whose name contains one of these words.
_FIXES = {
    ("Quant", "quant", "QLinear", "Integer"): _FLOAT_MODEL,
    ("Normalization",): "Use BatchNorm, LayerNorm or InstanceNorm.",
    ("Celu", "Mish", "Softsign", "Swish", "ThresholdedRelu"): _ACTIVATIONS,
    ("LogSoftmax",): "Use Softmax, or end the model at the logits.",
    ("NonMaxSuppression", "TopK", "NonZero"): _AFTERWARDS,
    ("LSTM", "GRU", "RNN", "Loop", "Scan", "If"): _NO_LOOPS,
}
_GENERAL = "Use the operators in docs/reference/networks.md; or end the model before it, and write a kernel."


def check_node(node: Node, used: list[str]) -> None:
    """Raise UnsupportedNode for an unsupported operator or mode. `used` are the outputs that are read."""
    if node.op not in OPERATORS:
        fix = next((way for words, way in _FIXES.items() if any(word in node.op for word in words)), _GENERAL)
        raise UnsupportedNode("", fix)
    if node.get("kernel_shape"):
        refuse_3d(len(node.get("kernel_shape")))
    if node.op == "BatchNormalization" and (node.get("training_mode") or node.outputs[1:]):
        raise UnsupportedNode("in training mode", "Call model.eval() before exporting.")
    if node.op not in ("Split", "LayerNormalization") and set(used) - set(node.outputs[:1]):
        raise UnsupportedNode(
            "with a second output, such as indices,",
            "Upsample with Resize or ConvTranspose, which need none.",
        )
    if (
        "Pool" in node.op
        and node.get("auto_pad", "").startswith("SAME")
        and max(node.get("dilations", [1])) > 1
    ):
        raise UnsupportedNode(
            "with both auto_pad and dilations, which onnxruntime gets wrong,", "Give its pads as numbers."
        )
    if node.op == "Resize":
        if node.get("mode") == "cubic":
            raise UnsupportedNode("in cubic mode", "Use bilinear or nearest.")
        if node.get("antialias"):
            raise UnsupportedNode("with antialias", "Turn that off, or shrink with AveragePool.")
        if (mode := node.get("coordinate_transformation_mode", "half_pixel")) not in POSITIONS:
            raise UnsupportedNode(f"with {mode}", "Crop with Slice, then resize.")
