"""Retries requests, turns their failures into errors, and tracks the service's clock."""

from collections.abc import Callable
from typing import Any, TypeVar

from upmass.core.clock import Clock
from upmass.core.errors import ServiceError
from upmass.tasking.bearer import BearerToken
from upmass.tasking.errors import Refused, Unauthorized, Unconfirmed, Unreachable
from upmass.tasking.exchange import NoReply, Reply, checked_url

T = TypeVar("T")

TWIN_HEADER = "Upmass-Twin"  # every reply from a twin has this header, and none from Spire does
FIRST_PAUSE_SECONDS = 0.2  # doubles with each try
MAX_FAILURES = 5
FAILING_SECONDS = 5.0  # slow failures get fewer tries, so that an outage is reported soon
MAX_WAIT_SECONDS = 120.0  # limits the sum of one call's pauses, whatever Retry-After asks for

CHECK_FIRST = (
    "It may have taken effect. Look at `upmass windows` or `upmass uploads` before sending it again."
)


class Transport:
    def __init__(
        self, url: str, token: str, timeout: float, clock: Clock, send: Callable[..., Reply | NoReply]
    ) -> None:
        self.url = checked_url(url)
        self.token = BearerToken(token)
        self._timeout = timeout
        self.clock, self._send = clock, send
        # The service's time, and the monotonic time at which it was read. They are stored as one tuple, so
        # that threads need no lock.
        self._reading: tuple[float, float] | None = None
        self._reading_is_stale = True
        self.is_twin = False

    def now(self) -> float:
        if self._reading_is_stale:
            self._once("GET", "/tasking/satellites")
        reading = self._reading
        return reading[0] + self.clock.monotonic() - reading[1] if reading else self.clock.time()

    def sleep(self, seconds: float) -> None:
        began = self.clock.monotonic()
        self.clock.sleep(seconds)
        if reading := self._reading:
            # A simulated sleep takes no real time. Add it to the last reading, so that the time advances even
            # if the service cannot be reached to read it again.
            self._reading = (reading[0] + max(0.0, seconds - (self.clock.monotonic() - began)), reading[1])
        self._reading_is_stale = True

    def _once(self, method: str, path: str, **arguments: Any) -> Reply | NoReply:
        outcome = self._send(method, self.url + path, self._timeout, auth=self.token, **arguments)
        self._reading_is_stale = False
        if isinstance(outcome, Reply) and TWIN_HEADER in outcome.headers:
            self.is_twin = True
        if isinstance(outcome, Reply) and (date := outcome.date):
            self._reading = (date, self.clock.monotonic())
        return outcome

    def call(self, method: str, path: str, read: Callable[[str], T], **arguments: Any) -> T:
        """Send a request, retrying where that is safe, and return `read` of the 2xx reply's text.

        `read` raises ValueError for a reply that it cannot use, which then counts as a failed try.
        """
        call = f"{method} {path}"
        tries, failures, failing_seconds, waited = 0, 0, 0.0, 0.0
        was_in_doubt = False
        while True:
            began = self.clock.monotonic()
            outcome = self._once(method, path, **arguments)
            if isinstance(outcome, NoReply):
                trouble, in_doubt, throttled, retry_after = outcome.reason, outcome.sent, False, 0.0
            else:
                throttled, retry_after = outcome.status == 429, outcome.retry_after
                trouble, in_doubt = self._describe(outcome), not throttled
                if 200 <= outcome.status < 300:
                    try:
                        return read(self.token.scrub_data(outcome.text))
                    except (ValueError, RecursionError) as error:
                        trouble = f"{self.token.excerpt(str(error))}; {trouble}"
                elif final_error := self._final_error(method, call, outcome):
                    if isinstance(final_error, Refused):
                        final_error.after_doubt = was_in_doubt
                    raise final_error
            if method == "POST" and in_doubt:
                raise Unconfirmed(f"The Tasking API did not confirm {call}: {trouble}.", CHECK_FIRST)

            pause = max(retry_after, FIRST_PAUSE_SECONDS * 2**tries)
            tries += 1
            was_in_doubt |= in_doubt
            if not throttled:
                failures += 1
                failing_seconds += self.clock.monotonic() - began
            gave_up = failures >= MAX_FAILURES or (failures > 1 and failing_seconds > FAILING_SECONDS)
            if gave_up or waited + pause > MAX_WAIT_SECONDS:
                hint = "Check the network and UPMASS_API_URL, or try again in a few minutes."
                if retry_after:
                    hint = f"It asks for a pause of {retry_after:.0f} s. Try again after that."
                elif self.url.startswith("http://127.0.0.1"):
                    hint += " If `upmass twin` has stopped, start it and paste its new `export` lines."
                raise Unreachable(f"The Tasking API at {self.url} is not serving {call}: {trouble}.", hint)
            self.sleep(pause)
            waited += pause

    def _describe(self, reply: Reply) -> str:
        body = self.token.excerpt(reply.text)
        return f"HTTP {reply.status} ({body})" if body else f"HTTP {reply.status}"

    def _final_error(self, method: str, call: str, reply: Reply) -> ServiceError | None:
        """The error for a reply that trying again would not change."""
        if reply.status in (401, 403):
            return Unauthorized(
                f"The Tasking API did not accept the token for {call}: {self._describe(reply)}.",
                "Check the token (the argument, or UPMASS_TOKEN), or ask Spire whether it is still valid.",
            )
        if 300 <= reply.status < 400:
            where = self.token.excerpt(reply.headers.get("Location", "nowhere"))
            # Some servers redirect after a successful POST, so it may have taken effect.
            return (Unconfirmed if method == "POST" else ServiceError)(
                f"The Tasking API answered {call} with a redirect to {where}, which was not followed.",
                "If the service has moved, set UPMASS_API_URL to its new address.",
            )
        if 400 <= reply.status < 500 and reply.status != 429 and (reply.status != 408 or method == "POST"):
            return Refused(
                f"The Tasking API refused {call}: {self._describe(reply)}.",
                "Change what it objects to. If it knows no such path, check UPMASS_API_URL.",
                reply.status,
            )
        return None
