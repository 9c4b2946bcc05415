"""Strikes faults: the twin's own, and those that need a hand inside the client's process.

The client's clock is the twin's, so that a pause or a timeout costs no real time. A kill is an exception that
nothing outlives: after it, no thread can make a request, write to the ledger or tell the user anything.
"""

import collections
import functools
import json
import random
import sqlite3
import threading

from campaign.shortcuts import plain_exchange
from upmass.core.clock import Clock
from upmass.core.times import DAY, HOUR
from upmass.operations import Dependencies
from upmass.operations.store import Objects, TeamStore
from upmass.tasking import TaskingClient
from upmass.tasking.exchange import NoReply, Reply, exchange
from upmass.twin import faults as twin_faults

TIMEOUT = 15
CUT_MARK = "cut-the-power"


class Killed(BaseException):
    pass


class Faults:
    """Each rate is the share of chances that a fault takes. All are 0 to begin with."""

    def __init__(self, twin, seed):
        self.twin = twin
        self.network = self.refusal = self.orbit = self.s3 = 0.0
        self.through_requests = False
        """Requests go through the product's `exchange`, instead of a quicker one."""
        self.least_sleep = 0
        self.cut_off = set()
        """The ids of the windows that a list has left out because it was cut short."""
        self.refused = set()
        """The arguments of the windows that were refused, among which are their runs' ids."""
        self.struck = collections.Counter()
        self.kill_at = None
        """Which of a command's requests and ledger writes, counting each one's before and after."""
        self.in_flight = False
        """The kill waits for the next POST to leave, which then lands a moment later."""
        self.rival_at, self.rival = None, None
        """At that request of a command, to the service or the store, another machine runs `rival`."""
        self.stalled_uploads = set()
        """The paths of the uploads that were on their way throughout a rival's command."""
        self.around = lambda name, call, *arguments: call(*arguments)
        """It makes each call of the client's `book`, `upload` and `cancel`, so a scene can interfere."""
        self.after_ledger_write = lambda connection: None
        self.on_moment = lambda: None
        """It is called at each moment at which a kill could strike."""
        self.dead = self.in_rival = False
        self._moments = self._requests = 0
        self._clock = 0.0
        self.held = []
        """The requests that are still on their way, each with the time when it lands."""
        self._lock = threading.RLock()
        # A stream for each satellite and kind, so that the order of threads changes little.
        self._stream = functools.cache(lambda *key: random.Random(f"{seed} {key}"))
        self._planned = {}
        twin.faults.on_request = lambda method, path: self._planned.pop((method, path), None)
        twin.faults.on_booking = self._on_booking
        twin.faults.on_upload = self._on_upload
        twin.faults.on_window = self._on_window
        twin.faults.on_file = self._on_file
        twin.faults.on_s3 = self._on_s3

    def dependencies(self):
        """The clock, client, ledger and store through which faults strike."""
        faults = self

        class Client(TaskingClient):
            def book(self, request):
                return faults.around("book", super().book, request)

            def upload(self, *arguments):
                return faults.around("upload", super().upload, *arguments)

            def cancel(self, window_id):
                return faults.around("cancel", super().cancel, window_id)

        class Connection(sqlite3.Connection):
            """The ledger makes each write in a `with` block of its connection."""

            def __enter__(self):
                faults._moment("kill before a ledger write")
                return super().__enter__()

            def __exit__(self, kind, error, trace):
                super().__exit__(kind, error, trace)
                if not error:
                    faults.after_ledger_write(self)
                    faults._moment("kill after a ledger write")

        class MortalObjects(Objects):
            def replace(self, *arguments):
                faults._meet_rival()
                faults._moment("kill before a write to the store")
                etag = super().replace(*arguments)
                faults._moment("kill after a write to the store")
                return etag

        return Dependencies(
            clock=Clock(lambda: self.twin.now, lambda: self._clock, self.sleep),
            client=functools.partial(Client, send=self._exchange),
            connection=Connection,
            # With so few rows in the head, even these short stories fill segments.
            store=lambda settings: TeamStore(MortalObjects(settings), recent_rows=5),
        )

    def kill(self):
        self.dead = True
        raise Killed

    def new_process(self):
        self.dead, self._moments, self._requests = False, 0, 0

    def _meet_rival(self):
        """This command stands still, as a slow one does, for as long as the rival's takes."""
        self._requests += 1
        if self.rival_at is not None and self._requests > self.rival_at and not self.dead:
            own = self.kill_at, self.in_flight, self._moments
            self.rival_at = self.kill_at = None
            self.struck["simultaneous deploy"] += 1
            self.in_rival = True
            self.rival()
            self.in_rival = False
            self.dead, (self.kill_at, self.in_flight, self._moments) = False, own
            return True
        return False

    def check_alive(self):
        if self.dead:
            raise Killed

    def sleep(self, seconds):
        """Time passes for the client, and requests that were held up reach the service."""
        with self._lock:
            until = self._clock + max(seconds, self.least_sleep)
            self.held.sort(key=lambda request: request[0])
            while self.held and self.held[0][0] <= until:
                at, send = self.held.pop(0)
                self._advance_to(at)
                send()
            self._advance_to(until)

    def _advance_to(self, clock):
        self.twin.advance(clock - self._clock)
        self._clock = clock

    def _moment(self, name, posting=False):
        with self._lock:
            self.check_alive()
            self.on_moment()
            self._moments += 1
            if self.kill_at is not None and self._moments > self.kill_at and (posting or not self.in_flight):
                self.struck[name] += 1
                self.kill()

    def _exchange(self, method, url, timeout, **arguments):
        send = functools.partial(
            exchange if self.through_requests else plain_exchange, method, url, timeout, **arguments
        )
        if self._meet_rival() and method == "POST" and url.endswith("/upload"):
            self.stalled_uploads.add(arguments["params"]["destination_path"])
        with self._lock:
            flying = self.in_flight and method == "POST" and not self.dead
            try:
                self._moment("kill with a POST in flight" if flying else "kill before a request", flying)
            except Killed:
                if flying:
                    self.held = [(self._clock + 2, each) for _, each in [*self.held, (0, send)]]
                raise
        satellite = (arguments.get("params") or arguments.get("json") or {}).get("satellite_id")
        rng = self._stream("request", satellite)
        fault = self._request_fault(rng) if rng.random() < self.network else None
        if fault == "timeout":
            with self._lock:
                self.check_alive()
                if method != "GET":
                    self.held.append((self._clock + rng.uniform(0, 2.5 * TIMEOUT), send))
                self.sleep(TIMEOUT)
            reply = NoReply(f"no answer came within {TIMEOUT} s", sent=True)
        else:
            # One at a time, so that the twin gives the fault to the request that it was drawn for.
            with self._lock:
                self._planned = {(method, url.removeprefix(self.twin.url)): fault}
                reply = send()
                if self.twin.quirks.list_limit and url.endswith("/windows"):
                    self._note_cut(satellite, reply)
        self._moment("kill after a request")
        return reply

    def _note_cut(self, satellite, reply):
        if isinstance(reply, Reply) and reply.text.startswith('{"data": ['):
            shown = {entry["id"] for entry in json.loads(reply.text)["data"]}
            if len(shown) == self.twin.quirks.list_limit:
                windows = (w for w in self.twin.history.windows if w.satellite_id == satellite)
                self.cut_off |= {w.id for w in windows if w.end > self.twin.now} - shown

    def _request_fault(self, rng):
        effect = rng.random() < 0.5
        return self._pick(
            rng,
            {
                "lost request": twin_faults.LostRequest(),
                "lost reply": twin_faults.LostReply(),
                "429": twin_faults.Throttled(rng.choice([None, 1, 30, 600])),
                "5xx": twin_faults.ServerError(rng.choice([500, 503, 504]), effect),
                "HTML page": twin_faults.HtmlPage(rng.choice([200, 502]), effect),
                "slow answer": twin_faults.Slow(0.005),
                "timeout, landing late": "timeout",
            },
        )

    def _pick(self, rng, faults):
        name = rng.choice(list(faults))
        self.struck[name] += 1
        return faults[name]

    def _on_booking(self, request):
        rng = self._stream("booking", request.satellite_id)
        if rng.random() < self.refusal:
            self.refused.update(request.parameters["user_command"]["executable_arguments"])
            return self._pick(rng, {"refused slot": twin_faults.RefusedSlot()})
        return None

    def _in_orbit(self, rng, faults):
        return self._pick(rng, faults) if rng.random() < self.orbit else None

    def _on_upload(self, upload):
        rng = self._stream("upload", upload.satellite_id)
        return self._in_orbit(
            rng,
            {
                "late upload": twin_faults.HeldBack(rng.uniform(4 * HOUR, 2 * DAY)),
                "reordered upload": twin_faults.Reordered(),
                "upload never delivered": twin_faults.NeverDelivered(),
                "failed upload": twin_faults.Failed(rng.choice(["FAILED", "EXPIRED"])),
                "upload lost on board": twin_faults.LostOnBoard(),
                "damaged upload": twin_faults.Damaged(rng.random(), truncated=rng.random() < 0.3),
            },
        )

    def _on_window(self, window):
        rng = self._stream("window", window.satellite_id)
        persist = self.twin.root(window.satellite_id, window.payload) / "persist"
        (persist / CUT_MARK).unlink(missing_ok=True)
        if any(persist.glob("upmass/cache/*")) and self._in_orbit(rng, {"cache damaged on board": True}):
            damage_cache(persist)
        faults = {
            "skipped window": twin_faults.Skipped(),
            "power cut": twin_faults.PowerCut(rng.random() / 5),
        }
        if window.payload == "SABERTOOTH":
            faults["power cut in a step"] = CUT_MARK
        fault = self._in_orbit(rng, faults)
        if fault == CUT_MARK:
            # The job's script sees this and kills the runner, which ends every process of the window.
            (persist / CUT_MARK).touch()
            return None
        return fault

    def _on_file(self, file):
        rng = self._stream("file", file.window.satellite_id)
        late = twin_faults.Late(rng.uniform(4 * HOUR, 4 * DAY))
        denied = twin_faults.Denied(rng.choice(["AccessDenied", "InvalidObjectState"]))
        return self._in_orbit(
            rng, {"late file": late, "repeated file": twin_faults.Repeated(), "denied object": denied}
        )

    def _on_s3(self, method, key):
        # Keys hold random run ids, so the stream is chosen by the method alone.
        rng = self._stream("s3", method)
        if rng.random() >= self.s3:
            return None
        return self._pick(
            rng,
            {
                "S3: 5xx": twin_faults.S3Error(),
                "S3: SlowDown": twin_faults.SlowDown(),
                "S3: dropped connection": twin_faults.S3Dropped(),
                "S3: download cut": twin_faults.S3Dropped(midway=True),
            },
        )


def damage_cache(persist):
    """The files still parse and run, so only their hashes can tell."""
    for file in persist.glob("upmass/cache/*"):
        file.write_bytes(file.read_bytes() + b"\n")
