"""The calls about this machine: check it, equip it, and run a twin on it."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from pydantic import BaseModel

from upmass.api.keywords import spell_out_keywords
from upmass.builder import build_job
from upmass.core.board import BOARD, GPU_WINDOW
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError, UpmassError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.host import (
    SAMPLES,
    SAMPLES_VERSION,
    TOOLKIT_FOR_GPU,
    InstalledCuda,
    fetch_cuda,
    fetch_python36,
    find_tools,
    sandbox_problem,
    version_of,
)
from upmass.job import init_job
from upmass.operations import Ledger, Session, SharedLedger, find_satellites
from upmass.results import Downlink
from upmass.twin import BoardOptions, Inbox, Quirks, Twin, WindowRunner, has_gpu


class BoardKeywords(TypedDict, total=False):
    """What a twin's payloads use of this machine. `help(upmass.start_twin)` describes each."""

    python36: Path | str | None
    cuda: Path | str | None
    samples: Path | str | None
    capture: Path | str | None
    gpu: bool | None


class Finding(BaseModel):
    """What `doctor` found about one part of this machine.

    Attributes:
        name: The part, such as `token` or `sandbox`.
        state: A `warning` limits what can be done; an `error` stops a real flight.
        detail: What was found.
        hint: What to do about it.
        exit_status: What the command line exits with because of it.
    """

    name: str
    state: Literal["ok", "warning", "error"]
    detail: str
    hint: str = ""
    exit_status: int = 0


@disk_errors()
@spell_out_keywords(BoardOptions)
def start_twin(
    satellites: Sequence[str] = ("FM1", "FM2", "FM3"),
    *,
    port: int = 0,
    folder: Path | str | None = None,
    inbox: Inbox | None = None,
    sandbox: bool | None = True,
    quirks: Quirks | None = None,
    settings: Settings | None = None,
    **board: Unpack[BoardKeywords],
) -> Twin:
    """Start a twin of the service, its bucket and its satellites on loopback.

    Args:
        satellites: The ids of its satellites.
        port: The port of its Tasking API. Default: a free one.
        folder: Where to keep the payloads' disks. Default: a temporary folder.
        inbox: A file or a folder to put in /inbox before each window, or a list of them.
        sandbox: Only False runs jobs outside the bubblewrap sandbox. With None, a machine that lacks the
            sandbox still serves the API, and raises the error when a window's command is due.
        quirks: How the service behaves where Spire's documents are silent.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        python36: A Python 3.6 for the payload. Default: the settings', else `install_python36`'s.
        cuda: A CUDA toolkit's folder. Default: the settings', else `install_cuda`'s.
        samples: A folder of NVIDIA's CUDA samples. Default: the settings', else `install_cuda`'s.
        capture: A file that stands in for what the sensor records.
        gpu: Whether kernels run on this machine's GPU. Default: they do if there is one.

    Returns:
        The twin. Use it in a `with`, which stops it.

    Raises:
        InputError: A path is wrong, the port is taken, or this machine cannot make the sandbox.
    """
    settings = settings or Settings()
    tools = find_tools(settings)
    board["python36"] = board.get("python36") or tools.python36
    board["cuda"] = board.get("cuda") or tools.cuda
    board["samples"] = board.get("samples") or tools.samples
    options = BoardOptions(settings.cache, sandbox, bubblewrap=tools.bubblewrap, **board)
    return Twin(options, satellites=satellites, port=port, folder=folder, inbox=inbox, quirks=quirks)


@disk_errors()
def install_python36(*, settings: Settings | None = None, progress: Progress = SILENT) -> Path:
    """Put the board's Python 3.6 and bash 4.4 where rehearsals find them, and bubblewrap if there is none.

    They come from conda-forge. If they are installed already, the network is not used.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: A listener for notes and progress.

    Returns:
        The path of that Python.

    Raises:
        InputError: There are no packages for this kind of machine, or the disk is full or read-only.
        ServiceError: A download failed.
    """
    settings = settings or Settings()
    python = fetch_python36(settings, progress)
    _note_if_overridden("python36", settings.python36, python, progress)
    return python


@disk_errors()
def install_cuda(*, settings: Settings | None = None, progress: Progress = SILENT) -> InstalledCuda:
    """Put nvcc, gcc 7, make and NVIDIA's samples in the cache, where rehearsals find them.

    cuBLAS, cuFFT and cuRAND come as headers, and also as libraries if this machine has an NVIDIA GPU. If all
    is installed already, the network is not used.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: A listener for notes and progress.

    Returns:
        The folders of the toolkit and of the samples.

    Raises:
        InputError: This machine is not Linux on x86-64, or the disk is full or read-only.
        ServiceError: A download failed. If it was the samples', nvcc stays installed.
    """
    settings = settings or Settings()
    installed = fetch_cuda(settings, progress, gpu=has_gpu())
    _note_if_overridden("cuda", settings.cuda, installed.cuda, progress)
    _note_if_overridden("samples", settings.samples, installed.samples, progress)
    return installed


