"""CUDA C modules: what compiles, what is refused at which line, and when compiled/ is stale."""

import json
import locale
import re
import shutil
from pathlib import Path

import pytest

import upmass
from support.kernel_jobs import kernel_job
from support.ptx_jit import jit_accepts
from upmass.core.errors import JobError
from upmass.job import init_job, load_job
from upmass.kernels import compile_kernels, compiler, find_debug_info, requests
from upmass.kernels.cuda_c import nvrtc
from upmass.kernels.cuda_c.build import build
from upmass.kernels.cuda_c.programs import char_warnings

JOB = Path(__file__).parent / "job"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = shutil.copytree(JOB, tmp_path_factory.mktemp("first") / "mön dossier")
    return folder, compile_kernels(load_job(folder), folder.parent / "cache")


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "checkout")


@pytest.fixture
def no_compiler(first, monkeypatch):
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")


@pytest.fixture
def compile_source(tmp_path):
    """Compiles in this process, which is quicker than `compile_kernels`."""

    def run(source, **signatures):
        job = kernel_job(tmp_path / "job", {"k.cu": source}, module="k.cu", signatures=signatures)
        (request,) = requests.module_requests(job, []).values()
        result = build(request, job.folder)
        if result.problems:
            raise JobError(result.problems)
        return result.kernels

    return run


def test_each_kernel_is_a_file_of_its_own_with_one_entry_and_no_path(first):
    folder, kernels = first
    by_path = {kernel.path.removeprefix("kernels/"): kernel for kernel in kernels}
    assert " ".join(by_path) == (
        "convolve.ptx fill_sevens.ptx norm.ptx reverse.ptx total.ptx total.1.ptx increment.ptx"
    )
    for kernel in kernels:
        assert re.findall(rb"\.entry (\w+)", kernel.ptx) == [kernel.name.encode()] and kernel.warnings == []
        assert ",".join(map(str, b"/tmp/")).encode() not in kernel.ptx
    assert json.loads(by_path["convolve.ptx"].ptx.splitlines()[0][2:]) == {
        "format": 1,
        "args": [["float32", -1], ["float32", -1], ["uint64", 0]],
        "variables": ["primes", "taps"],
        "constants": ["taps"],
    }
    assert b".maxntid 64" in by_path["total.ptx"].ptx and b"taps" not in by_path["total.ptx"].ptx
    reverse = by_path["reverse.ptx"]
    assert reverse.signature == "uint16*"
    info = find_debug_info(reverse.ptx, folder.parent / "cache")
    (place,) = [at for text, at in zip(reverse.ptx.splitlines(), info.lines, strict=True) if b"st.gl" in text]
    line = (JOB / "kernels.cu").read_text().splitlines()[int(place.removeprefix("kernels.cu:")) - 1]
    assert line.endswith("the reversal") and (info.language, info.checked) == ("cuda-c", None)


def test_the_jit_accepts_each(first):
    assert all(jit_accepts(kernel.ptx) for kernel in first[1])


def test_each_gives_the_right_answer_in_rehearsal(folder, tmp_path):
    report = upmass.rehearse(folder, settings=upmass.Settings(home=tmp_path / "home"), out=tmp_path / "out")
    assert report.verdict == "pass"


def save_on_windows(folder, comment=b""):
    for file in (folder / "kernels.cu", folder / "include/config.h"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + comment)


@pytest.mark.usefixtures("no_compiler")
def test_a_teammate_needs_no_compiler_even_after_git_changed_the_line_ends(first, folder, tmp_path):
    save_on_windows(folder)
    assert compile_kernels(load_job(folder), tmp_path) == first[1]


def test_the_ptx_depends_on_neither_the_folder_nor_how_the_files_were_saved(first, folder, tmp_path):
    save_on_windows(folder, "// Tromsø".encode("latin-1"))
    module = folder / "kernels.cu"
    module.write_bytes(module.read_bytes().replace(b"util/tile.cuh", b"Util\\Tile.cuh"))
    assert compile_kernels(load_job(folder), tmp_path) == first[1]


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize("header", ["include/config.h", "helper_cuda.h"])
def test_a_header_that_changes_or_appears_makes_it_stale(folder, tmp_path, header):
    (folder / header).write_text("#define TILE 16\n")
    with pytest.raises(JobError, match=f"stale .{header} changed"):
        compile_kernels(load_job(folder), tmp_path)


@pytest.mark.usefixtures("no_compiler")
def test_the_starter_needs_no_compiler(tmp_path):
    init_job(tmp_path / "job", cuda_c=True)
    (kernel,) = compile_kernels(load_job(tmp_path / "job"), tmp_path)
    assert kernel.signature == "float32*, float32, int32"


KERNEL = "__global__ void k(float *x, int n) {\n%s\n}\n"
TWO_GAINS = "namespace a { __device__ int gain; } namespace b { __device__ int gain; }\n"
TEMPLATE = "\ntemplate <class T, int N> __global__ void k(T *x) {\nx[0] = x[1] % N; }"


