"""Makes the commands that change things on the service take turns, on one machine and across a team."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import filelock

from upmass.core.errors import InputError
from upmass.core.home import make_private
from upmass.operations.ledger import Ledger, OutdatedError, SharedLedger
from upmass.operations.session import Session

T = TypeVar("T")

# A command writes to the store before and after each request. One that is silent this long loses its turn.
SILENCE_SECONDS = 30
_SLOWEST_POLL_SECONDS = 8
_PLANS_TRIED = 20


def in_turn(session: Session, work: Callable[[Ledger], T]) -> T:
    """Call `work`, which plans, calls the ledger's `take_turn`, and then acts.

    Planning holds no turn, because it may wait for the user. If another machine acts meanwhile, `work` is
    called again.
    """
    with _alone_on_this_machine(session), session.unread_ledger() as ledger:
        return _until_in_time(session, ledger, work)


@contextlib.contextmanager
def acting(session: Session) -> Iterator[Ledger]:
    """The ledger for a command that acts at once. With no store, it need not wait for a deploy."""
    alone = _alone_on_this_machine(session) if session.settings.store else contextlib.nullcontext()
    with alone, next_turn(session) as ledger:
        yield ledger


@contextlib.contextmanager
def next_turn(session: Session) -> Iterator[Ledger]:
    """A ledger that has the team's turn, for a command that is already alone on this machine."""
    with session.unread_ledger() as ledger:
        _until_in_time(session, ledger, lambda ledger: ledger.take_turn())
        yield ledger


def _until_in_time(session: Session, ledger: Ledger, work: Callable[[Ledger], T]) -> T:
    for _ in range(_PLANS_TRIED - 1):
        _await_turn(session, ledger)
        with contextlib.suppress(OutdatedError):
            return work(ledger)
        session.progress.note("Another machine has just changed the store, so this is planned again.")
    _await_turn(session, ledger)
    return work(ledger)


def _await_turn(session: Session, ledger: Ledger) -> None:
    """Read the store, and return once no other machine is at work."""
    if not isinstance(ledger, SharedLedger):
        return
    ledger.read_store()
    store, silence, pause = ledger.store, 0.0, 0.5
    if ledger.is_held_elsewhere and store.age < SILENCE_SECONDS and not session.dry_run:
        session.progress.note("Waiting for a command on another machine to finish.")
    while ledger.is_held_elsewhere and not session.dry_run:
        if max(silence, store.age) >= SILENCE_SECONDS:
            session.progress.note(
                "A command on another machine has stopped unfinished. This one takes its turn."
            )
            return
        before = store.head.revision
        session.client.sleep(pause)
        ledger.read_store()
        silence = silence + pause if store.head.revision == before else 0
        pause = min(2 * pause, _SLOWEST_POLL_SECONDS)


@contextlib.contextmanager
def _alone_on_this_machine(session: Session) -> Iterator[None]:
    """The system frees the lock of a process that dies."""
    make_private(session.settings.home)
    lock = filelock.FileLock(session.settings.home / "deploy.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        session.progress.note("Waiting for another deploy on this machine to finish.")
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to {session.settings.home}: {error.strerror}.",
            "A deploy must record what it books. Set UPMASS_HOME to a folder that you can write to.",
        ) from None
    try:
        yield
    finally:
        lock.release()
