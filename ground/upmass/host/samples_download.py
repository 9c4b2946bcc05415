"""Downloads NVIDIA's CUDA samples: Debian's package of them, or else NVIDIA's repository."""

import os
import platform
from pathlib import Path

from upmass.core.progress import Progress
from upmass.host.downloader import DownloadError, run_downloader, size_of
from upmass.host.tools import SAMPLES_VERSION

REPOSITORY = "https://github.com/NVIDIA/cuda-samples.git"
# This Debian release packages the samples in SAMPLES_VERSION. Its packages are on the same mirrors as those
# of the other releases.
_DEBIAN_RELEASE = "bookworm"
_TASK = "Downloading NVIDIA's samples"
# The progress bar needs only the approximate size of the download, which is about the same from both sources.
_DOWNLOAD_BYTES = 85 * 10**6

# apt is given private package lists, so that it needs no root and leaves the system's lists unchanged.
_APT_CONFIG = """
#clear APT::Update;
APT::Update::Error-Mode "any";
APT::Sandbox::User "root";
Acquire::Retries "1";
"""


def download_samples(scratch: Path, progress: Progress) -> Path:
    """Return a folder in `scratch` that has NVIDIA's `Samples`, `Common` and `Makefile`.

    Raises:
        DownloadError: Neither source gave them. It has the reason of each.
    """
    reasons = []
    for source, download in (("Debian's package", _from_debian), ("NVIDIA's repository", _from_git)):
        try:
            tree = download(scratch, progress)
        except DownloadError as error:
            reasons.append(f"{source}: {error}")
        else:
            progress.advance(_TASK, 1, 1)
            return tree
    raise DownloadError("\n".join(reasons))


def _from_debian(scratch: Path, progress: Progress) -> Path:
    state, packages = scratch / "apt", scratch / "deb"
    sources = f"deb [arch=amd64 target=Packages] {_debian_mirror(scratch)} {_DEBIAN_RELEASE} contrib\n"
    (state / "lists" / "partial").mkdir(parents=True)
    (state / "sources.list").write_text(sources, "utf-8")
    (state / "apt.conf").write_text(_APT_CONFIG)
    folders = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", f"-c={state / 'apt.conf'}", *(f"-o={name}={at}" for name, at in folders.items())]
    run_downloader([*apt, "update"], state, lambda _: progress.advance(_TASK, 0, 1))
    packages.mkdir()
    run_downloader(
        [*apt, "download", "nvidia-cuda-samples"],
        packages,
        lambda _: _show(packages, progress),
    )
    run_downloader(["dpkg-deb", "--extract", *packages.glob("*.deb"), "unpacked"], packages)
    return packages / "unpacked/usr/share/doc/nvidia-cuda-toolkit/examples"


def _debian_mirror(scratch: Path) -> str:
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        system = {}
    if system.get("ID") != "debian":
        raise DownloadError("This machine does not run Debian.")
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    wanted = [f"Release: {system.get('VERSION_CODENAME')}", "Component: main"]
    if not (mirrors := run_downloader([*query, *wanted], scratch).split()):
        raise DownloadError("apt's sources name no mirror of Debian.")
    return mirrors[0]


def _from_git(scratch: Path, progress: Progress) -> Path:
    clone = scratch / "git"
    # Whatever the user's git is set to do with line ends, the sources must stay as NVIDIA wrote them.
    settings = ["-c", "core.autocrlf=false", "-c", "advice.detachedHead=false"]
    run_downloader(
        [
            "git",
            *settings,
            "clone",
            "--quiet",
            "--depth=1",
            f"--branch=v{SAMPLES_VERSION}",
            REPOSITORY,
            clone,
        ],
        scratch,
        lambda _: _show(clone / ".git", progress),
    )
    return clone


def _show(folder: Path, progress: Progress) -> None:
    progress.advance(_TASK, min(size_of(folder), _DOWNLOAD_BYTES - 1), _DOWNLOAD_BYTES)