@pytest.mark.parametrize(
    ("source", "signature", "place", "words"),
    [
        (KERNEL % "x[0] = y;", [], "k.cu:2", '"y" is undefined'),
        (KERNEL % "if (n) {", [], "k.cu:1", "{ on this line has no partner"),
        (KERNEL % "", "float32*", "k.cu:1", 'takes 2 arguments.*"float32\\*, int32"'),
        (KERNEL % "", "float64*, int32", "k.cu:1", "parameter 1 is float32\\*"),
        (KERNEL % "", "float32*, uint32", "k.cu:1", "parameter 2 is int32"),
        (KERNEL % "", "float32[::1], int32", "k.cu:1", "parameter 1 is float32\\*"),
        ("struct S { char a[1025]; };\n__global__ void k(S s) {}", [], "k.cu:2", "more than 1,024 values"),
        ("#include <thrust/complex.h>\n" + KERNEL % "thrust::conj(y);", [], "k.cu:3", '"y".*Declare it'),
        ("__global__ void k(int2 x) {}", "(int32, float32),", "k.cu:1", "parameter 1 is Tuple..int32, int32"),
        ("#include <cuda_fp16.h>\n__global__ void k(half x) {}", "uint16", "k.cu:2", "1 is float16"),
        ("struct S { int a : 3; };\n__global__ void k(S s) {}", [], "k.cu:2", "bit field a.*pointer"),
        ("struct S { __device__ virtual void f() {} };\n__global__ void k(S s) {}", [], "k.cu:2", "virtual"),
        ("struct S { char a[4090]; };\n__global__ void k(S s, char c) {}", [], "k.cu:2", "4,096 bytes"),
        ("__global__ void k(float *x) {}\n__global__ void k(float4 *x) {}", [], "k.cu:2", "Rename one"),
        ("__global__ void k(float x) {}\n__global__ void k(double x) {}", [], "k.cu:2", 'k = "float64"'),
        ("__global__ void k(int2 x) {}\n__global__ void k(uchar2 x) {}", [], "k.cu:2", "could not choose"),
        (TWO_GAINS + KERNEL % "*x = a::gain + b::gain;", [], "k.cu:2", "variable gain.*Rename"),
        ("#define K(T) __global__ void k(T *x) {}\nK(int)\n" + KERNEL % "", [], "k.cu:3", "name of its own"),
        ("#include <cub/cub.cuh>\n" + KERNEL % "cub::WarpReduce<int> r;", [], "k.cu:3", "CUB is not"),
        (KERNEL % "thrust::sort(x, x + n);", [], "k.cu:2", "only thrust::complex"),
        (TEMPLATE, "int32*", "k.cu:2", 'template.*"k<T, N>'),
        (TEMPLATE, "k<float, 2>(float32*)", "k.cu:3", "integral"),
        ("float f() { return 1; }\n" + KERNEL % "x[0] = f();", [], "k.cu:3", "f, which is host code .k.cu:1"),
        ("__device__ float f();\n" + KERNEL % "x[0] = f();", [], "k.cu:3", "calls f, which no device code"),
        ("float gain = 1;\n" + KERNEL % "x[0] *= gain;", [], "k.cu:1", "gain, a host variable"),
        ("texture<float> t;\n" + KERNEL % "x[0] = tex1Dfetch(t, n);", [], "k.cu:1", "textures and surfaces"),
        (KERNEL % "x[0] = tex1Dfetch<float>(1ULL, n);", [], "k.cu:2", "textures and surfaces"),
        (KERNEL % "k<<<1, 1>>>(x, n);", [], "k.cu:2", "Launch both from"),
        (KERNEL % 'asm("nanosleep.u32 1;");', [], "k.cu:2", "sm_53.* does not support"),
        (KERNEL % "volatile __shared__ float s[13000]; s[n] = 1;", [], "k.cu:1", "52,000 bytes of shared"),
        ('#include "mine.h"\n' + KERNEL % "x[0] = GAIN;", [], "k.cu:3", 'Not found: "mine.h"'),
        # Leaving out the overload that has the error would let the other be taken in silence.
        (
            "__device__ float f(double x) { return 1; }\n__device__ float f(float x) { return y; }\n"
            + KERNEL % "x[0] = f(x[1]);",
            [],
            "k.cu:2",
            '"y" is undefined',
        ),
    ],
)
def test_a_refusal_points_at_the_line(compile_source, source, signature, place, words):
    with pytest.raises(JobError) as raised:
        compile_source("/**/" + source, k=signature)
    (problem,) = raised.value.problems
    assert problem.place == place and re.search(words, str(problem), re.S)


@pytest.mark.parametrize(
    ("signature", "words"),
    [("float*, int32", "Did you mean float32"), ("kk(float32*, int32)", "no kernel kk.*Did you mean k")],
)
def test_a_misspelt_signature_is_refused_in_the_job_file(tmp_path, signature, words):
    job = kernel_job(tmp_path, {"k.cu": KERNEL % ""}, module="k.cu", signatures={"k": signature})
    with pytest.raises(JobError, match=f"(?s)upmass.toml:8.*{words}"):
        compile_kernels(job, tmp_path / "cache")


