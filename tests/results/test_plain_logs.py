import gzip
import os
import subprocess
import tracemalloc

import pytest
from hypothesis import given, strategies as st

from support.downlinked import BANDWIDTH, BANDWIDTH_TEST, DEVICE, DEVICE_QUERY
from upmass.core.errors import InputError, NoResultError
from upmass.results import review_path
from upmass.results.logs.blocks import BLOCK_BYTES
from upmass.results.logs.scan import MAX_LOG_BYTES

MNIST = (
    "cudnnGetVersion() : 7500 , CUDNN_VERSION from cudnn.h : 7500\nTesting single precision\nTest passed!\n"
)
CUT_QUERY = DEVICE_QUERY.removesuffix("Result = PASS\n")
# Logs as Spire's entry.sh does: traced, stopping at the first error, with an archive that may complain.
WRAPPER = 'exec 2>&1; set -ex; date -u; bash job.sh; echo "EXIT CODE: $?"; date -u; tar -cf a /absent || true'


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "session.log"

    def reviewed(content):
        log.write_bytes(content if isinstance(content, bytes) else content.encode())
        return review_path(log)

    return reviewed


def outcomes(report):
    return [(sample.name, sample.verdict) for sample in report.samples]


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("PASS", "\x1b[32mPASS\x1b(B\x1b[m").replace("  ", " \xa0").encode(),
        lambda text: text.replace("\n", "\n+ echo 'Result = FAIL'\n").encode(),
    ],
)
def test_samples_however_the_log_was_saved(review, saved):
    report = review(
        saved("Cuda compilation tools, release 10.0, V10.0.326\n" + DEVICE_QUERY + BANDWIDTH_TEST)
    )
    assert (report.verdict, report.nvcc_release, report.bandwidth_gb_s) == ("pass", "10.0", BANDWIDTH)
    assert outcomes(report) == [("deviceQuery", "pass"), ("bandwidthTest", "pass")]
    assert [device.model_dump() for device in report.devices] == [DEVICE]


@pytest.mark.parametrize(
    ("log", "verdict", "samples"),
    [
        ("", "unknown", []),
        ("Result = PASS\n", "unknown", []),
        (DEVICE_QUERY * 2, "pass", ["pass", "pass"]),
        (CUT_QUERY + DEVICE_QUERY, "incomplete", ["incomplete", "pass"]),
        (CUT_QUERY + BANDWIDTH_TEST, "incomplete", ["incomplete", "pass"]),
        (
            CUT_QUERY + "[Matrix Multiply Using CUDA] - Starting...\nResult = PASS\n",
            "incomplete",
            ["incomplete"],
        ),
        (CUT_QUERY + "+ echo Result = PASS\n", "incomplete", ["incomplete"]),
        (CUT_QUERY + "Segmentation fault\n" + BANDWIDTH_TEST, "fail", ["fail", "pass"]),
        (DEVICE_QUERY + "Result = FAIL\n", "fail", ["pass"]),
        (
            "CUDA Device Query (Runtime API)\nThere is no device supporting CUDA.\nTest PASSED\n",
            "fail",
            ["fail"],
        ),
        (MNIST + "Testing half precision (math in single precision)\n", "incomplete", ["incomplete"]),
        (MNIST + "Testing half precision (math in single precision)\nTest failed!\n", "fail", ["fail"]),
        ("[Vector addition of 5 elements]\nResult verification failed at element 3!\n", "fail", ["fail"]),
    ],
)
def test_verdicts(review, log, verdict, samples):
    report = review(log)
    assert (report.verdict, [sample.verdict for sample in report.samples]) == (verdict, samples)
    assert bool(report.causes) == (verdict in ("fail", "incomplete"))


@pytest.mark.parametrize(
    "line",
    [
        "Multiprocessors x Cores/MP = Cores:   14 (MP) x 32 (Cores/MP) = 448 (Cores)",
        "(14) Multiprocessors x (32) CUDA Cores/MP:     448 CUDA Cores",
        "(014) Multiprocessors, (032) CUDA Cores/MP:    448 CUDA Cores",
        "Number of multiprocessors:  14\nNumber of cores:  448",
    ],
)
def test_cores_as_each_release_prints_them(review, line):
    [device] = review(f'deviceQuery Starting...\nDevice 0: "Old"\n  {line}\nPASSED\n').devices
    assert (device.multiprocessors, device.cuda_cores) == (14, 448)


