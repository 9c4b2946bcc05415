"""Lets only one command at a time change things on the service.

A file lock ensures that on one machine, and the store's lease does across a team: see `ledger/shared.py`.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import filelock

from upmass.core.errors import InputError
from upmass.core.home import make_private
from upmass.operations.ledger import Ledger, SharedLedger, StoreChangedError
from upmass.operations.session import Session

T = TypeVar("T")

# The holder renews its lease by writing to the store before and after each request. After this long with no
# write, the lease expires.
LEASE_SECONDS = 30
_SLOWEST_POLL_SECONDS = 8
_PLANS_TRIED = 20


def run_with_lease(session: Session, work: Callable[[Ledger], T]) -> T:
    """Call `work`, which must plan, then call the ledger's `acquire_lease`, and only then change things.

    It plans without the lease, because it may wait for the user. If another machine changes the store
    meanwhile, the plan is out of date and `work` is called again.
    """
    with _machine_lock(session), session.unsynced_ledger() as ledger:
        return _retry_if_store_changed(session, ledger, work)


@contextlib.contextmanager
def leased_ledger(session: Session) -> Iterator[Ledger]:
    """A ledger with the lease, for a command that needs no plan. Without a store, it takes no lock."""
    alone = _machine_lock(session) if session.settings.store else contextlib.nullcontext()
    with alone, reacquire_lease(session) as ledger:
        yield ledger


@contextlib.contextmanager
def reacquire_lease(session: Session) -> Iterator[Ledger]:
    """A ledger with the store's lease, for a command that already holds this machine's lock."""
    with session.unsynced_ledger() as ledger:
        _retry_if_store_changed(session, ledger, lambda ledger: ledger.acquire_lease())
        yield ledger


def _retry_if_store_changed(session: Session, ledger: Ledger, work: Callable[[Ledger], T]) -> T:
    for _ in range(_PLANS_TRIED - 1):
        _wait_for_lease(session, ledger)
        with contextlib.suppress(StoreChangedError):
            return work(ledger)
        session.progress.note("Another machine has just changed the store, so this is planned again.")
    _wait_for_lease(session, ledger)
    return work(ledger)


def _wait_for_lease(session: Session, ledger: Ledger) -> None:
    """Read the store, and wait until any other machine's lease is released or has expired."""
    if not isinstance(ledger, SharedLedger):
        return
    ledger.read_store()
    store, silence, pause = ledger.store, 0.0, 0.5
    if ledger.is_leased_elsewhere and store.age < LEASE_SECONDS and not session.dry_run:
        session.progress.note("Waiting for a command on another machine to finish.")
    while ledger.is_leased_elsewhere and not session.dry_run:
        if max(silence, store.age) >= LEASE_SECONDS:
            session.progress.note(
                "A command on another machine has stopped responding, so this one takes over."
            )
            return
        before = store.head.revision
        session.client.sleep(pause)
        ledger.read_store()
        silence = silence + pause if store.head.revision == before else 0
        pause = min(2 * pause, _SLOWEST_POLL_SECONDS)


@contextlib.contextmanager
def _machine_lock(session: Session) -> Iterator[None]:
    """The operating system releases this lock if the process dies."""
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