def test_kernels_that_share_variables_share_the_constant_memory(compile_source):
    kernel = "__global__ void %s(float *x, int n) { *x = %s[n] + gain; }\n"
    source = "__constant__ float a[9000], b[9000], gain;\n" + kernel % ("f", "a") + kernel % ("g", "b")
    with pytest.raises(JobError, match=r"(?s)k.cu:2.*share variables.*64 KB"):
        compile_source(source)


def test_warnings_point_at_the_line(compile_source):
    source = """
        #include "settings.h"
        typedef double real;
        __device__ int counter;
        __global__ void slow(float *x) {
            x[0] = x[1] * 0.1f + counter++;
            x[2] = x[3] * 0.1;
        }
        __global__ void meant(float *x) {
            real sum = counter;
            x[0] = sum + x[1] * 0.1;
        }
    """
    found = {warning.line: warning for kernel in compile_source(source) for warning in kernel.warnings}
    assert sorted(found) == [1, 6] and "compiled without it" in found[1].message
    assert "float64" in found[6].message and "0.1f" in found[6].fix


CHARS = """\
__global__ void copy(const char *in, char *out) { out[threadIdx.x] = in[threadIdx.x] + (in[0] == 'a'); }
__global__ void power(const char *samples, float *out, int n) {
    out[1] = n;
    out[0] = samples[0] * samples[0];
}
int main(int argc, char **argv) { return 0; }
"""


def test_plain_char_is_warned_of_only_where_its_sign_matters(compile_source):
    copy, power = compile_source(CHARS)
    (warning,) = power.warnings
    assert (copy.warnings, warning.place) == ([], "k.cu:4") and "char is unsigned" in warning.message
    assert char_warnings({"k.cu": CHARS.encode(), "broken.cu": b"{"}) == [warning]


def test_a_signature_picks_an_overload(compile_source):
    source = "__global__ void k(int *x) { *x = 17; }\n__global__ void k(short *x, int2 y) { *x = 23; }"
    (kernel,) = compile_source(source, k="int16*, (int32, int32)")
    assert b",23;" in kernel.ptx and b",17;" not in kernel.ptx


def test_only_kernels_that_share_a_changeable_variable_are_joined(compile_source):
    source = """
        const int primes[3] = {2, 3, 5};
        __device__ int total, own;
        __global__ void add(int n) { total += primes[n]; }
        __global__ void alone(int *x) { own += primes[*x]; }
        __global__ void read(int *x) { *x = total; }
    """
    add, alone, read = compile_source(source)
    assert re.findall(rb"\.entry (\w+)", add.ptx) == [b"add", b"read"] and read.ptx.count(b"\n") == 1
    assert [alone] == compile_source(source, alone=[]) and b"shares" not in alone.ptx


def test_what_nvcc_takes_in_real_files_compiles(compile_source):
    source = """
        #include <stdint.h>
        #include <opencv2/opencv.hpp>
        const float limits[2] = {0, 1};
        __constant__ float unset[4], zeros[4] = {0};
        struct Point {
            bool valid; float x, y; uchar kind;
            Point(const std::string &name);
            void save(FILE *file) const;
        };
        __global__ void copy(const Point *in, Point *out) { out[threadIdx.x] = in[31 - threadIdx.x]; }
        __global__ void mixed(uint64_t *x, size_t n, float *y) {
            x[0] = min(x[0], n) + max((int64_t)x[1], 0L);
            y[0] = std::sqrtf(unset[n] + zeros[n] + limits[n]) * FLT_MANT_DIG;
        }
        #ifdef DEBUG
        __global__ void dump(float *x) {}
        #endif
    """
    copy, mixed = compile_source(source)
    assert (copy.name, mixed.name, copy.warnings, mixed.warnings) == ("copy", "mixed", [], [])
    assert json.loads(mixed.ptx.splitlines()[0][2:])["constants"] == ["unset"]


def test_a_macro_may_define_the_kernels_that_have_signatures(compile_source):
    source = "#define EACH(name, op) __global__ void name(float *a) { a[0] op a[1]; }\nEACH(add, +=)\n"
    assert [kernel.name for kernel in compile_source(source, add="float32*")] == ["add"]


def test_a_value_that_is_never_given_is_warned_of(compile_source):
    source = (
        "__device__ float f(float x) { if (x > 0) return x; }\n" + KERNEL % "float s; s += f(*x); *x = s;"
    )
    (kernel,) = compile_source(source)
    assert [warning.line for warning in kernel.warnings] == [1, 3]


def test_two_modules_cannot_share_a_name(tmp_path):
    job = kernel_job(tmp_path, dict.fromkeys(["a.cu", "b.cu"], KERNEL % ""), module=["a.cu", "b.cu"])
    with pytest.raises(JobError, match=r"a\.cu and b\.cu each have a kernel k"):
        compile_kernels(job, tmp_path / "cache")


def test_compiling_leaves_the_text_encoding_alone(tmp_path):
    before = locale.getencoding()
    assert nvrtc.compile_program("__global__ void k() {}", ["k"], tmp_path, nvrtc.FOR_THE_BOARD).ptx
    assert locale.getencoding() == before
