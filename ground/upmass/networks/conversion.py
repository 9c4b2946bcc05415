"""From an ONNX graph to what the board runs, for any batch size where the network allows it."""

from contextlib import suppress

import numpy as np

from upmass.networks.errors import ModelError
from upmass.networks.graph import Graph
from upmass.networks.lowering import Lowered, lower
from upmass.networks.reference import Inputs, Reference, agree
from upmass.networks.simplify import simplify, with_dynamic_batch
from upmass_onboard.nn_graph import Sizes

Shapes = list[list[int]]

# The self-check gives dynamic axes the first of these sizes that the network accepts. The long range at the
# end is for networks that crop, which accept only a few sizes.
_TRIAL_SIZES = (32, 64, 128, 256, 224, 512, *range(33, 600))


def convert(graph: Graph) -> Lowered:
    """Lower a graph, with a dynamic batch size if possible. A ModelError lists all unsupported nodes."""
    written = lower(simplify(graph))
    if guess := with_dynamic_batch(written.graph):
        with suppress(ModelError):
            freed = lower(guess)
            if _splits_into_batches(freed, written):
                freed.document["batched"] = True
                return freed
    with suppress(ModelError):
        written.document["batched"] = _splits_into_batches(written, written)
    return written


def small_shapes(lowered: Lowered, batch: int = 1) -> Shapes:
    """Shapes of small inputs that the network accepts."""
    for side in _TRIAL_SIZES:
        shapes = [
            [size if isinstance(size, int) else batch if size == "batch" else side for size in shape]
            for shape in lowered.graph.inputs.values()
        ]
        with suppress(ValueError):
            Sizes(lowered.document, shapes)
            return shapes
    raise ModelError(
        "It has dynamic input sizes, but accepts no square input up to 600 pixels a side.",
        "Export it with a fixed input size.",
    )


def _splits_into_batches(whole: Lowered, part: Lowered) -> bool:
    """Whether a batch's rows are independent: `whole` on two batches must equal `part` on each alone."""
    shapes = small_shapes(part)
    rows = {shape[0] if shape else 0 for shape in shapes}
    if len(rows) != 1 or not (count := rows.pop()):
        return False
    rng = np.random.default_rng(0)
    first, second = (
        {name: rng.random(shape, np.float32) for name, shape in zip(part.graph.inputs, shapes, strict=True)}
        for _ in range(2)
    )
    names = [*part.graph.outputs, *(each.name for each in part.scores)]
    reference = Reference(part.graph, names)
    apart = list(reference.run_all([first, second]))
    if any(result.shape[:1] != (count,) for result in apart[0]):
        return False
    if all(isinstance(shape[0], int) for shape in whole.graph.inputs.values()):
        # The batch is fixed, so the test is that the first row's result does not depend on the other rows.
        mixed: Inputs = {name: np.concatenate([first[name][:1], second[name][1:]]) for name in first}
        return all(agree(a[:1], b[:1]) for a, b in zip(reference.run(mixed), apart[0], strict=True))
    small_shapes(whole, 2 * count)
    together = Reference(whole.graph, names).run(
        {name: np.concatenate([first[name], second[name]]) for name in first}
    )
    return all(agree(both, np.concatenate(parts)) for both, *parts in zip(together, *apart, strict=True))
