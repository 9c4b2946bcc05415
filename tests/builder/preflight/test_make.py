"""Makefiles, which the real make reads in the sandbox."""

import json
import shutil

import pytest
from hypothesis import given, settings, strategies as st

from support.build_jobs import job, problems
from upmass.host import Tools

pytestmark = pytest.mark.usefixtures("bubblewrap")

REFUSED = [
    ("A := $(shell git describe)\na:\n    $(CC) a.c\n", 3, "with a tab"),
    ("\techo\na:\n", 1, "under its target"),
    ("a:\nifdef B\nC = 1\n", 3, "missing 'endif'"),
    ("a:\nifeq (a b)\nendif\n", 2, "invalid syntax"),
    ("B := $(C\na:\n", 1, "Close the bracket"),
    ("B = $(B) -O2\na:\n\techo $(B)\n", 1, "references itself"),
    ("ifdef A\nendif\n$(error not ported)\na:\n", 3, "not ported"),
    ("\ninclude common.mk\nall:\n", 2, "no common.mk"),
    ("all: a.o b.o\n%.o: %.cu\n\tnvcc -c $<\n", 1, "no b.o"),
    ("a: a.cu\n\t@echo a \\\n b\n# c\n\n\tnvcc -fPIC $<\n", 6, "-Xcompiler -fPIC"),
    (".ONESHELL:\na:\n\tdate\n\tcurl a\n", 4, "no curl"),
    ("a:\n\tdate\n\t[[ -f a.cu ]]\n", 3, "SHELL := /bin/bash"),
    ("a:\n\tif true; then\n", 2, "cannot parse"),
    ("a: /usr/local/cuda/include/cufft.h\n\tnvcc -std=c++17 a.cu\n", 2, "c++14"),
]
WARNED = [
    ("ifeq ($(wildcard /usr/lib/aarch64-linux-gnu/tegra),)\n$(error no Tegra)\nendif\n", 2, "no Tegra"),
    (
        "A = 86\nifneq ($(wildcard /etc/nv_tegra_release),)\nA = 53\nendif\na:\n\tnvcc -arch=sm_$(A)",
        1,
        "Makefile:2",
    ),
    ("a:\n\tnvcc -arch=sm_$(shell cat /persist/sm) a.cu\n", 2, "depends on the machine"),
    (
        "ifndef CAPTURE\nA = -fPIC\nendif\na:\n\tnvcc $(A) a.cu\n",
        5,
        "CAPTURE is not known until the job runs",
    ),
    ("include /usr/src/nvidia/Rules.mk\na:\n\t$(NVCC) -o a a.cu\n", 1, "not checked"),
    ("a:\n\tdate\n\t-nvidia-smi\n", 3, "no nvidia-smi"),
    ("a:\n\tnvcc b.cu\n", 2, "no b.cu"),
    ("a:\n\twget https://a.example.invalid\n", 2, "no network"),
    ("a:\n\tcmake -Bbuild .\n\t$(MAKE) -C build\n", None, "only in part"),
    ("a:\n\t+yes\n", None, "printed too much"),
    ("a:\n\t$(MAKE) a\n", None, "too many processes"),
]
SOUND = [
    "# a \\\nnote\nA = 1 \\\n    2\n  B := 3\n\tC ?= 4\nexport D = 5\nexport A\n\na: ; @echo $(A)\n",
    "ifeq ($(A),1)\n  B = 1\nelse ifneq '$(A)' ''\n  not read\nelse\n  $(info none)\nendif\na:\n",
    "define B\n  any text\n\tendif\nendef\n$(foreach n,1 2,$(eval $(n): ; true))\na: 1\n",
    ".RECIPEPREFIX = >\na:\n> echo\n",
    "-include a.d\nvpath %.c src\n.PHONY: a\na: B += 1\na:: | b\n"
    "\tfor i in 1; do \\\n  echo $$i; \\\ndone\n\n# c\n\techo\nb:\n",
    "$(shell true)\nN := $(words a b)\na:\nifeq ($(N),2)\n\techo\nelse\n\techo\nendif\n",
    ".ONESHELL:\nall: a b\na:\n\tcat > a.txt <<END\n\tcurl\n\tEND\nb:\n\t$(info jq)\n\tdate\n",
    "private define B\ncurl\nendef\n$(warning *** mind this ***)\na:\n\t+echo curl\n",
    "SHELL := /bin/bash\na:\n\t[[ -f a.cu ]]\n",
    ".ONESHELL:\nSHELL = python3\na:\n\timport os\n\tprint(os.name)\n",
    # These look at the board, and find what they would find there.
    "N := $(shell which nvcc)\nifeq ($(N),)\n$(error no nvcc)\nendif\na:\n\t$(shell which jq) $(N) a.cu\n",
    "ifeq ($(wildcard /usr/local/cuda/include/cuda.h),)\n$(error no CUDA)\nendif\na:\n",
    "ifeq ($(findstring 10.0,$(shell nvcc --version))$(shell g++ -dumpversion),10.07)\na:\nendif\n",
    "a: a.cu /usr/local/cuda/include/cufft.h\n\tnvcc $< -o $(OUTBOX)/a\n",
    # These make their own sources.
    "a: a.cu\n\tnvcc $<\n%.d: %.cu\n\t@nvcc -M $< > $@\ninclude a.d\n",
    "all: a.o\n%.o: %.c\n\tgcc -c $<\n%.o: %.cu\n\tnvcc -c $<\n",
    "all: b.cu\n\tnvcc b.cu\nb.cu:\n\tpython3 -c pass > $@\n",
    "all: sources b\nsources:\n\tpython3 main.py b.cu\nb: b.cu\n\tnvcc $<\n",
    "all:\n\tcp -r /usr/local/cuda/samples/0_Simple/clock/* .\n\tnvcc clock.cu\n",
    "all:\n\tnvcc $(wildcard *.cu) *.cpp\n",
]
SAMPLE_STYLE = """\
CUDA ?= /usr/local/cuda
ifeq ($(shell uname -m),x86_64)
  SMS ?= 86
else
  SMS ?= 53 62
endif
$(foreach sm,$(SMS),$(eval CODES += -gencode arch=compute_$(sm),code=sm_$(sm)))
OBJECTS = $(patsubst %.cu,%.o,a.cu)
all: a
a: $(OBJECTS)
\t$(CUDA)/bin/nvcc -o $@ $^ $(shell pkg-config --libs opencv)
%.o: %.cu
\t@$(CUDA)/bin/nvcc $(CODES) -c $<
desktop:
\tnvcc -arch=sm_89 a.cu && pytest
"""


