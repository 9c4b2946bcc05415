"""ONNX's own operator tests, through `[models]` and the on-board code.

These also check each step of adding an operator, which `upmass.networks.operators` lists.
Run with `-s` to see the counts.
"""

import inspect
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import upmass
from support.networks import by_training, write_models
from upmass.builder import build_job
from upmass.kernels import formulas
from upmass.networks.graph import NEWEST_OPSET
from upmass.networks.operators import OPERATORS
from upmass.networks.training.operators import TORCH_OPERATORS

# How many of an operator's first inputs are data. The others are weights or shapes, and become constants.
DATA_INPUTS = dict.fromkeys(["Add", "Sub", "Mul", "Div", "MatMul", "Concat", "Min", "Max"], 9)
# These fold away, so their cases, which are about other number types and training, say nothing here.
FOLDED = {"Cast", "CastLike", "Dropout"}
PASSING = Path(__file__).with_name("onnx_passing_cases.txt")
MANUAL = Path(__file__).parents[2] / "docs/reference/networks.md"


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


def has_later_attribute(model):
    """Whether it uses an attribute from after NEWEST_OPSET. Such a model is refused by onnxruntime."""
    node = model.graph.node[0]
    known = onnx.defs.get_schema(node.op_type, NEWEST_OPSET).attributes
    return any(attribute.name not in known for attribute in node.attribute)


@pytest.mark.timeout(900)
def test_the_listed_cases_pass_and_no_other_gives_a_wrong_result(board, tmp_path):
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
        and not has_later_attribute(cases[name][1])
    } == {}, "An operator refuses what it cannot do by raising UnsupportedNode."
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
    # Another version of onnx may lack a listed case or have new ones, but each operator must keep some.
    listed = cases.keys() & PASSING.read_text().split()
    assert {name: refused[name] for name in listed & refused.keys()} == {}
    unlisted = {"Gemm", *OPERATORS} - FOLDED - {cases[name][0] for name in listed}
    to_add = [name for name, case in accepted.items() if case[0] in unlisted]
    assert not unlisted, f"{PASSING.name} has no case of {unlisted}. These pass: {' '.join(to_add)}"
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


def test_every_operator_has_a_torch_version():
    assert OPERATORS.keys() - TORCH_OPERATORS.keys() == set(), "add it in networks/training/operators.py"


def test_the_manual_names_every_operator():
    named = set(re.findall(r"\w+", MANUAL.read_text(encoding="utf-8")))
    assert OPERATORS.keys() - named == set(), f"add it to the table of operators in {MANUAL}"


@pytest.mark.parametrize("name", formulas.FORMULAS)
def test_a_formula_fits_its_kernel_and_has_every_attribute_with_onnxs_default(name):
    """An attribute that a formula lacks would be ignored, and ONNX's own cases do not try them all."""
    settings = formulas.settings_of(name)
    inputs = len(inspect.signature(formulas.FORMULAS[name]).parameters) - len(settings)
    assert inputs in (1, 2) and len(settings) <= 2
    op, _, variant = name.partition("_")
    attributes = onnx.defs.get_schema(op).attributes
    # `approximate` chooses between formulas, as in Gelu_tanh.
    assert not variant or "approximate" in attributes
    for key in attributes.keys() - {"approximate"}:
        default = onnx.helper.get_attribute_value(attributes[key].default_value)
        assert settings.get(key) == pytest.approx(default), key
