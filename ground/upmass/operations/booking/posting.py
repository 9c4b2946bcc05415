"""Makes a POST take effect exactly once, although the service has no idempotency key."""

import time
from collections.abc import Callable
from typing import TypeVar

from upmass.tasking import Refused, TaskingClient, Unconfirmed

T = TypeVar("T")

# The least time that a POST whose reply was lost gets to show in the list, before each new try.
_WAITS = (1, 2, 4, 8)
# A POST that timed out may still be queued in the service, so wait this many times as long as it took.
_PATIENCE = 2
# For a POST that an earlier process may have made just before it was killed.
_RESUME_WAIT = 3


def post_once(
    client: TaskingClient, post: Callable[[], T], look: Callable[[], T | None], in_doubt: bool = False
) -> T:
    """Call `post`. If its reply is lost, call `look` to find what it made before posting again.

    `in_doubt` says that an earlier process may have posted already.
    """
    if in_doubt and (found := _watch(client, look, _RESUME_WAIT)) is not None:
        return found
    for wait in _WAITS:
        began = time.monotonic()
        try:
            return post()
        except Unconfirmed as error:
            in_doubt, failure = True, error
            if (found := _watch(client, look, max(wait, _PATIENCE * (time.monotonic() - began)))) is not None:
                return found
        except Refused:
            # The refusal may be of a clash with our own earlier POST, which landed late.
            if in_doubt and (found := _watch(client, look, wait)) is not None:
                return found
            raise
    raise Unconfirmed(
        failure.message, "Run the same command again: it looks for what was done, and carries on."
    )


def _watch(client: TaskingClient, look: Callable[[], T | None], seconds: float) -> T | None:
    """Call `look` at growing intervals, until it finds something or the time is up."""
    waited = 0.0
    while (found := look()) is None and waited < seconds:
        pause = min(waited + 1, seconds - waited)
        client.sleep(pause)
        waited += pause
    return found
