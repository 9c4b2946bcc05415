"""What a satellite has or is about to get, from the service's list, the ledger and the results.

A mistake here can waste uplink or a window, but cannot run the wrong code, as the board checks every hash.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from upmass.builder import Release, runtime_hashes
from upmass.operations.ledger import Ledger, Outcome
from upmass.operations.runs import Run
from upmass.operations.uplink import names
from upmass.operations.uplink.listing import UploadQueue
from upmass.tasking import Upload

# A loader that fails its own hash check reports `lacking == [""]`, and checks no other file.
_DAMAGED_LOADER = [""]


@dataclass
class KnownUpload:
    """An upload that is on board or on its way."""

    payload: str
    name: str
    provides: dict[str, str]
    """Maps the hash of each file in it to the hash of its delta's base, or to "" if it is sent whole."""
    arrived: bool
    posted_at: float | None = None
    """None for another machine's upload, of which only the label is known."""
    uploaded_at: float | None = None


class Inventory:
    """Which files one satellite has on board, which it can expect, and which uploads cannot be trusted."""

    def __init__(
        self,
        ledger: Ledger,
        satellite_id: str,
        listing: list[Upload],
        release: Release | None,
        now: float,
        resend_before: float | None = None,
    ) -> None:
        """With `resend_before`, nothing that was sent before that time is relied on."""
        self._ledger = ledger
        self._sent = {(sent.payload, sent.name): sent for sent in ledger.uploads(satellite_id)}
        self._runs = {run.run_id: run for run in ledger.runs(satellite_id)}
        self._outcomes = sorted(ledger.outcomes(satellite_id), key=lambda outcome: outcome.ran_at)
        self.states = names.listed_states(listing, satellite_id)
        self.unreliable = {name for outcome in self._outcomes for name in outcome.damaged + outcome.missing}
        self.unreliable |= self._silent_loaders()
        self._seen = self._seen_on_board()
        own = [upload for upload in listing if upload.satellite_id == satellite_id]
        self._queue = UploadQueue(own, list(self._sent.values()), self._seen, now)
        self.suspect = {name: state for name, state in self._queue.suspect.items() if names.is_ours(name)}
        """By name, the undocumented state of each upload that is therefore not relied on."""
        self.unreliable |= self.suspect.keys()
        self.taken = {name for _, name in self.states} | self.unreliable
        self.taken |= {sent.name for sent in self._sent.values() if sent.accepted}

        self._known = list(self._gather(release))
        if resend_before is not None:
            self.unreliable |= {k.name for k in self._known if (k.posted_at or 0) < resend_before}
        self._known = [known for known in self._known if known.name not in self.unreliable]
        self._confirmed: set[str] = set()
        # The releases that were verified complete since a result last reported missing files, or None if no
        # result has ever reported any.
        self._whole_since_loss: set[str] | None = None
        for outcome in self._outcomes:
            if outcome.lacking == _DAMAGED_LOADER:
                self._whole_since_loss = set()
            elif outcome.lacking:
                # The loader searched every upload, so this overrules what earlier results showed.
                for known in self._known:
                    _discount_lost_files(known, outcome, self._confirmed)
                self._confirmed, self._whole_since_loss = set(), set()
            elif outcome.unpacked:
                self._confirmed |= set(self._hashes(outcome.release, release).values())
                if self._whole_since_loss is not None:
                    self._whole_since_loss.add(outcome.release)
        if resend_before is not None:
            self._confirmed = set()
        self.on_board = _decodable(self._confirmed, [known for known in self._known if known.arrived])
        """The files that have arrived, and so may be the base of a delta."""
        self.expected = _decodable(self._confirmed, self._known)
        """The files that need not be sent again: those on board, and those on their way."""

    def may_lack(self, release_id: str) -> bool:
        """Whether a result found files lacking, and no later one has shown this release to be whole."""
        return self._whole_since_loss is not None and release_id not in self._whole_since_loss

    def needs_repair(self, run: Run) -> bool:
        """Whether a booked run may lack files that a deploy can still send."""
        return self.may_lack(run.release) or not self.suspect.keys().isdisjoint(run.awaits)

    def _hashes(self, release_id: str, current: Release | None) -> dict[str, str]:
        if current and current.id == release_id:
            return {path: key for key, (path, _) in current.blobs.items()}
        return self._ledger.release_hashes(release_id)

    def _seen_on_board(self) -> set[str]:
        """The uploads that results show to have arrived, whatever the service lists."""
        seen = {name for outcome in self._outcomes for name in outcome.present}
        for outcome in self._outcomes:
            if run := self._runs.get(outcome.run_id):
                seen |= {slot.program for slot in run.slots}
        return seen

    def _gather(self, release: Release | None) -> Iterable[KnownUpload]:
        seen = self._seen
        for key, sent in self._sent.items():
            arrived = self.states.get(key) == "UPLOADED" or sent.uploaded_at is not None or sent.name in seen
            if arrived or key in self.states or (sent.accepted and names.is_ours(sent.name)):
                yield KnownUpload(*key, dict(sent.gives), arrived, sent.posted_at, sent.uploaded_at)

        foreign = {key: state for key, state in self.states.items() if key not in self._sent}
        # Another machine's pack may need any other as its base, so none counts as arrived until all have.
        arrived = all(state == "UPLOADED" or name in self.unreliable for (_, name), state in foreign.items())
        for (payload, name), state in foreign.items():
            label = names.label_of(name)
            if name.endswith(".pack"):
                own = [
                    key for path, key in self._hashes(label, release).items() if not path.startswith("lib/")
                ]
                yield KnownUpload(payload, name, dict.fromkeys(runtime_hashes(label) or own, ""), arrived)
            else:
                yield KnownUpload(payload, name, {}, state == "UPLOADED")

    def _silent_loaders(self) -> set[str]:
        """The loaders whose runs sent no result. A lost or damaged loader cannot report that itself."""
        answered = {outcome.run_id for outcome in self._outcomes}
        silent: set[str] = set()
        for run in sorted(self._runs.values(), key=lambda run: run.start):
            if run.run_id in answered:
                silent.discard(run.window.program)
            elif "overdue" in run.seen:
                # The window may only have been skipped, but resending the loader costs less than losing a
                # second window.
                silent.add(run.window.program)
        return silent

    def program(self, payload: str, content_hash: str) -> str | None:
        """The name of a usable copy of the loader or the capture script."""
        copies = [o for o in self._known if o.payload == payload and names.hash_of(o.name) == content_hash]
        # Take the latest copy, since whoever resent it may have known that the earlier one is bad.
        return max((known.name for known in copies), key=lambda name: (len(name), name), default=None)

    def packs_for(self, release: Release) -> list[str]:
        """The release's own pack, and those with any of its files that no result has shown on board.

        The run's result names each of these that is missing, so that any machine can tell what to send again.
        """
        return [
            known.name
            for known in self._known
            if release.id in known.provides
            or known.provides.keys()
            & (release.blobs.keys() - (self._confirmed if known.arrived else self.on_board))
            # Always await another machine's pack, since only a result that names it can reveal its loss.
            or (known.posted_at is None and known.provides.keys() & release.blobs.keys())
        ]

    def bases_for(self, path: str, job: str) -> Iterable[str]:
        """Earlier versions of a file that are on board: the same job's first, the newest first."""
        runs = sorted(self._runs.values(), key=lambda run: (run.job == job, run.deployed_at or 0))[::-1]
        for release_id in dict.fromkeys(run.release for run in runs):
            key = self._ledger.release_hashes(release_id).get(path)
            if key in self.on_board:
                yield key

    def pending(self, wanted: Iterable[str]) -> list[str]:
        """Those of these uploads that the service has not finished sending."""
        arrived = {known.name for known in self._known if known.arrived}
        return [name for name in wanted if name in self._queue.waiting and name not in arrived]

    def unconfirmed_for(self, run: Run) -> list[str]:
        """The run's uploads that the service accepted and does not list, and that no result has shown."""
        return [name for name in run.uploads if name in self._queue.unlisted and not self._is_confirmed(name)]

    def suspect_for(self, run: Run) -> dict[str, str]:
        """The state of each suspect upload that the run still depends on."""
        hashes = set(self._ledger.release_hashes(run.release).values())
        needed = [slot.program for slot in run.slots] if hashes and hashes <= self.expected else run.uploads
        return {name: self.suspect[name] for name in needed if name in self.suspect}

    def _is_confirmed(self, name: str) -> bool:
        return any(
            k.name == name and k.provides and k.provides.keys() <= self._confirmed for k in self._known
        )

    def pending_for(self, run: Run) -> list[str]:
        return self.pending(run.uploads)

    def queue(self, through: Iterable[str] | None = None) -> tuple[int, float]:
        """The bytes in the satellite's queue, and when the last of them (or of `through`) should be up."""
        return self._queue.estimate(through)


