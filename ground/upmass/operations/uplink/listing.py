"""The state of uploads: the service's list, merged with the ledger's record of what it accepted."""

import posixpath
import re
from collections.abc import Callable, Iterable

from upmass.operations.ledger import Ledger, UploadEntry
from upmass.operations.uplink import names
from upmass.tasking import CONTACT_SECONDS, UPLINK_BYTES_PER_DAY, Refused, TaskingClient, Unauthorized, Upload

SECONDS_PER_BYTE = 86_400 / UPLINK_BYTES_PER_DAY
# The service lists no sizes, so an upload from another machine is assumed to be as large as a first deploy.
UNKNOWN_SIZE = 20_000
_DOCUMENTED = ("PENDING", "UPLOADING", "UPLOADED")
_FAILURE = re.compile("FAIL|ERR|ABORT|REJECT|CANCEL|DELET|EXPIRE", re.IGNORECASE)


def list_uploads(client: TaskingClient, note: Callable[[str], object] = lambda text: None) -> list[Upload]:
    """The service's list, or nothing if it has none, as on a virtual satellite."""
    try:
        return client.uploads()
    except (Refused, Unauthorized):
        # A gateway may answer 403 for a path that it does not serve. This second request raises if the token
        # is really at fault.
        client.satellites()
        note("The service gives no list of uploads, so only a result shows which are on board.")
        return []


def note_arrivals(ledger: Ledger, listing: list[Upload], now: float) -> None:
    """Remember what the service reports, as it may stop listing finished uploads."""
    states = {
        satellite: names.listed_states(listing, satellite) for satellite in {u.satellite_id for u in listing}
    }
    changed = []
    for sent in ledger.uploads():
        state = states.get(sent.satellite_id, {}).get((sent.payload, sent.name))
        if state and sent.uploaded_at is None and (state == "UPLOADED" or not sent.accepted):
            sent.accepted, sent.uploaded_at = True, now if state == "UPLOADED" else None
            changed.append(sent)
    if changed:
        ledger.save_uploads(*changed)


class UploadQueue:
    """One satellite's uploads that have yet to arrive. `arrived` names those that a result has shown."""

    def __init__(self, listing: list[Upload], sent: list[UploadEntry], arrived: set[str], now: float) -> None:
        self._now = now
        self._sent = {posixpath.join(names.FOLDER, entry.name): entry for entry in sent}
        done = {names.FOLDER + name for name in arrived}
        done |= {path for path, entry in self._sent.items() if entry.uploaded_at is not None}
        done |= {upload.destination_path for upload in listing if upload.status == "UPLOADED"}
        due, finish = {}, 0.0
        for path, entry in sorted(self._sent.items(), key=lambda item: item[1].posted_at):
            if path not in done:
                finish = max(finish, entry.posted_at) + entry.size * SECONDS_PER_BYTE
                due[path] = finish + CONTACT_SECONDS

        self.suspect: dict[str, str] = {}
        """By name, the state of each upload that cannot be relied on. An undocumented state counts as waiting
        until the upload is due, unless it reads as a failure."""
        self._waiting: list[tuple[str, str]] = []
        for upload in listing:
            path, state = upload.destination_path, upload.status
            if state in ("PENDING", "UPLOADING"):
                self._waiting.append((path, state))
            elif state not in _DOCUMENTED and path not in done:
                if due.get(path, 0) > now and not _FAILURE.search(state):
                    self._waiting.append((path, state))
                else:
                    self.suspect[path.removeprefix(names.FOLDER)] = state
        listed = {upload.destination_path for upload in listing}
        unlisted = [path for path in due if path not in listed and self._sent[path].accepted]
        self._waiting += [(path, "") for path in unlisted if due[path] > now]
        self.unlisted = {path.removeprefix(names.FOLDER) for path in unlisted}
        """The uploads that the service accepted and does not list. They are taken to arrive when due."""
        self.waiting = {path.removeprefix(names.FOLDER) for path, _ in self._waiting}

    def estimate(self, through: Iterable[str] | None = None) -> tuple[int, float]:
        """The bytes in the queue, and when the last of them (or of `through`) should be up."""
        wanted = None if through is None else {names.FOLDER + name for name in through}
        total = not_started = 0
        finish, answer = 0.0, self._now
        for path, state in self._waiting:
            sent = self._sent.get(path)
            size = sent.size if sent else UNKNOWN_SIZE
            total += size
            not_started += size * (state == "PENDING")
            finish = max(finish, sent.posted_at if sent else self._now) + size * SECONDS_PER_BYTE
            if wanted is None or path in wanted:
                answer = max(finish, self._now + not_started * SECONDS_PER_BYTE)
        return total, answer
