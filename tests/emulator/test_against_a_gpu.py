"""Generated kernels, and our own, give what they gave on a real GPU: see support/gpu_answers.py."""

import json

import numpy as np

from support import generated_ptx, gpu_answers
from upmass.emulator.ptx.parser import parse
from upmass.emulator.translator.operations import OPERATIONS

# PTX's own bounds for its approximate instructions are about 2^-20, relative or (near a zero) absolute.
WITHIN = 2**-19


def test_the_cases_use_every_instruction_and_modifier_that_computes():
    code = [
        each for cases in generated_ptx.batches() for each in parse(generated_ptx.kernel(cases)).instructions
    ]
    assert set(OPERATIONS) - {(each.name, each.types[-1]) for each in code if each.types} == set()
    used = {word for each in code for word in each.modifiers}
    assert {word for operation in OPERATIONS.values() for word in operation.modifiers} - used == set()


def test_each_case_gives_the_gpus_answer(window, tmp_path):
    expected = json.loads(gpu_answers.FILE.read_text())["generated"]
    with window(tmp_path) as (_, steps):
        _, results = gpu_answers.run(steps)
    assert [case.name for case in results] == list(expected)

    def agrees(case, bits):
        ours, theirs = gpu_answers.answer(case, bits), expected[case.name]
        return np.allclose(ours, theirs, WITHIN, WITHIN) if case.is_approximate else ours == theirs

    assert [case.name for case, bits in results.items() if not agrees(case, bits)] == []


def test_the_librarys_and_the_examples_kernels_give_the_gpus_answers(window, tmp_path):
    with window(tmp_path) as (_, steps):
        assert gpu_answers.run_own_kernels(steps) == json.loads(gpu_answers.FILE.read_text())["own"]