def test_transpose_gives_a_table_and_the_devices_own_name(review):
    report = review(
        'Transpose Starting...\nGPU Device 0: "Maxwell" with compute capability 5.3\n'
        '> Device 0: "Test Board"\n'
        "transpose naive   , Throughput = 4.5 GB/s, Time = 1.25 ms, Size = 1024 fp32 elements, "
        "Workgroup = 256\nTest passed\n"
    )
    assert report.tables[0].rows == [["naive", 1024, 256, 1.25, 4.5]]
    assert (report.devices[0].name, report.devices[0].compute_capability) == ("Test Board", "5.3")


@pytest.mark.parametrize(
    ("job", "verdict", "kind"),
    [
        ("echo processed 3 frames", "pass", None),
        ("printf 'no final newline'", "pass", None),
        (f"echo '{DEVICE_QUERY}'", "pass", None),
        (f"echo '{DEVICE_QUERY}'; exit 1", "incomplete", "cut_off"),
        ("echo 'EXIT CODE: 0'; exit 1", "incomplete", "cut_off"),
        ("set -x; echo 'EXIT CODE: 0'; false", "incomplete", "cut_off"),
        ("/persist/bin/late-upload.py", "fail", "missing_upload"),
        (f"echo '{CUT_QUERY}Result = FAIL'", "fail", "sample"),
    ],
)
def test_logs_of_entry_sh(review, tmp_path, job, verdict, kind):
    (tmp_path / "job.sh").write_text(job)
    log = subprocess.run(["bash", "-c", WRAPPER], cwd=tmp_path, capture_output=True).stdout
    for saved in (log, b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n")):
        report = review(saved)
        assert (report.verdict, [cause.kind for cause in report.causes]) == (verdict, [kind] if kind else [])
    if kind == "cut_off" and "set -x" not in job:
        assert "bash job.sh" in report.causes[0].message


@given(st.integers(0, len(DEVICE_QUERY) + 30), st.sampled_from(["\n", "\r\n"]))
def test_nothing_is_lost_where_a_block_ends(review, back, newline):
    log = "x" * (BLOCK_BYTES - back) + "\n" + DEVICE_QUERY + "Segmentation fault\n"
    report = review(log.replace("\n", newline))
    assert [device.model_dump() for device in report.devices] == [DEVICE]
    assert report.causes[0].lines[0].number == 9


@given(st.integers(0, 40))
def test_a_failure_is_found_inside_one_endless_line(review, back):
    report = review("x" * (2 * BLOCK_BYTES - back) + " write: No space left on device " + "y" * BLOCK_BYTES)
    assert "No space left on device" in report.causes[0].message
    assert len(report.model_dump_json()) < 5000


@given(
    st.lists(st.binary(max_size=20) | st.sampled_from((DEVICE_QUERY + BANDWIDTH_TEST).encode().split(b"\n")))
)
def test_any_bytes_give_a_report(review, lines):
    report = review(b"\n".join([b"", *lines]))
    assert report.verdict != "fail" or report.causes


@pytest.mark.parametrize("piece", ["frame ok; ", "cp: No space left on device\n", DEVICE_QUERY])
def test_memory_and_report_do_not_grow_with_the_log(review, piece):
    log = (piece * (3_000_000 // len(piece))).encode()
    tracemalloc.start()
    report = review(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_500_000
    assert len(report.excerpt) < 700


def test_what_is_not_a_log_is_refused(tmp_path):
    with (tmp_path / "huge.log").open("wb") as file:
        file.truncate(MAX_LOG_BYTES + 1)
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(b"text"))
    os.mkfifo(tmp_path / "pipe")
    refusals = {"huge.log": "the limit", "a.log.gz": "compressed", "pipe": "plain file", "no": "No such file"}
    for name, words in refusals.items():
        with pytest.raises(InputError, match=words):
            review_path(tmp_path / name)


def test_a_folder_with_one_plain_log(tmp_path):
    with pytest.raises(NoResultError):
        review_path(tmp_path)
    (tmp_path / "build-20300317.log").write_text(DEVICE_QUERY)
    (tmp_path / "build-20300317.log.tar.xz").write_bytes(b"\xfd7zXZ")
    assert review_path(tmp_path).verdict == "pass"
    (tmp_path / "second.log").touch()
    with pytest.raises(InputError, match=r"2 logs: build-20300317.log, second.log"):
        review_path(tmp_path)
