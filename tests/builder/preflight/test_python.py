import subprocess

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.builder.preflight import check_job

# The last line of each is the mistake.
FAILS_ON_BOARD = [
    ("if (n := 3): pass", "named expressions"),
    ("if False: (n := 3)", "Assignment expressions"),
    ("x = 1\nprint(f'{x=}')", "self-documenting"),
    ("x = {'a': 1}\nprint(f'{x['a']}')", "f-string"),
    ("def f(a):\n    return 1, *a", "parentheses"),
    ("with (open('main.py') as a, open('main.py') as b): pass", "Drop the parentheses"),
    ("def f(a: list[int]): pass", "typing.List"),
    ("def f(a: int | None): pass", "typing.Optional"),
    ("from __future__ import annotations", "3.7"),
    ("import subprocess\nsubprocess.run(['true'], capture_output=True)", "subprocess.PIPE"),
    ("import math as m\nm.prod([1])", "math.prod"),
    ("import sys\nsys.argv[0].removeprefix('a')", "3.9"),
    ("import importlib.resources", "3.7"),
    ("import dataclasses", "NamedTuple"),
    ("import numpy as np", "array.array"),
    ("from numba import cuda", "[kernels]"),
    ("import jsonn", "Did you mean json?"),
    ("from upmass_onboard import gpuu", "Did you mean gpu?"),
    ("try: import numpy\nexcept ImportError: import cupy", "cupy"),
    ("import sys\nif sys.version_info < (3, 8): import numpy", "numpy"),
    ("print 'a'", "Syntax error"),
    ("return", "outside function"),
]
RUNS_ON_BOARD = [
    "try:\n    import numpy\n    numpy.zeros(1)\nexcept ImportError:\n    numpy = None",
    "try:\n    import dataclasses\nexcept Exception:\n    pass",
    "try:\n    from urllib.request import urlopen\nexcept ImportError:\n    from urllib2 import urlopen",
    "try:\n    from math import prod\nexcept ImportError:\n    prod = None",
    "import contextlib\nwith contextlib.suppress(ImportError):\n    import numpy",
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import numpy\n    from typing import Literal",
    "import sys, math\nif sys.version_info >= (3, 8):\n    math.prod([])",
    "import sys\nif sys.platform == 'win32':\n    import msvcrt",
    "import time\ntry:\n    time.time_ns()\nexcept AttributeError:\n    pass",
    "import time\nnow = time.time_ns() if hasattr(time, 'time_ns') else 0",
    "import time\nif time.time() < 0:\n    time.time_ns()  # novermin",
    "def f(a: 'list[int] | None'):\n    b: list[int] = []\nf(1)",
    "A, B = 1, 2\nC = A | B\nC |= A\nprint(f'C={C!r}', '\\d')",
    "with (open('main.py')) as a, (open('main.py')): pass\nwith (open('main.py')): pass",
    "def f(a):\n    return (1, *a)",
    "import io\nsocket = io.BytesIO()\nsocket.close()",
    "class A:\n    def removeprefix(self): pass\nA().removeprefix()",
    "import helper, tools.deep\nfrom tools import deep",
]
MODULES = {"helper.py": "", "tools/deep.py": "from . import deeper", "tools/deeper.py": ""}


def flown(python36, folder):
    return subprocess.run([python36, "main.py"], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize(("code", "said"), FAILS_ON_BOARD)
def test_what_python36_cannot_run_is_refused(tmp_path, code, said):
    [problem] = refusal(check_job, write_job(tmp_path, files={"main.py": code}), tmp_path)
    assert (problem.file, problem.line) == ("main.py", code.count("\n") + 1)
    assert said in str(problem)


@pytest.mark.parametrize("code", RUNS_ON_BOARD)
def test_no_false_alarm(tmp_path, code):
    write_job(tmp_path, job_file(files='["."]'), {"main.py": code, **MODULES})
    assert check_job(tmp_path, tmp_path).warnings == []


def test_a_real_python36_agrees_with_both_lists(tmp_path, python36):
    for code in [*RUNS_ON_BOARD, *(code for code, _ in FAILS_ON_BOARD)]:
        passed = flown(python36, write_job(tmp_path, files={"main.py": code, **MODULES})) == 0
        assert passed == (code in RUNS_ON_BOARD), code


def test_each_place_is_listed(tmp_path):
    code = "import time\ntime.time_ns()\ntime.time_ns()\nif (a := 1): pass\nif (b := 1): pass\nimport numpy"
    problems = refusal(check_job, write_job(tmp_path, files={"main.py": code}), tmp_path)
    assert [problem.line for problem in problems] == [2, 3, 4, 5, 6]


def test_giving_up_on_an_import_is_no_guard(tmp_path):
    code = "try:\n    import numpy\nexcept ImportError:\n    raise SystemExit('needs numpy')"
    [problem] = refusal(check_job, write_job(tmp_path, files={"main.py": code}), tmp_path)
    assert problem.line == 2


@pytest.mark.parametrize(
    ("code", "files", "lost"),
    [
        ("import helper", '["main.py"]', "helper.py"),
        ("from tools import deep", '["main.py", "tools/deeper.py"]', "tools/deep.py"),
        ("import tools.deep", '["main.py", "tools/deep.py"]', "tools/deeper.py"),
    ],
)
def test_a_module_that_files_leaves_out(tmp_path, code, files, lost):
    [problem] = refusal(
        check_job, write_job(tmp_path, job_file(files=files), {"main.py": code, **MODULES}), tmp_path
    )
    assert problem.fix == f'Add "{lost}" to `files`.'


def test_one_script_takes_no_sibling(tmp_path):
    write_job(tmp_path, files={"main.py": "import helper", **MODULES})
    [problem] = refusal(check_job, tmp_path / "main.py", tmp_path)
    assert "upmass init" in problem.fix


def test_installed_and_board_modules_are_accepted(tmp_path):
    toml = job_file(rest='[installed]\nmodules = ["numpy"]')
    write_job(tmp_path, toml, {"main.py": "import numpy.fft, yaml\nfrom upmass_onboard.gpu import kernel"})
    assert check_job(tmp_path, tmp_path).warnings == []


def test_python2_has_numpy_but_no_f_strings(tmp_path):
    files = {"main.py": "import helper\nprint 'a'", "helper.py": "import numpy"}
    write_job(tmp_path, job_file(run='["python2", "main.py"]', files='["*.py"]'), files)
    assert check_job(tmp_path, tmp_path).warnings == []
    write_job(tmp_path, job_file(run='["python", "main.py"]'), {"main.py": "x = 1\nprint(f'{x}')"})
    [problem] = refusal(check_job, tmp_path, tmp_path)
    assert (problem.line, problem.fix) == (2, "Run it with python3.")


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("latin-1", 3)])
def test_a_script_in_another_encoding(tmp_path, encoding, line):
    write_job(tmp_path, files={"main.py": "a = 1\nb = 2\nprint('é')".encode(encoding)})
    [problem] = refusal(check_job, tmp_path, tmp_path)
    assert (problem.line, problem.fix) == (line, "Save it as UTF-8.")
