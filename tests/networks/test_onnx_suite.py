"""ONNX's own operator tests, through `[models]` and the on-board code.

Run with `-s` to see the counts.
"""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import upmass
from support.networks import by_training, write_models
from upmass.builder import build_job
from upmass.networks.operators import OPERATORS
from upmass.networks.training.operators import BINDERS

# How many of an operator's first inputs are data. The others are weights or shapes, and become constants.
DATA_INPUTS = dict.fromkeys(["Add", "Sub", "Mul", "Div", "MatMul", "Concat", "Min", "Max"], 9)
# These fold away, so their cases, which are about other number types and training, say nothing here.
FOLDED = {"Cast", "CastLike", "Dropout"}


def float32_cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.loader import load_model_tests

        cases = load_model_tests(kind="node")
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        op = graph.node[0].op_type
        if len(graph.node) > 1 or op not in {"Gemm", *OPERATORS} - FOLDED or graph.node[0].domain:
            continue
        inputs = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in inputs]
        if not all(isinstance(x, np.ndarray | np.generic) for x in inputs) or inputs[0].dtype != np.float32:
            continue
        model, count = onnx.ModelProto.FromString(case.model.SerializeToString()), DATA_INPUTS.get(op, 1)
        for value, array in list(zip(graph.input, inputs, strict=True))[count:]:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        yield case.name[5:69], op, model, inputs[:count], outputs


@pytest.mark.timeout(900)
def test_most_cases_pass_and_the_rest_are_refused_by_name(board, tmp_path):
    cases = {name: rest for name, *rest in float32_cases()}
    refused = {}
    with pytest.raises(upmass.JobError) as refusal:
        build_job(write_models(tmp_path, {name: case[1] for name, case in cases.items()}), board.cache)
    for problem in refusal.value.problems:
        name, message = re.fullmatch(r"Model (\S+): (.*)", problem.message, re.S).groups()
        refused[name] = message
    assert {
        name: text
        for name, text in refused.items()
        if not re.match(rf"{cases[name][0]} .*is not supported \(node", text)
    } == {}
    accepted = {name: case for name, case in cases.items() if name not in refused}
    job = write_models(tmp_path, {name: case[1] for name, case in accepted.items()})
    wrong = {}
    for name, (found,) in board.outputs(job, {name: [case[2]] for name, case in accepted.items()}).items():
        wanted = accepted[name][3]
        same = not isinstance(found, str) and [x.shape for x in found] == [x.shape for x in wanted]
        if not (same and all(np.allclose(a, b, 1e-3, 1e-5) for a, b in zip(found, wanted, strict=True))):
            wrong[name] = found if isinstance(found, str) else [x.shape for x in found]
    print(f"{len(cases)} cases: {len(accepted) - len(wrong)} pass, {len(refused)} are refused")
    print(dict(Counter(cases[name][0] for name in refused)))
    assert wrong == {}
    assert len(cases) > 250 and len(accepted) >= 0.8 * len(cases)
    assert [name for name in refused if cases[name][0] == "Conv"] == []
    # Whatever can fly can be trained, unless it has no values to learn from.
    for name, (_, model, inputs, wanted) in accepted.items():
        if not (inputs[0].size and wanted[0].size):
            continue
        try:
            for found, expected in zip(by_training(model, *inputs), wanted, strict=True):
                np.testing.assert_allclose(found, np.float32(expected), 1e-3, 1e-4, strict=True)
        except Exception as error:
            wrong[name] = repr(error)[:200]
    assert wrong == {}


def test_every_operator_that_can_fly_can_be_trained():
    assert OPERATORS.keys() <= BINDERS.keys()
