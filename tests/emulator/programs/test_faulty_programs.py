import re
from pathlib import Path

import pytest

import upmass
from support.jobs import write_job

SOURCE = (Path(__file__).parent / "faulty/faulty.cu").read_text()
# By the fault's name: the kind of its cause, and words of its message.
FAULTS = {
    "race": ("race", "a race in global memory"),
    "overrun": ("kernel_fault", "out of bounds read of 4 bytes at byte 128 of argument 1"),
    "wrapped-index": ("kernel_fault", "byte 17,179,869,180 of argument 1"),
    "host-pointer": ("kernel_fault", "the host's own memory"),
    "use-after-free": ("kernel_fault", "in no allocation"),
    "assertion": ("kernel_fault", "the assertion value > 0 is false"),
    "forgotten-copy": ("unwritten", "memory that nothing wrote"),
    "unset-managed": ("unwritten", "memory that nothing wrote"),
    "large-block": ("launch", "2,048 threads per block"),
    "empty-grid": ("launch", "the grid's x is 0"),
    "much-shared": ("launch", "50,000 of dynamic shared memory"),
    "long-copy": ("cuda", "not inside one allocation"),
    "swapped-copy": ("cuda", "target should be on the host"),
    "double-free": ("cuda", "freed before"),
    "device-pointer": ("segfault", "the host used a device pointer"),
    "device-memcpy": ("segfault", "the host used a device pointer"),
    "device-file": ("segfault", "the host used a device pointer"),
    "moved-unwritten": ("unwritten", "memory that nothing wrote"),
    "early-managed": ("segfault", "managed memory after a launch"),
    "crash": ("segfault", "Segmentation fault"),
}
BUILD = {"name": "build", "run": ["nvcc", "-O2", "faulty.cu", "-o", "faulty"]}


def rehearse(folder, settings, *steps, files=None, top=""):
    job = write_job(folder, {"faulty.cu": SOURCE} | (files or {}), steps, top)
    return upmass.rehearse(job, gpu=False, settings=settings)


def run(name, *command):
    return {"name": name, "run": command or ["./faulty", name], "continue_on_failure": True}


def test_each_fault_fails_at_its_line(tmp_path, equipped):
    report = rehearse(tmp_path, equipped, BUILD, run("none"), *map(run, FAULTS))
    assert [step.name for step in report.steps if step.status != "fail"] == ["build", "none"]
    marks = [re.split(r",? ", line.partition("// ")[2]) for line in SOURCE.splitlines()]
    for name, (kind, words) in FAULTS.items():
        (cause,) = (cause for cause in report.causes if cause.step == name)
        (line,) = (number for number, names in enumerate(marks, 1) if name in names and number > 1)
        assert cause.kind == kind and words in cause.message, name
        assert re.search(rf" at faulty\.cu:{line}\b", cause.message), name


def test_a_call_that_is_not_covered_is_unknown_and_a_race_can_be_allowed(tmp_path, equipped):
    allow = '[kernels.allow]\ncount = ["race"]'
    report = rehearse(tmp_path, equipped, BUILD, run("race"), run("not-covered"), top=allow)
    assert [step.status for step in report.steps] == ["pass", "pass", "skipped"]
    assert report.verdict == "unknown" and "cudaStreamBeginCapture" in report.causes[0].message


def test_what_cuda_10_would_refuse_is_refused(tmp_path, equipped):
    files = {
        "later.cu": "int main() {\n  void *x;\n  cudaMallocAsync(&x, 4, 0);\n}\n",
        "dialect.cu": "int main() { if constexpr (true) return 0; }\n",
        "tiny.cu": "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n",
        # `check` would refuse these too, if it could see them.
        "build.sh": 'nvcc $(echo "$1" | tr @ -) tiny.cu && ./a.out',
    }
    refusals = {
        "@std=c++17": "'c++17' is not defined",
        "@arch=sm_80": "Unsupported gpu architecture 'sm_80'",
        "@@threads 0": "Unknown option 'threads'",
        "@gencode arch=compute_61,code=sm_61": "no kernel image is available",
    }
    steps = [run(f"refused {at}", "sh", "build.sh", options) for at, options in enumerate(refusals)]
    old = run(
        "old",
        "sh",
        "build.sh",
        "@gencode arch=compute_30,code=compute_30 @gencode=arch=compute_75,code=sm_75",
    )
    report = rehearse(
        tmp_path,
        equipped,
        *steps,
        *(run(name, "nvcc", name) for name in ("later.cu", "dialect.cu")),
        old,
        files=files,
    )
    assert [step.status for step in report.steps] == ["fail"] * 6 + ["pass"]
    later = 'later.cu(3): error: identifier "cudaMallocAsync_came_after_CUDA_10_0"'
    for cause, words in zip(report.causes, [*refusals.values(), later, "C++17 feature"], strict=True):
        assert words in cause.message


