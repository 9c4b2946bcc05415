"""Makes a POST take effect exactly once, although the service has no idempotency key."""

from collections.abc import Callable
from typing import TypeVar

from upmass.core.times import utc
from upmass.operations.known_windows import KnownWindows
from upmass.tasking import Refused, TaskingClient, Unconfirmed, Window, WindowRequest

T = TypeVar("T")

# After a lost reply, the minimum seconds to wait for the POST's effect to be listed, before each retry.
_WAITS = (1, 2, 4, 8)
# A POST that timed out may still be queued in the service, so wait this many times as long as it took.
_TIMEOUT_FACTOR = 2
# The seconds to wait for a POST that an earlier process may have sent just before it was killed.
_RESUME_WAIT = 3
# The extra seconds to wait when the POST seems to have worked, but the list does not show it yet.
_LIST_WAIT = 15


class UnlistedWindowError(Unconfirmed):
    """A window may be booked, and the service does not list it."""


def post_once(
    client: TaskingClient,
    post: Callable[[], T],
    check: Callable[[], T | None],
    in_doubt: bool = False,
    seems_done: Callable[[], bool] = lambda: False,
    after_waiting: Callable[[], None] = lambda: None,
) -> T:
    """Call `post`. If its reply is lost, call `check` to find what it made before posting again.

    `in_doubt` says that an earlier process may have posted already. If `seems_done` returns true, the list
    may only be lagging, so the search goes on for longer. `after_waiting` is called after each search that
    found nothing, and may raise to stop the next POST.
    """

    def search(seconds: float) -> T | None:
        found = poll(client, check, seconds)
        if found is None and seems_done():
            found = poll(client, check, _LIST_WAIT)
        if found is None:
            after_waiting()
        return found

    if in_doubt and (found := search(_RESUME_WAIT)) is not None:
        return found
    for wait in _WAITS:
        began = client.monotonic()
        try:
            return post()
        except Unconfirmed as error:
            in_doubt, failure = True, error
            if (found := search(max(wait, _TIMEOUT_FACTOR * (client.monotonic() - began)))) is not None:
                return found
        except Refused:
            # The service may refuse because our own earlier POST has arrived late and taken the slot.
            if in_doubt and (found := poll(client, check, wait)) is not None:
                return found
            raise
    raise Unconfirmed(
        failure.message, "Run the same command again: it finds what was done, and does the rest."
    )


def post_window(
    known: KnownWindows,
    request: WindowRequest,
    find: Callable[[], Window | None],
    in_doubt: bool,
    run_id: str | None = None,
) -> Window:
    """Book a window exactly once. `find` looks for it in `known`. `Refused` means that it is not booked."""
    searched = False

    def check() -> Window | None:
        nonlocal searched
        searched = True
        known.refresh()
        return find()

    def post() -> Window:
        reply = known.client.book(request).model_dump(exclude_none=True)
        return Window(**request.model_dump() | {"state": "PENDING_SYNC"} | reply)

    def seems_done() -> bool:
        return not known.is_vacated(request, run_id)

    try:
        return post_once(known.client, post, check, in_doubt, seems_done, known.ledger.acquire_lease)
    except Refused:
        if not (searched and seems_done()):
            raise
        way_out = f"`upmass cancel {run_id}` gives it up" if run_id else "--again books another"
        raise UnlistedWindowError(
            f"upmass cannot tell whether the window at {utc(request.start)} is booked: the reply was lost,"
            " and the slot is now taken by something that the service does not list.",
            f"Run the same command later, when the list may show it; or {way_out}.",
        ) from None


def poll(client: TaskingClient, check: Callable[[], T | None], seconds: float) -> T | None:
    """Call `check` at growing intervals, until it finds something or the time is up."""
    waited = 0.0
    while (found := check()) is None and waited < seconds:
        pause = min(waited + 1, seconds - waited)
        client.sleep(pause)
        waited += pause
    return found
