"""The twin as its users see it: the parts put together, and the settings that point a client at them."""

import os
import re
import secrets
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from pydantic import SecretStr

from upmass.core.errors import InputError
from upmass.core.settings import Settings
from upmass.tasking import Span
from upmass.twin.bucket import Bucket
from upmass.twin.gateway import Gateway
from upmass.twin.loopback import LoopbackServer
from upmass.twin.payload import Board, BoardOptions
from upmass.twin.satellite import PAYLOADS, Satellite
from upmass.twin.simulation import Simulation


class Twin:
    """A Tasking API and an S3 bucket on loopback, with satellites behind them. Use it in a `with`.

    The payloads' disks are in `folder`, else in a temporary one. `inbox`, a file or a folder, fills /inbox
    for each window. The clock begins at `start` (Unix seconds; by default, now) and moves only when told.
    """

    def __init__(
        self,
        board: BoardOptions,
        *,
        folder: Path | str | None = None,
        satellites: Sequence[str] = ("FM1", "FM2", "FM3"),
        port: int = 0,
        inbox: Path | str | None = None,
        start: float | None = None,
    ) -> None:
        if not satellites or not all(re.fullmatch(r"\w[\w-]*", name, re.ASCII) for name in satellites):
            raise InputError(
                "The twin needs satellites named with letters, digits, - and _.", "For example FM1 and FM2."
            )
        if inbox and not os.path.exists(inbox):
            raise InputError(f"{inbox} does not exist.", "Name the file or folder that /inbox should hold.")
        if folder and os.path.exists(folder) and not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder.", "Name a folder for the payloads' disks.")
        # Like Spire's, it has the characters that a careless client would fail to escape.
        self.token = f"twin/{secrets.token_hex(12)}+{secrets.token_hex(4)}"
        with ExitStack() as stack:
            if folder is None:
                scratch = tempfile.TemporaryDirectory(prefix="upmass-twin-", ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(scratch))
            bucket = Bucket()
            stack.callback(bucket.discard)
            began = int(time.time() if start is None else start)
            self._simulation = Simulation(
                satellites, began, Path(folder), Board(board), bucket, Path(inbox) if inbox else None
            )
            self._gateway = Gateway(self._simulation, self.token)
            stack.callback(self._gateway.close)
            api = LoopbackServer(self._gateway, port, lambda: self.now)
            stack.callback(api.close)
            s3 = bucket.start()
            stack.callback(s3.close)
            self._stack = stack.pop_all()
        self.url = api.url
        self.tle_url = f"{api.url}/tle"
        self.downlink = bucket.url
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
    def board(self) -> Board:
        return self._simulation.board

    @board.setter
    def board(self, board: Board) -> None:
        self._simulation.board = board

    @property
    def now(self) -> float:
        return self._simulation.now

    def environment(self) -> dict[str, str]:
        """The variables that point any client at this twin."""
        return {
            "UPMASS_API_URL": self.url,
            "UPMASS_TOKEN": self.token,
            "UPMASS_DOWNLINK": self.downlink,
            "UPMASS_TLE_URL": self.tle_url,
            "AWS_ENDPOINT_URL": self.s3_options["endpoint_url"],
            "AWS_ACCESS_KEY_ID": self.s3_options["aws_access_key_id"],
            "AWS_SECRET_ACCESS_KEY": self.s3_options["aws_secret_access_key"],
            "AWS_DEFAULT_REGION": self.s3_options["region_name"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def settings(self, home: Path | str) -> Settings:
        """Settings for this twin, whatever the environment says, with the ledger in `home`."""
        return Settings(
            token=SecretStr(self.token),
            api_url=self.url,
            downlink=self.downlink,
            tle_url=self.tle_url,
            s3_options=self.s3_options,
            home=home,
        )

    def advance(self, seconds: float) -> None:
        """Move the clock, playing every contact and window on the way."""
        self._simulation.advance(seconds)

    def advance_until_idle(self) -> None:
        """Move the clock until every upload is up, every window is past and every file is down."""
        self._simulation.advance_until_idle()

    def settle(self) -> None:
        """Wait for the requests in flight, such as a slow one that its client has given up on."""
        self._gateway.settle()

    def reserve(self, satellite: str, start: float, end: float) -> None:
        """Make a gap in the availability, as another customer's booking would."""
        with self._simulation.lock:
            self._satellite(satellite).calendar.reserved.append(Span(start=int(start), end=int(end)))

    def root(self, satellite: str, payload: str = "SABERTOOTH") -> Path:
        """The folder that holds a payload's persist, inbox and outbox."""
        if payload not in PAYLOADS:
            raise InputError(f"The twin has no payload {payload}.", f"It has {', '.join(PAYLOADS)}.")
        return self._satellite(satellite).disk(payload).root

    def _satellite(self, name: str) -> Satellite:
        known = self._simulation.satellites
        if name not in known:
            raise InputError("The twin has no such satellite.", f"It has {', '.join(known)}.")
        return known[name]