def _note_if_overridden(setting: str, named: Path | None, installed: Path, progress: Progress) -> None:
    if named not in (None, installed):
        progress.note(
            f"Rehearsals go on using {named}, because the setting UPMASS_{setting.upper()} names it."
        )


@disk_errors()
def doctor(*, settings: Settings | None = None) -> list[Finding]:
    """Try the token, the bucket, the ledger, any store, the compiler, the tools for rehearsals and the GPU.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.

    Returns:
        A finding for each part. A part that does not work is a finding, and raises no error.
    """
    settings = settings or Settings()
    needed = {"token": _token, "bucket": _bucket, "ledger": _ledger}
    needed |= {"store": _store} if settings.store else {}
    useful = {"compiler": _compiler, "sandbox": _sandbox, f"Python {BOARD.python}": _python36}
    useful |= {"nvcc": _nvcc, "samples": _samples, "GPU": _gpu}
    return [_try(name, test, settings, name in needed) for name, test in (needed | useful).items()]


def _try(name: str, test: Callable[[Settings], str], settings: Settings, needed: bool) -> Finding:
    try:
        with disk_errors():
            return Finding(name=name, state="ok", detail=test(settings))
    except UpmassError as error:
        return Finding(
            name=name,
            state="error" if needed else "warning",
            detail=error.message,
            hint=error.hint,
            exit_status=error.exit_status * needed,
        )


def _token(settings: Settings) -> str:
    found = find_satellites(Session(settings).client, "all", [GPU_WINDOW])
    return f"{settings.api_url} lets it task {', '.join(satellite.id for satellite in found)}."


def _bucket(settings: Settings) -> str:
    found = Downlink(settings).satellites()
    return f"{settings.downlink} can be listed, and has {', '.join(found) or 'nothing yet'}."


def _ledger(settings: Settings) -> str:
    with Ledger(settings) as ledger:
        return f"{ledger.path} has {len(ledger.runs())} runs."


def _store(settings: Settings) -> str:
    with Session(settings, dry_run=True).unsynced_ledger() as ledger:
        assert isinstance(ledger, SharedLedger)
        ledger.read_store()
        ledger.store.check_access()
        return f"{settings.store} can be listed, read and written, and honours conditional writes."


def _compiler(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        init_job(Path(scratch, "job"))
        shutil.rmtree(Path(scratch, "job", "compiled"))
        kernels = build_job(Path(scratch, "job"), Path(scratch, "cache")).kernels
    return f"It compiled a kernel to {len(kernels[0].ptx):,} bytes of PTX for {BOARD.sm}."


def _sandbox(settings: Settings) -> str:
    bubblewrap = find_tools(settings).bubblewrap
    if problem := sandbox_problem(bubblewrap):
        raise InputError(problem, "Until then, `rehearse` needs --no-sandbox.")
    assert bubblewrap
    return f"bubblewrap {version_of(bubblewrap)} works: {bubblewrap}."


def _python36(settings: Settings) -> str:
    python = find_tools(settings).python36
    if python is None:
        raise InputError(
            "Rehearsals use this machine's Python.", "`upmass install-python36` gets the board's."
        )
    WindowRunner(
        BoardOptions(settings.cache, python36=python, gpu=False)
    )  # this refuses any version but the board's
    program = python / "bin" / "python3" if python.is_dir() else python
    return f"Rehearsals use {_versions({'Python': program, 'bash': program.with_name('bash')})}: {python}."


def _nvcc(settings: Settings) -> str:
    cuda = find_tools(settings).cuda
    if cuda is None:
        raise InputError("Rehearsals cannot build CUDA programs.", "`upmass install-cuda` gets nvcc.")
    if not (cuda / "bin" / "nvcc").is_file():
        raise InputError(f"{cuda} has no bin/nvcc.", "Correct or unset UPMASS_CUDA.")
    if not settings.cuda and has_gpu() and not TOOLKIT_FOR_GPU.is_current(settings.home):
        raise InputError(
            "nvcc was installed without the libraries for this machine's GPU.",
            "`upmass install-cuda` adds them.",
        )
    programs = {"nvcc": "nvcc", "gcc": "x86_64-conda-linux-gnu-g++", "make": "make"}
    return (
        f"Rehearsals use {_versions({name: cuda / 'bin' / file for name, file in programs.items()})}: {cuda}."
    )


def _samples(settings: Settings) -> str:
    samples = find_tools(settings).samples
    if samples is None:
        raise InputError("Rehearsals lack NVIDIA's samples.", "`upmass install-cuda` gets them.")
    if not samples.is_dir():
        raise InputError(f"{samples} is not a folder.", "Correct or unset UPMASS_SAMPLES.")
    if samples != settings.home / SAMPLES.folder:
        return f"Rehearsals use {samples}."
    return f"Rehearsals use NVIDIA's {SAMPLES_VERSION} samples, laid out as on the board: {samples}."


def _versions(programs: dict[str, Path]) -> str:
    return ", ".join(f"{name} {version_of(path)}" for name, path in programs.items() if path.exists())


def _gpu(settings: Settings) -> str:
    return (
        "Rehearsals use this machine's GPU."
        if has_gpu()
        else "There is none, so rehearsals use the emulator."
    )
