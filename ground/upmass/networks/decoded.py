"""Rebuilds on the ground the network that the board runs, with its rounded weights and pruned channels."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from upmass.networks import store, weights
from upmass.networks.channels import Channels, from_text
from upmass.networks.errors import ModelError
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered, lower


def graph_file(lowered: Lowered) -> bytes:
    return json.dumps(lowered.document, separators=(",", ":")).encode()


def narrowed(lowered: Lowered, channels: Channels, kept: Array) -> Lowered:
    narrow = lower(channels.narrowed(kept))
    narrow.document["batched"] = lowered.document["batched"]
    return narrow


def with_channels(lowered: Lowered, text: str) -> Lowered:
    """Prune a network to a chain's stored `channels`. If they do not fit its layers, it is left whole."""
    if not text:
        return lowered
    channels, kept = Channels(lowered.graph), from_text(text)
    return narrowed(lowered, channels, kept) if channels.can_keep(kept) else lowered


def sent_weights(network: Lowered, chain: store.Chain | None) -> weights.Weights:
    """Decode the weights that the board has, or zeros with no chain. `network` must be pruned to match."""
    sent = {name: np.zeros_like(values) for name, values in network.weights.items()}
    for data in chain.weights if chain else ():
        sent = weights.apply(weights.decode(data, sent), sent)
    return sent


def fingerprints(lowered: Lowered) -> dict[str, str]:
    """Hash each weight of the ONNX file, so that an update can skip those that have not changed."""
    return {name: hashlib.sha256(x.tobytes()).hexdigest()[:12] for name, x in lowered.weights.items()}


def decoded_network(original: Lowered, chain: store.Chain) -> Lowered:
    """Return the network as the board runs it, by decoding the same weights files that are uploaded."""
    network = with_channels(original, chain.channels)
    if json.loads(chain.graph)["weights"] != network.document["weights"]:
        raise ModelError(
            "The stored model was made by another version of upmass, and its layers cannot be rebuilt here.",
            f"It still deploys. To evaluate it, round it anew in a copy of the job without {store.FOLDER}.",
        )
    sent = sent_weights(network, chain)
    constants = {name: sent.get(name, values) for name, values in network.graph.constants.items()}
    return replace(network, graph=replace(network.graph, constants=constants), weights=sent)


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
