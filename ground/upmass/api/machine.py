"""The calls about this machine: check it, equip it, and run a twin on it."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from pydantic import BaseModel

from upmass.api.keywords import spell_out_keywords
from upmass.builder import build_job
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError, UpmassError
from upmass.core.progress import SILENT
from upmass.core.settings import Settings
from upmass.host import fetch_python36, find_tools, sandbox_problem
from upmass.job import init_job
from upmass.operations import Ledger, Session, SharedLedger, find_satellites
from upmass.results import Downlink
from upmass.twin import Board, BoardOptions, Quirks, Twin, has_gpu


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


@spell_out_keywords(BoardOptions)
def start_twin(
    satellites: Sequence[str] = ("FM1", "FM2", "FM3"),
    *,
    port: int = 0,
    folder: Path | str | None = None,
    inbox: Path | str | None = None,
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
        inbox: A file or a folder to put in /inbox before each window.
        sandbox: Whether to confine jobs with bubblewrap. None confines them where that is possible.
        quirks: How the service behaves where Spire's documents are silent.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        python36: A Python 3.6 for the payload. Default: the settings', else `install_python36`'s.
        cuda: A CUDA toolkit's folder, for jobs that build with nvcc.
        samples: A folder of NVIDIA's CUDA samples.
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


def install_python36(*, settings: Settings | None = None) -> Path:
    """Put the board's Python 3.6 and bash 4.4 where rehearsals find them, from conda-forge.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.

    Returns:
        The path of that Python.

    Raises:
        InputError: None of micromamba, mamba and conda is on the PATH.
        ServiceError: The packages could not be installed.
    """
    return fetch_python36(settings or Settings())


def doctor(*, settings: Settings | None = None) -> list[Finding]:
    """Try the token, the bucket, the ledger, any store, the compiler, the sandbox, Python 3.6 and the GPU.

    Args:
        settings: Where the service, the bucket and the ledger are. Default: the environment's.

    Returns:
        A finding for each part. A part that does not work is a finding, and raises no error.
    """
    settings = settings or Settings()
    needed = {"token": _token, "bucket": _bucket, "ledger": _ledger}
    needed |= {"store": _store} if settings.store else {}
    useful = {"compiler": _compiler, "sandbox": _sandbox, "Python 3.6": _python36, "GPU": _gpu}
    return [_try(name, test, settings, name in needed) for name, test in (needed | useful).items()]


def _try(name: str, test: Callable[[Settings], str], settings: Settings, needed: bool) -> Finding:
    try:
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
    with SharedLedger(settings, SILENT, shares=False) as ledger:
        ledger.read_store()
        ledger.store.try_out()
        return f"{settings.store} can be listed, read and written, and honours conditional writes."


def _compiler(settings: Settings) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        init_job(Path(scratch, "job"))
        shutil.rmtree(Path(scratch, "job", "compiled"))
        kernels = build_job(Path(scratch, "job"), Path(scratch, "cache")).kernels
    return f"It compiled a kernel to {len(kernels[0].ptx):,} bytes of PTX for sm_53."


def _sandbox(settings: Settings) -> str:
    if problem := sandbox_problem(find_tools(settings).bubblewrap):
        raise InputError(problem, "Until then, `rehearse` needs --no-sandbox.")
    return "bubblewrap works."


def _python36(settings: Settings) -> str:
    python = find_tools(settings).python36
    if python is None:
        raise InputError(
            "Rehearsals use this machine's Python.", "`upmass install-python36` gets the board's."
        )
    Board(BoardOptions(settings.cache, python36=python, gpu=False))  # it refuses any other version
    return f"Rehearsals use {python}."


def _gpu(settings: Settings) -> str:
    return (
        "Rehearsals use this machine's GPU."
        if has_gpu()
        else "There is none, so rehearsals use the CPU stand-in."
    )
