"""`Twin`, which assembles the simulated service and gives the settings that point a client at it."""

import os
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Self

from pydantic import SecretStr

from upmass.core.board import GPU_PAYLOAD
from upmass.core.disk import disk_errors, require_room, scratch_folder
from upmass.core.errors import InputError
from upmass.core.settings import Settings
from upmass.tasking import Span
from upmass.twin.bucket import SimulatedBucket
from upmass.twin.gateway import Gateway
from upmass.twin.inbox import Inbox, inbox_sources
from upmass.twin.loopback import LoopbackServer
from upmass.twin.payload import BoardOptions, WindowRunner
from upmass.twin.quirks import Quirks
from upmass.twin.s3_gateway import S3Gateway
from upmass.twin.satellite import PAYLOADS, SimulatedSatellite
from upmass.twin.simulation import Simulation


class Twin:
    """A simulation of Spire's service on loopback: the Tasking API, an S3 bucket and satellites.

    It serves from construction, so use it in a `with` statement. Its payloads really execute what is
    uploaded, in a sandbox. Its clock moves only when it is advanced.

    Args:
        board: How windows are run on this machine.
        folder: Where to keep the payloads' disks. Default: a temporary folder.
        satellites: The satellites' ids.
        port: The API's port. Default: any free one.
        inbox: A file or folder that is copied into /inbox before each window, or a list of them.
        start: The clock's first time, in Unix seconds. Default: now.
        quirks: How the service behaves where Spire's documents are silent.

    Attributes:
        url: The Tasking API's address.
        token: The bearer token that the API requires.
        tle_url: The address that serves the satellites' TLEs.
        downlink: The bucket's address, as `s3://bucket/prefix`.
        store: The address of an empty bucket that a team can use as its store.
        s3_options: Keyword arguments that point `boto3.client("s3", ...)` at the bucket.
        faults: The faults to inject. See `upmass.twin.faults`.
        history: Every request, upload, window and downlinked file so far.

    Raises:
        InputError: An argument is unusable, or the port is taken.
    """

    @disk_errors()
    def __init__(
        self,
        board: BoardOptions,
        *,
        folder: Path | str | None = None,
        satellites: Sequence[str] = ("FM1", "FM2", "FM3"),
        port: int = 0,
        inbox: Inbox | None = None,
        start: float | None = None,
        quirks: Quirks | None = None,
    ) -> None:
        if isinstance(satellites, str):
            satellites = satellites.replace(",", " ").split()
        if not satellites or not all(re.fullmatch(r"\w[\w-]*", name, re.ASCII) for name in satellites):
            raise InputError(
                "The twin needs satellites named with letters, digits, - and _.", "For example FM1 and FM2."
            )
        sources, keeps_files = inbox_sources(inbox), folder is not None
        if folder and os.path.exists(folder) and not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder.", "Name a folder for the payloads' disks.")
        # Like Spire's tokens, it contains / and +, which shows up any client that mishandles them.
        self.token = f"twin/{secrets.token_hex(12)}+{secrets.token_hex(4)}"
        with ExitStack() as stack:
            if folder is None:
                folder = Path(stack.enter_context(scratch_folder("upmass-twin-")))
            Path(folder).mkdir(parents=True, exist_ok=True)
            require_room(Path(folder))
            bucket = SimulatedBucket()
            stack.callback(bucket.discard)
            began = int(time.time() if start is None else start)
            self._simulation = Simulation(
                satellites, began, Path(folder), WindowRunner(board), bucket, sources, keeps_files
            )
            self.quirks = quirks or Quirks()
            self._gateway = Gateway(self._simulation, self.token)
            stack.callback(self._gateway.close)
            api = LoopbackServer(self._gateway, port, lambda: self.now)
            stack.callback(api.close)
            s3 = LoopbackServer(S3Gateway(self._simulation, bucket))
            stack.callback(s3.close)
            self._stack = stack.pop_all()
        self.url = api.url
        self.tle_url = f"{api.url}/tle"
        self.downlink, self.store = bucket.url, bucket.store_url
        self.s3_options = {
            "endpoint_url": s3.url,
            "region_name": "us-east-1",
            "aws_access_key_id": "twin",
            "aws_secret_access_key": "twin",
        }
        self.faults = self._simulation.faults
        self.history = self._simulation.history

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def board(self) -> WindowRunner:
        """What runs the windows. Its `events` list their kills and failures."""
        return self._simulation.board

    @board.setter
    def board(self, board: WindowRunner) -> None:
        self._simulation.board = board

    @property
    def quirks(self) -> Quirks:
        """How the service behaves now. Change one of its fields, or assign another, which is copied."""
        return self._simulation.quirks

    @quirks.setter
    def quirks(self, quirks: Quirks) -> None:
        with self._simulation.lock:
            for field in fields(quirks):
                setattr(self._simulation.quirks, field.name, getattr(quirks, field.name))

    @property
    def now(self) -> float:
        """The simulated time, in Unix seconds."""
        return self._simulation.now

    def environment(self, store: bool = False) -> dict[str, str]:
        """Return the environment variables that point upmass or boto3 in another process at this twin.

        Args:
            store: Whether to use the twin's store. Otherwise there is none, whatever else is configured.
        """
        return {
            "UPMASS_API_URL": self.url,
            "UPMASS_TOKEN": self.token,
            "UPMASS_DOWNLINK": self.downlink,
            "UPMASS_STORE": self.store if store else "none",
            "UPMASS_TLE_URL": self.tle_url,
            "AWS_ENDPOINT_URL": self.s3_options["endpoint_url"],
            "AWS_ACCESS_KEY_ID": self.s3_options["aws_access_key_id"],
            "AWS_SECRET_ACCESS_KEY": self.s3_options["aws_secret_access_key"],
            "AWS_DEFAULT_REGION": self.s3_options["region_name"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def settings(self, home: Path | str, store: bool = False) -> Settings:
        """Return settings that point the library at this twin, overriding the environment's.

        Args:
            home: The folder for the ledger and the caches.
            store: Whether to use the twin's store. Otherwise there is none.
        """
        return Settings(
            token=SecretStr(self.token),
            api_url=self.url,
            downlink=self.downlink,
            store=self.store if store else "none",
            tle_url=self.tle_url,
            s3_options=self.s3_options,
            home=home,
        )

    def advance(self, seconds: float) -> None:
        """Move the clock forward, playing every contact and window on the way.

        Args:
            seconds: How far to move it, up to ten years.

        Raises:
            InputError: `seconds` is negative or too large, or a command is due and there is no sandbox.
        """
        self._simulation.advance(seconds)

    def advance_until_idle(self) -> None:
        """Move the clock until every upload is up, every window is past and every file is down.

        Raises:
            InputError: A command is due, and this machine cannot make the sandbox.
        """
        self._simulation.advance_until_idle()

    def settle(self) -> None:
        """Wait for the requests in flight, such as a slow one that its client has given up on."""
        self._gateway.settle()

    def reserve(self, satellite: str, start: float, end: float) -> None:
        """Make a gap in a satellite's availability, as another customer's booking would.

        Args:
            satellite: The satellite's id.
            start: The gap's start, in Unix seconds.
            end: The gap's end, in Unix seconds.

        Raises:
            InputError: The twin has no such satellite.
        """
        with self._simulation.lock:
            self._satellite(satellite).calendar.reserved.append(Span(start=int(start), end=int(end)))

    def root(self, satellite: str, payload: str = GPU_PAYLOAD) -> Path:
        """Return the folder that holds a payload's persist, inbox and outbox.

        Args:
            satellite: The satellite's id.
            payload: `SABERTOOTH`, `SDR` or `IPI`.

        Raises:
            InputError: The twin has no such satellite or payload.
        """
        if payload not in PAYLOADS:
            raise InputError(f"The twin has no payload {payload}.", f"It has {', '.join(PAYLOADS)}.")
        return self._satellite(satellite).disk(payload).root

    def _satellite(self, name: str) -> SimulatedSatellite:
        known = self._simulation.satellites
        if name not in known:
            raise InputError("The twin has no such satellite.", f"It has {', '.join(known)}.")
        return known[name]
