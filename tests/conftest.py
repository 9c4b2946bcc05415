"""Every test gets a private home, dummy AWS keys, and a network that ends at loopback.

With CI set, a test that would be skipped fails instead.
"""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from guard import sitecustomize  # noqa: F401  (importing it installs the guard)
from upmass import Settings
from upmass.host import find_tools

# Tests already run on every core, where threads that spin while they wait only slow each other down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

NOWHERE = "http://127.0.0.1:9"
# The tools that upmass installed are in the user's home, which no test sees.
TOOLS = find_tools(Settings())
if TOOLS.python36:
    os.environ["UPMASS_PYTHON36"] = str(TOOLS.python36)
if TOOLS.bubblewrap and not shutil.which("bwrap"):
    os.environ["PATH"] += os.pathsep + str(TOOLS.bubblewrap.parent)
# Real logs and networks that are not ours to publish: each variable, and the folder that CI sets it to.
SHARED = Path(__file__).parents[2] / "shared"
SHARED_DATA = {"UPMASS_LOG_CORPUS": SHARED / "logs", "UPMASS_NETWORKS": SHARED / "networks"}
TEST_VARIABLES = {"UPMASS_PYTHON36", "UPMASS_PTX_JIT", "UPMASS_CUDNN7", *SHARED_DATA}


def _refuse_skip_in_ci(report, needs_gpu=False):
    if report.skipped and os.environ.get("CI") and not needs_gpu and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(name in reason and not folder.is_dir() for name, folder in SHARED_DATA.items()):
            report.outcome, report.longrepr = "failed", f"CI allows no skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip_in_ci((yield), needs_gpu=item.get_closest_marker("needs_gpu") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def _loopback_only(tmp_path_factory):
    private, top = tmp_path_factory.mktemp("user"), tmp_path_factory.getbasetemp()
    shared = top.parent if "PYTEST_XDIST_WORKER" in os.environ else top
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith("UPMASS_") and name not in TEST_VARIABLES
            if ours or name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "UPMASS_API_URL": NOWHERE,
            "UPMASS_TLE_URL": NOWHERE,
            "UPMASS_HOME": private / "home",
            # Translated kernels are keyed by their content, so all tests can share them.
            "UPMASS_EMULATOR_CACHE": shared / "translated",
            "XDG_CONFIG_HOME": private / "config",
            "AWS_ENDPOINT_URL": NOWHERE,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            # Child processes get the guard too.
            "PYTHONPATH": Path(__file__).parent / "guard",
        }.items():
            patch.setenv(name, str(value))
        yield


@pytest.fixture(autouse=True)
def _private_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UPMASS_HOME", str(tmp_path_factory.mktemp("home")))


def _required(found, what):
    if not found:
        pytest.skip(f"needs {what}")
    return found


@pytest.fixture(scope="session")
def python36():
    return _required(TOOLS.python36, "Python 3.6: run `upmass install-python36`")


@pytest.fixture(scope="session")
def bubblewrap():
    return _required(shutil.which("bwrap"), "bubblewrap: run `upmass install-python36`")


@pytest.fixture(scope="session")
def cuda():
    return _required(TOOLS.cuda, "nvcc: run `upmass install-cuda`")


@pytest.fixture(scope="session")
def samples():
    return _required(TOOLS.samples, "NVIDIA's samples: run `upmass install-cuda`")
