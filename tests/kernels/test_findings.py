"""Each mistake is blamed on the user's own line. The modules in modules/ mark what is expected."""

import re
import shutil
from pathlib import Path

import pytest

from support.kernel_jobs import kernel_job
from upmass.core.errors import JobError
from upmass.kernels import compile_kernels

MODULES = Path(__file__).parent / "modules"


def marked(severity, *names):
    return {
        (name, number): found[1]
        for name in names
        for number, line in enumerate((MODULES / name).read_text("utf-8").splitlines(), 1)
        if (found := re.search(f"# {severity}: (.*)", line))
    }


def compile_module(folder, module, **signatures):
    job_folder = shutil.copytree(MODULES, folder / "mön dossier")
    names = re.findall(r"^def (\w+)", (MODULES / module).read_text("utf-8"), re.M)
    job = kernel_job(job_folder, module=module, signatures=dict.fromkeys(names, "float32[::1]") | signatures)
    return compile_kernels(job, folder / "cache")


def problems_of(job, cache):
    with pytest.raises(JobError) as raised:
        compile_kernels(job, cache)
    return raised.value.problems


USES_N = "from numba import cuda\n@cuda.jit('void(int32[:])')\ndef k(x): x[0] = N\n"
ERRORS = marked("error", "mistakes.py", "faulty_helpers.py")


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    with pytest.raises(JobError) as raised:
        compile_module(tmp_path_factory.mktemp("job"), "mistakes.py")
    return raised.value.problems


@pytest.mark.parametrize("place", ERRORS, ids=ERRORS.values())
def test_a_mistake_is_named_at_its_line(errors, place):
    (problem,) = [each for each in errors if (each.file, each.line) == place]
    assert ERRORS[place] in problem.message.partition(": ")[2]
    assert problem.fix


def test_all_mistakes_come_at_once_and_each_only_once(errors):
    assert len(errors) == len(ERRORS)


def test_only_accidental_float64_gets_a_warning(tmp_path):
    kernels = compile_module(tmp_path, "precision.py", asked_for="float64[::1]")
    warnings = [warning for kernel in kernels for warning in kernel.warnings]
    expected = marked("warning", "precision.py", "faulty_helpers.py")
    assert sorted((each.file, each.line) for each in warnings) == sorted(expected)
    for each in warnings:
        assert each.severity == "warning" and expected[each.file, each.line] in each.fix


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("import math\ndef broken(:\n", 2, "SyntaxError"),
        (f"import os\nN = os._exit(3)\n{USES_N}", None, "stopped with status 3"),
        ("from numba import cuda\n@cuda.jit\ndef k(x): pass\n", None, "signatures = { k ="),
    ],
)
def test_a_module_that_cannot_be_used(tmp_path, source, line, words):
    job = kernel_job(tmp_path / "job", {"kernels.py": source}, module="kernels.py")
    (problem,) = problems_of(job, tmp_path)
    assert (problem.file, problem.line) == ("kernels.py", line)
    assert words in str(problem)


def test_mistakes_in_the_job_file_come_with_those_in_the_module(tmp_path):
    source = """
        from numba import cuda

        @cuda.jit
        def scale(x): x[0] = 1

        @cuda.jit("void(float32[::1, :])")
        def fortran(x): x[0, 0] = 1

        @cuda.jit
        def add(x): x[0] = 1
    """
    job = kernel_job(
        tmp_path,
        {"kernels.py": source},
        module="kernels.py",
        library=["sobol", "add2d:int8", "add"],
        signatures={"scale": "flaot32[:]", "scael": "float32[:]", "fortran": [], "add": "int32[:]"},
    )
    found = [(problem.place, str(problem)) for problem in problems_of(job, tmp_path / "cache")]
    expected = [
        ("upmass.toml:9", "Did you mean float32?"),
        ("kernels.py:6", "Fortran order"),
        ("upmass.toml:10", "Did you mean scale?"),
        ("upmass.toml:7", "Did you mean sobel?"),
        ("upmass.toml:7", "add2d:float32"),
        ("upmass.toml:7", "both a library kernel and"),
    ]
    for (place, text), (expected_place, words) in zip(found, expected, strict=True):
        assert place == expected_place and words in text