# It holds the GPU and cuBLAS, and starts a copy of itself that does the same.
NESTED = r"""
#include <cublas_v2.h>
#include <cstdio>
#include <cstdlib>
int main() {
  size_t before, after, total;
  cublasHandle_t handle;
  cudaMemGetInfo(&before, &total);
  cublasCreate(&handle);
  cudaMemGetInfo(&after, &total);
  printf("free %zu %zu\n", before >> 20, after >> 20);
  fflush(stdout);
  return after < before && system("./a.out") != 0;
}
"""


def test_each_process_pays_for_cuda_and_cublas_until_the_board_is_full(tmp_path, equipped):
    report = rehearse(tmp_path, equipped, "nvcc nested.cu -lcublas", "./a.out", files={"nested.cu": NESTED})
    assert re.findall(r"free (\d+) (\d+)", report.log.read_text()) == [
        (str(1777 - 361 * count), str(1619 - 361 * count)) for count in range(5)
    ]
    (cause,) = report.causes
    assert cause.kind == "gpu_memory" and "CUDA takes 203 MiB to start" in cause.message


def test_an_endless_program_is_stopped_with_its_step(tmp_path, equipped):
    files = {"endless.cpp": "int main() { for (volatile int busy = 0;; busy++); }\n"}
    endless = {"name": "run", "run": ["./a.out"], "timeout": 1}
    report = rehearse(tmp_path, equipped, "g++ -mcpu=cortex-a57 endless.cpp", endless, files=files)
    assert [step.status for step in report.steps] == ["pass", "timeout"]
    assert "ran out of time" in report.causes[0].message


PARTICLES = """struct Particle { float x; bool alive; double mass; };
__global__ void make(Particle *p) { p += threadIdx.x, p->x = saturate(2), p->alive = 1, p->mass = 3; }
__global__ void move(const int4 *from, int4 *to) { to[threadIdx.x] = from[threadIdx.x]; }
int main() {
  Particle *made, *moved, host[8];
  cudaMalloc(&made, sizeof host), cudaMalloc(&moved, sizeof host);
  make<<<1, 8>>>(made);
  move<<<1, 8>>>((int4 *)made, (int4 *)moved);
  cudaMemcpy(host, moved, sizeof host, cudaMemcpyDeviceToHost);
  cudaPointerAttributes attributes;
  cudaPointerGetAttributes(&attributes, moved);
  return host[7].x + host[7].mass != 4 || attributes.memoryType != cudaMemoryTypeDevice;
}
"""


def test_padding_cuda_10s_names_and_a_static_runtime_are_no_faults(tmp_path, equipped):
    build = (
        "nvcc -dc particles.cu && nvcc -dlink particles.o -lcudart_static -o linked.o"
        " && g++ particles.o linked.o /usr/local/cuda/lib64/libcudart_static.a && ./a.out"
    )
    asked = "nvcc -v nothing 2>&1 | grep -x '#$ TOP=/usr/local/cuda'"  # as CMake asks
    report = rehearse(tmp_path, equipped, build, asked, files={"particles.cu": PARTICLES})
    assert (report.verdict, report.causes) == ("pass", [])


class TestOneFile:
    @pytest.fixture
    def source(self, tmp_path):
        (tmp_path / "my add.cu").write_text(SOURCE.replace("words[1]", '"none"'))
        return tmp_path / "my add.cu"

    @pytest.mark.parametrize("sandbox", [True, False])
    def test_it_is_a_job(self, source, equipped, sandbox):
        report = upmass.rehearse(source, gpu=False, sandbox=sandbox, settings=equipped)
        assert [(step.name, step.status) for step in report.steps] == [("build", "pass"), ("run", "pass")]
        assert "\n1 0\n" in report.log.read_text()

    def test_plain_char_is_unsigned_and_check_says_where_that_matters(self, source, equipped):
        source.write_text(
            "__global__ void widen(char *in, int *out) { *out = *in; }\n"
            "int main(int count, char **words) {\n"
            '  static_assert(char(-1) == 255, "both front ends read this");\n'
            "  if (unsigned(count) < 0) return 1;\n"
            "  return words[0][0] < 0;\n"
            "}\n"
        )
        warnings = upmass.check(source, settings=equipped).warnings
        assert [(each.line, "char is unsigned" in each.message) for each in warnings] == [
            (1, True),
            (5, True),
        ]

    def test_a_build_that_is_stopped_does_not_count_as_done(self, source, equipped, monkeypatch):
        monkeypatch.setattr("upmass.api.trial_build._SECONDS", 0)
        (warning,) = upmass.check(source, settings=equipped).warnings
        assert "did not build here" in warning.message

    def test_check_compiles_it_or_says_that_it_could_not(self, source, equipped):
        assert upmass.check(source, settings=equipped).warnings == []
        source.write_text("int main() {\n  return missing;\n}\n")
        with pytest.raises(upmass.JobError, match=r'my add.cu:2: error: nvcc says: identifier "missing"'):
            upmass.check(source, settings=equipped)
        (warning,) = upmass.check(source).warnings
        assert "install-cuda" in warning.fix
