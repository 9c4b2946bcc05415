"""Compilers and CMake, in steps and scripts."""

import pytest

from support.build_jobs import job, problems


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-arch=sm_80", "no architecture sm_80"),
        ("-arch sm_20", "no architecture sm_20"),
        ("--gpu-architecture=native", "no architecture native"),
        ("-gencode arch=compute_53,code=sm_53 -gencode=arch=compute_87,code=sm_87", "compute_87"),
        ("-arch=sm_62", "nothing that the board's Tegra X1"),
        ("-arch=compute_30 -code=sm_30,sm_35", "nothing that the board's Tegra X1"),
        ("-std=c++17", "c++14"),
        ("-fPIC", "-Xcompiler -fPIC"),
        ("-Xcompiler -O2,-mavx2", "x86"),
        ("-lcublasLt", "no libcublasLt"),
        ("", None),
        ("-arch=sm_35 -std=c++14 -Xcompiler -Wall -m64 -lopencv_core", None),
        ("-gencode arch=compute_75,code=sm_75 -gencode arch=compute_53,code=[sm_53,compute_53]", None),
    ],
)
@pytest.mark.parametrize("place", ["upmass.toml:6", "b.sh:2"])
def test_nvccs_options_wherever_they_are_given(tmp_path, flags, said, place):
    run = {"u": ["nvcc", *flags.split(), "a.cu"], "b": ["bash", "b.sh"]}[place[0]]
    script = f'FLAGS="{flags}"\nnvcc $FLAGS a.cu\n' if place[0] == "b" else "date"
    found = problems(job(tmp_path, run, b_sh=script))
    assert [(each.place, each.severity, said in str(each)) for each in found] == [
        (place, "error", True)
    ] * bool(said)


def test_what_may_not_run_is_a_warning(tmp_path):
    script = 'if [ "$1" = orin ]; then nvcc -arch=sm_87 a.cu; fi\nnvcc -arch=native a.cu || nvcc a.cu\n'
    found = problems(job(tmp_path, ["bash", "b.sh"], b_sh=script))
    assert [(each.line, each.severity) for each in found] == [(1, "warning"), (2, "warning")]


def test_cmakes_version_and_architectures(tmp_path):
    text = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 53 87)\n# -arch=sm_90\n"
    found = problems(job(tmp_path, ["cmake", "."], CMakeLists_txt=text))
    assert [(each.line, each.severity) for each in found] == [(1, "error"), (2, "warning")]
