"""Makes a POST take effect exactly once, although the service has no idempotency key."""

import time
from collections.abc import Callable
from typing import TypeVar

from upmass.core.times import utc
from upmass.operations.known_windows import KnownWindows
from upmass.tasking import Refused, TaskingClient, Unconfirmed, Window, WindowRequest

T = TypeVar("T")

# The least time that a POST whose reply was lost gets to show in the list, before each new try.
_WAITS = (1, 2, 4, 8)
# A POST that timed out may still be queued in the service, so wait this many times as long as it took.
_PATIENCE = 2
# For a POST that an earlier process may have made just before it was killed.
_RESUME_WAIT = 3
# For a list that may only be behind, as when the window's slot is now taken.
_LIST_WAIT = 15


class HiddenWindowError(Unconfirmed):
    """A window may be booked, and the service does not list it."""


def post_once(
    client: TaskingClient,
    post: Callable[[], T],
    look: Callable[[], T | None],
    in_doubt: bool = False,
    seems_done: Callable[[], bool] = lambda: False,
    after_waiting: Callable[[], None] = lambda: None,
) -> T:
    """Call `post`. If its reply is lost, call `look` to find what it made before posting again.

    `in_doubt` says that an earlier process may have posted already. `seems_done` says whether a POST may
    have taken effect though the list does not show it, which earns the list more time. `after_waiting` is
    called after each search that found nothing, and may raise to stop the next POST.
    """

    def search(seconds: float) -> T | None:
        found = watch(client, look, seconds)
        if found is None and seems_done():
            found = watch(client, look, _LIST_WAIT)
        if found is None:
            after_waiting()
        return found

    if in_doubt and (found := search(_RESUME_WAIT)) is not None:
        return found
    for wait in _WAITS:
        began = time.monotonic()
        try:
            return post()
        except Unconfirmed as error:
            in_doubt, failure = True, error
            if (found := search(max(wait, _PATIENCE * (time.monotonic() - began)))) is not None:
                return found
        except Refused:
            # The refusal may be of a clash with our own earlier POST, which landed late.
            if in_doubt and (found := watch(client, look, wait)) is not None:
                return found
            raise
    raise Unconfirmed(
        failure.message, "Run the same command again: it looks for what was done, and carries on."
    )


def post_window(
    known: KnownWindows,
    request: WindowRequest,
    find: Callable[[], Window | None],
    in_doubt: bool,
    run_id: str | None = None,
) -> Window:
    """Book a window once. `find` picks it from `known`. `Refused` means that it is surely not booked."""
    looked = False

    def look() -> Window | None:
        nonlocal looked
        looked = True
        known.refresh()
        return find()

    def post() -> Window:
        reply = known.client.book(request).model_dump(exclude_none=True)
        return Window(**request.model_dump() | {"state": "PENDING_SYNC"} | reply)

    def seems_done() -> bool:
        return not known.is_vacated(request, run_id)

    try:
        return post_once(known.client, post, look, in_doubt, seems_done, known.ledger.take_turn)
    except Refused:
        if not (looked and seems_done()):
            raise
        way_out = f"`upmass cancel {run_id}` gives it up" if run_id else "--again books another"
        raise HiddenWindowError(
            f"upmass cannot tell whether the window at {utc(request.start)} is booked: the reply was lost,"
            " and the slot is now taken by something that the service does not list.",
            f"Run the same command later, when the list may show it; or {way_out}.",
        ) from None


def watch(client: TaskingClient, look: Callable[[], T | None], seconds: float) -> T | None:
    """Call `look` at growing intervals, until it finds something or the time is up."""
    waited = 0.0
    while (found := look()) is None and waited < seconds:
        pause = min(waited + 1, seconds - waited)
        client.sleep(pause)
        waited += pause
    return found