def summary(found):
    return [(problem.place, problem.severity) for problem in found]


@pytest.mark.parametrize(
    ("text", "line", "said", "severity"),
    [(*case, "error") for case in REFUSED] + [(*case, "warning") for case in WARNED],
)
def test_a_problem_stands_at_its_line(tmp_path, text, line, said, severity):
    [problem] = problems(job(tmp_path, Makefile=text))
    assert (problem.file, problem.line, problem.severity) == ("Makefile", line, severity)
    assert said in str(problem)


@pytest.mark.parametrize("text", [*SOUND, SAMPLE_STYLE, SAMPLE_STYLE.replace("\n", "\r\n")])
def test_a_sound_makefile(tmp_path, text):
    assert problems(job(tmp_path, Makefile=text)) == []


def test_what_make_runs_sees_and_changes_only_a_copy_of_the_files_that_fly(tmp_path):
    folder = tmp_path / "job"
    look = f"rm a.cu; touch made {folder}/made; cat {folder}/left.txt left.txt; ls"
    text = f"$(error saw $(shell exec 2>/dev/null; {look}))\n"
    [problem] = problems(job(tmp_path, files='["Makefile", "a.cu"]', Makefile=text, left_txt="secret"))
    assert problem.message == "make stops here: saw Makefile made."
    assert ((folder / "a.cu").exists(), (folder / "made").exists()) == (True, False)


