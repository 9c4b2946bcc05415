import subprocess
import sys

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.builder.preflight import check_job
from upmass.job import init_job


def elf(machine, rest=b""):
    return b"\x7fELF\2\1\1".ljust(18, b"\0") + machine.to_bytes(2, "little") + bytes(44) + rest


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_every_problem_at_once(tmp_path):
    toml = job_file(
        "duration = 60",
        files='["main.py", "lost.txt", "a.sh", "tool", "key.txt"]',
        rest='[[steps]]\nname = "b"\nrun = ["curl"]\n'
        '[kernels]\nmodule = "k.py"\nsignatures = { bad = "float32[::1]" }',
    )
    files = {
        "main.py": "import numpy\nif (a := 1): pass\n",
        "a.sh": "done\n",
        "tool": elf(62),
        "key.txt": "\n-----BEGIN " + "RSA PRIVATE KEY-----\n",
        "k.py": "from numba import cuda\n\n@cuda.jit\ndef bad(x):\n    x[0] = open('a')\n",
    }
    problems = refusal(check_job, write_job(tmp_path / "job", toml, files), tmp_path)
    assert [problem.place.removeprefix("upmass.toml") for problem in problems] == [
        *(":2", ":9"),
        *("a.sh:1", "k.py:5", "key.txt:2", "main.py:1", "main.py:2", "tool"),
    ]


def test_the_starter_passes_and_float64_in_it_is_a_warning(tmp_path):
    init_job(tmp_path / "job")
    checked = check_job(tmp_path / "job", tmp_path)
    assert ([kernel.name for kernel in checked.kernels], checked.warnings) == (["scale"], [])
    rewrite(tmp_path / "job/kernels.py", "*= factor", "*= factor * 0.1")
    [warning] = check_job(tmp_path / "job", tmp_path).warnings
    assert warning.file == "kernels.py"
    assert "float64" in warning.message


@pytest.mark.parametrize("name", ["cuda_demo", "probe"])
def test_bundled_jobs_pass_without_numba(tmp_path, name):
    code = f"""
import pathlib, sys
from upmass.job import bundled_job
from upmass.builder.preflight import check_job
print(check_job(bundled_job({name!r}), pathlib.Path()).warnings, "numba" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[] False\n", done.stderr


@pytest.mark.parametrize(
    "launch",
    [
        "from upmass_onboard import gpu as g\ng.kernel('ad')",
        "from upmass_onboard.gpu import kernel\nkernel('ad')",
    ],
)
def test_a_kernel_that_the_job_does_not_compile(tmp_path, launch):
    write_job(tmp_path, job_file(rest='[kernels]\nlibrary = ["add:float32"]'), {"main.py": launch})
    [problem] = refusal(check_job, tmp_path, tmp_path)
    assert problem.place == "main.py:2"
    assert "Did you mean add?" in problem.fix


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (elf(62), "x86-64"),
        (elf(183, b"\0GLIBC_2.17\0GLIBC_2.34\0"), "glibc 2.34"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\1", "macOS"),
        (b"MZ".ljust(60, b"\0") + b"\x40\0\0\0PE\0\0", "Windows"),
    ],
    ids=range(4),
)
def test_a_native_program_for_another_machine(tmp_path, data, said):
    write_job(tmp_path, job_file(files='["tool"]', run='["./tool"]'), {"tool": data})
    [problem] = refusal(check_job, tmp_path, tmp_path)
    assert f"built for {said}" in problem.message


def test_programs_for_the_board_and_data_pass(tmp_path):
    files = {"tool": elf(183, b"\0GLIBC_2.27\0"), "a.cubin": elf(190), "a.raw": b"MZ" + bytes(99)}
    write_job(tmp_path, job_file(files='["*"]', run='["./tool"]'), files)
    assert check_job(tmp_path, tmp_path).warnings == []


@pytest.mark.parametrize(
    ("rest", "line", "said"),
    [
        ("timeout = 181", 7, "window ends after 180 s"),
        ('env = { PATH = "$PATH:/persist" }', 7, "not expanded"),
        ('[capture]\npayload = "IPI"\nrun = ["rfcollect", "{output}"]', 9, "IPI payload's public commands"),
        ('[adcs_config]\nmode = "NADIR"\naperture = "CAMERA"', 9, "not a documented one"),
    ],
)
def test_warnings_about_the_job_file(tmp_path, rest, line, said):
    [warning] = check_job(write_job(tmp_path, job_file(rest=rest)), tmp_path).warnings
    assert (warning.line, warning.severity) == (line, "warning")
    assert said in warning.message


def test_a_copy_into_a_read_only_folder(tmp_path):
    rest = '[[copy_from]]\nsrc_payload = "SDR"\nsrc_path = "/persist/a"\ndst_path = "/var/a"'
    [problem] = refusal(check_job, write_job(tmp_path, job_file(rest=rest)), tmp_path)
    assert problem.line == 10


def test_the_jobs_text_cannot_steer_a_terminal(tmp_path):
    [problem] = refusal(check_job, write_job(tmp_path, job_file(run='["\\u001b[2J"]')), tmp_path)
    assert r"no \x1b[2J command" in problem.message
