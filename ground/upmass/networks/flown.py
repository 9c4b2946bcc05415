"""The network that flies, as a graph with its rounded weights in place, and as an ONNX file."""

import json
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from upmass.networks import store, weights
from upmass.networks.errors import ModelError
from upmass.networks.lowering import Lowered


def flown_network(original: Lowered, chain: store.Chain) -> Lowered:
    """Its weights are decoded from the very files that go up."""
    if json.loads(chain.graph)["weights"] != original.document["weights"]:
        raise ModelError(
            "The stored model was made by another version of upmass, and its layers cannot be rebuilt here.",
            f"It still flies. To evaluate it, copy the job without {store.FOLDER}, which rounds it anew.",
        )
    sent = {name: np.zeros_like(values) for name, values in original.weights.items()}
    for data in chain.weights:
        sent = weights.apply(weights.decode(data, sent), sent)
    constants = {name: sent.get(name, values) for name, values in original.graph.constants.items()}
    return replace(original, graph=replace(original.graph, constants=constants), weights=sent)


def as_onnx(network: Lowered, metadata: dict[str, str]) -> bytes:
    graph = network.graph
    used = {name for node in graph.needed_for(graph.outputs) for name in node.inputs} | {*graph.outputs}
    graph = replace(graph, constants={name: x for name, x in graph.constants.items() if name in used})
    model = graph.to_onnx(graph.outputs, [])
    for value, end in zip(model.graph.output, network.document["outputs"], strict=True):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(end["dtype"]))
        shape = [size if isinstance(size, int) or size == "batch" else None for size in end["shape"]]
        value.CopyFrom(helper.make_tensor_value_info(value.name, kind, shape))
    model.producer_name = "upmass"
    helper.set_model_props(model, metadata)
    return bytes(onnx.ModelProto.SerializeToString(model))