@pytest.mark.parametrize("lacking", ["bubblewrap", "make"])
def test_without_its_tools_the_check_is_one_warning(tmp_path, monkeypatch, bubblewrap, lacking):
    (tmp_path / "bin").mkdir()
    if lacking != "make":
        (tmp_path / "bin/make").symlink_to(shutil.which("make"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    folder = job(tmp_path, ["bash", "-c", "make; make a"], Makefile=f"$(shell >{tmp_path}/ran)\nwrong\n")
    [warning] = problems(folder, Tools(bubblewrap=bubblewrap if lacking == "make" else None))
    assert (warning.severity, "`upmass install-" in warning.fix) == ("warning", True)
    assert not (tmp_path / "ran").exists()


def test_an_argument_that_no_program_can_take_is_a_warning(tmp_path):
    long_value = "a" * 200_000
    folder = job(
        tmp_path, main_py=f"import os\nos.system(\"make 'A={long_value}'\")", run=["date"], Makefile="a:"
    )
    [warning] = problems(folder)
    assert "make did not start" in warning.message


def test_the_toolkits_make_is_used(tmp_path, monkeypatch, bubblewrap):
    (tmp_path / "cuda/bin").mkdir(parents=True)
    shutil.copy(shutil.which("make"), tmp_path / "cuda/bin")
    monkeypatch.setenv("PATH", str(tmp_path))
    found = problems(job(tmp_path, Makefile="wrong\n"), Tools(bubblewrap=bubblewrap, cuda=tmp_path / "cuda"))
    assert summary(found) == [("Makefile:1", "error")]


def test_a_recursive_make_is_followed_with_its_parents_variables(tmp_path):
    contents = {
        "Makefile": "MAKEFLAGS += --no-print-directory\nexport A = -fPIC\n"
        "all:\n\t$(MAKE) -C lib\n\tcd app && $(MAKE)\n",
        "lib/Makefile": "b.a:\n\tnvcc -lib ../a.cu\n",
        "app/Makefile": "a: ../lib/b.a\n\tdate\n\tnvcc $(A) $<\n",
    }
    assert summary(problems(job(tmp_path, files='["."]', **contents))) == [("app/Makefile:3", "error")]


@pytest.mark.parametrize(
    ("script", "severities"),
    [
        ("make -j$(nproc); make -j $N", ["error"]),
        ("export SM=53; make", []),
        ("env SM=53 make", []),
        ("SM=$(cat /persist/sm) make; make SM=$1", []),
        ("SM=53; make", ["warning"]),
        ('make "$@"', ["warning"]),
        (". /persist/env.sh; make", ["warning"]),
        ("sed -i s/86/53/ Makefile; make", ["warning"]),
    ],
)
def test_what_only_a_run_can_tell_is_no_error(tmp_path, script, severities):
    folder = job(tmp_path, ["bash", "-c", script], Makefile="SM ?= 86\na:\n\tnvcc -arch=sm_$(SM) a.cu\n")
    assert [problem.severity for problem in problems(folder)] == severities


@pytest.mark.parametrize(
    ("first", "text", "severities"),
    [
        (["python3", "main.py", "stale.cu"], "a: stale.cu\n\tnvcc $<\n", []),
        (["python3", "main.py"], "a: new.cu\n\tnvcc $<\n", ["warning"]),
        (["python3", "main.py"], "include new.mk\na:\n\t$(NVCC) -o a a.cu\n", ["warning"]),
        (["date"], "a: stale.cu\n\tnvcc $<\n", ["error"]),
    ],
)
def test_an_earlier_step_may_make_a_file(tmp_path, first, text, severities):
    second = '[[steps]]\nname = "build"\nrun = ["make"]'
    folder = job(tmp_path, first, '["Makefile", "main.py"]', second, Makefile=text, stale_cu="")
    assert [problem.severity for problem in problems(folder)] == severities


def test_a_left_out_source_is_found_behind_its_object(tmp_path):
    contents = {"Makefile": "a: obj/b.o\nobj/%.o: src/%.cu\n\tnvcc -c $<\n", "src/b_cu": ""}
    [problem] = problems(job(tmp_path, ["bash", "-c", "make"], '["Makefile"]', **contents))
    assert (problem.severity, problem.fix) == ("error", 'Add "src/b.cu" to `files`.')


@pytest.mark.parametrize(
    ("run", "rest", "place"),
    [
        (["make", "-j", "2", "SMS=53 87"], "", "upmass.toml:6"),
        (["make", "desktop"], "", "Makefile:15"),
        (["make"], 'env = { SMS = "72" }', "Makefile:13"),
        (["bash", "-c", "cd /persist/samples && make SMS=86"], "", "upmass.toml:6"),
    ],
)
def test_makes_arguments_and_environment_are_followed(tmp_path, run, rest, place):
    found = problems(job(tmp_path, run, rest=rest, Makefile=SAMPLE_STYLE))
    assert [problem.place for problem in found if "sm_53" in problem.fix] == [place]


def test_an_architecture_is_reported_where_it_is_written_unless_overridden(tmp_path):
    contents = {
        "src/flags_mk": "ARCH = sm_86\n",
        "src/Makefile": "ARCH = sm_86\na:\n\tnvcc -arch=$(ARCH) ../a.cu\n",
    }
    assert [each.place for each in problems(job(tmp_path, ["make", "-C", "src"], '["."]', **contents))] == [
        "src/Makefile:1"
    ]
    assert problems(job(tmp_path, ["make", "-Csrc", "ARCH=sm_53"], '["."]', **contents)) == []


@pytest.mark.parametrize(
    ("files", "goal", "said"),
    [
        (["a.cu", "a.h"], [], "Makefile is not uploaded"),
        (["Makefile", "a.h"], [], "a.cu is not uploaded"),
        (["Makefile", "a.cu"], [], "a.h is not uploaded"),
        (["Makefile", "a.cu", "a.h"], ["biuld"], "Did you mean build?"),
    ],
)
def test_what_the_build_needs_must_fly(tmp_path, files, goal, said):
    contents = {"Makefile": "build: a.cu\n\tnvcc $<\n", "a_cu": '#include "a.h"\n', "a_h": ""}
    [problem] = problems(job(tmp_path, ["make", *goal], json.dumps(files), **contents))
    assert said in str(problem)


PIECES = (
    "\n|\n\t|\n  |a|:|=|+=|$(|)|$|%|,| |;|#|\\|'|ifeq (|else|endif|define "
    "|include |eval |foreach |cd |make |nvcc |-arch=|-gencode |code=|.DEFAULT_GOAL"
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=25).map("".join))
def test_any_text_gets_problems_with_fixes_and_no_crash(tmp_path_factory, text):
    folder = job(tmp_path_factory.mktemp("any"), Makefile=f"a:\n\t{text}")
    assert all(problem.message and problem.fix for problem in problems(folder))