def _discount_lost_files(known: KnownUpload, outcome: Outcome, confirmed: set[str]) -> None:
    """Stop relying on an upload for the files that a result shows it did not provide."""
    present = known.name in outcome.present
    # If earlier results confirmed its files and it is now absent, it was lost. That holds only for an upload
    # from before this result, and not for one that was resent since.
    is_earlier = (
        known.name.endswith("-1.pack") if known.posted_at is None else known.posted_at < outcome.ran_at
    )
    if not present and is_earlier and known.provides and known.provides.keys() <= confirmed:
        known.provides = {}
    elif known.posted_at is None:
        # Another machine's upload may hold or need the lost files, so it is not used as a base.
        known.arrived = known.arrived and not known.provides
        # The upload is on board, but files that its label implies are missing, so none of its files is
        # trusted.
        if present and not known.provides.keys().isdisjoint(outcome.lacking):
            known.provides = {}
    elif not present and known.uploaded_at is not None and known.uploaded_at < outcome.ran_at:
        known.provides = {}
    elif present or known.posted_at < outcome.ran_at:
        known.provides = {key: base for key, base in known.provides.items() if key not in outcome.lacking}


def _decodable(confirmed: set[str], uploads: list[KnownUpload]) -> set[str]:
    """The files that the board can rebuild from the confirmed files and these uploads, applying deltas."""
    found = {"", *confirmed}
    while more := {key for known in uploads for key, base in known.provides.items() if base in found} - found:
        found |= more
    return found - {""}
