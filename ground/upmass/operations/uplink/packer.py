"""Work out the fewest bytes that give one satellite one release."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from upmass.builder import Release, capture_script, loader, runtime_label
from upmass.core.board import GPU_PAYLOAD
from upmass.core.errors import InputError
from upmass.operations.uplink import names
from upmass.operations.uplink.inventory import Inventory
from upmass.operations.uplink.pack import Encoded, TooLarge, encode, make_pack
from upmass.tasking import MAX_UPLOAD_BYTES, UPLINK_BYTES_PER_DAY
from upmass_onboard.loader import digest

LONG_UPLINK_DAYS = 7
# An upload creates its parent folders, but a copy between payloads might not. So this small file is uploaded
# to create `inputs/`.
_MARKER_LABEL, _MARKER = "inputs/marker", b"upmass\n"


def reads_inbox(release: Release) -> bool:
    """Whether the release takes its capture from /inbox. One stored by upmass 0.1 expects it in `inputs/`.

    The module `disk` tells them apart: it flies with every release since 0.2, and with none before. A key in
    the release's plan would do too, but would change the job's hash, so booked runs would not be recognised.
    """
    return "lib/upmass_onboard/disk.py" in release.files


@dataclass(frozen=True)
class FileSent:
    """One file of a release, and what it costs to send.

    Attributes:
        path: Its path in the job's folder on board.
        size: Its bytes on board.
        encoding: `xz`, `zlib`, `bsdiff4`, `xz-diff`, `zip` or `plain`; or, if nothing needs sending,
            `on board`, `queued` or `not needed`.
        sent: Its share of the bytes of the upload that carries it.
    """

    path: str
    size: int
    encoding: str
    sent: int


@dataclass(frozen=True)
class NewUpload:
    """A file that is about to be uploaded: a pack, the loader, the capture script or a folder's marker."""

    payload: str
    name: str
    data: bytes
    provides: dict[str, str]
    """For a pack: the hash of each file in it, and the hash of the base that it needs, or ""."""


@dataclass
class UploadPlan:
    """What to upload to one satellite, and the names of the uploads that its windows will use."""

    new: list[NewUpload] = field(default_factory=list)
    files: list[FileSent] = field(default_factory=list)
    loader: str = ""
    capture_script: str = ""
    packs: list[str] = field(default_factory=list)
    """The packs that a run of this release depends on and may find missing."""

    @property
    def size(self) -> int:
        return sum(len(upload.data) for upload in self.new)

    def without_uploads(self, why: str) -> "UploadPlan":
        """This plan with nothing left to send, and `why` shown as its files' encoding."""
        files = [replace(file, encoding=why, sent=0) if file.sent else file for file in self.files]
        return replace(self, new=[], files=files)


class Packer:
    """Plans the uploads of one release. Satellites that lack the same files share the compressing."""

    def __init__(self, release: Release, read_copy: Callable[[str], bytes | None] = lambda key: None) -> None:
        self.release = release
        self._read_copy = read_copy
        self._lock = threading.Lock()
        self._encoded: dict[tuple[str, str], Encoded] = {}
        self._packs: dict[tuple[Encoded, ...], bytes] = {}

    def plan(
        self,
        inventory: Inventory | None,
        *,
        capture: bool,
        loader_hash: str | None = None,
        fresh_loader: bool = False,
    ) -> UploadPlan:
        """Plan the uploads to one satellite. An `inventory` of None means that it has no files yet.

        `loader_hash` names an older loader to use if it is on board. With `fresh_loader`, the loader is sent
        again unless a copy is still on its way.
        """
        upload_plan = UploadPlan(packs=inventory.packs_for(self.release) if inventory else [])
        older = inventory and loader_hash and inventory.program(GPU_PAYLOAD, loader_hash)
        current = inventory and inventory.program(GPU_PAYLOAD, digest(loader()))
        reuse = not fresh_loader or bool(inventory and current and inventory.pending([current]))
        upload_plan.loader = older or self._program(
            upload_plan, inventory, GPU_PAYLOAD, "loader", loader(), "pyz", reuse
        )
        if capture and (sensor := self.release.plan.capture):
            script = capture_script(self.release.job)
            upload_plan.capture_script = self._program(
                upload_plan, inventory, sensor.payload, "capture", script, "sh"
            )

        # The runtime gets a pack of its own, so that another job's deploy can recognise it by its label.
        runtime = {key for path, key in self.release.hashes.items() if path.startswith("lib/")}
        with self._lock:
            self._pack(upload_plan, inventory, runtime_label(self.release.hashes), runtime)
            self._pack(upload_plan, inventory, self.release.id, self.release.blobs.keys() - runtime)
        if upload_plan.capture_script and not reads_inbox(self.release):
            # No result shows whether the marker is on board, so it is sent again whenever anything else is.
            trusted = not upload_plan.new
            self._program(upload_plan, inventory, GPU_PAYLOAD, _MARKER_LABEL, _MARKER, "txt", reuse=trusted)
        return upload_plan

    def _program(
        self,
        upload_plan: UploadPlan,
        inventory: Inventory | None,
        payload: str,
        label: str,
        data: bytes,
        kind: str,
        reuse: bool = True,
    ) -> str:
        if reuse and inventory and (name := inventory.program(payload, digest(data))):
            encoding, sent = "queued" if inventory.pending([name]) else "on board", 0
        else:
            name = names.next_name(label, data, kind, inventory.taken if inventory else ())
            upload_plan.new.append(NewUpload(payload, name, data, {}))
            encoding, sent = "zip" if kind == "pyz" else "plain", len(data)
        upload_plan.files.append(FileSent(f"({label})", len(data), encoding, sent))
        return name

    def _pack(self, upload_plan: UploadPlan, inventory: Inventory | None, label: str, keys: set[str]) -> None:
        blobs = {key: blob for key, blob in self.release.blobs.items() if key in keys}
        # Sort by extension, because files of the same type compress best next to each other.
        lacking = [key for key in blobs if not inventory or key not in inventory.expected]
        lacking.sort(key=lambda key: blobs[key][0].rpartition(".")[2])
        files = {key: self._encode(key, inventory) for key in lacking}
        pack = b""
        if files:
            contents = tuple(files.values())
            largest = blobs[max(contents, key=lambda file: file.cost).hash][0]
            try:
                pack = self._packs[contents] = self._packs.get(contents) or make_pack(list(contents))
            except TooLarge as error:
                raise _over_the_limit(error.estimate, largest, "about ") from None
            if len(pack) > MAX_UPLOAD_BYTES:
                raise _over_the_limit(len(pack), largest)
            name = names.next_name(label, pack, "pack", inventory.taken if inventory else ())
            provides = {file.hash: file.base for file in contents}
            upload_plan.new.append(NewUpload(GPU_PAYLOAD, name, pack, provides))
            upload_plan.packs.append(name)
        # To report each file's cost, charge an uncompressed file its own size, and divide the rest of the
        # pack among the others in proportion to their compressed sizes.
        plain = {key: file.cost for key, file in files.items() if file.encoding == "plain"}
        rest, cost = (each - sum(plain.values()) for each in (len(pack), sum(f.cost for f in files.values())))
        for key, (path, data) in blobs.items():
            if file := files.get(key):
                encoding, sent = file.encoding, plain.get(key) or round(rest * file.cost / cost)
            else:
                encoding, sent = "on board" if inventory and key in inventory.on_board else "queued", 0
            upload_plan.files.append(FileSent(path.partition("/")[2] or path, len(data), encoding, sent))

    def _encode(self, key: str, inventory: Inventory | None) -> Encoded:
        path, data = self.release.blobs[key]
        bases = inventory.bases_for(path, self.release.job) if inventory else ()
        base = next(filter(None, map(self._read_copy, bases)), b"")
        pair = (key, digest(base))
        if pair not in self._encoded:
            try:
                self._encoded[pair] = encode(data, base)
            except TooLarge as error:
                raise _over_the_limit(error.estimate, path, "about ") from None
        return self._encoded[pair]


def _over_the_limit(size: int, largest: str, about: str = "") -> InputError:
    return InputError(
        f"The job packs to {about}{size:,} bytes ({size / UPLINK_BYTES_PER_DAY:.0f} days of uplink),"
        f" and the service takes {MAX_UPLOAD_BYTES:,} (10 MB) at most.",
        f"Make it smaller; {largest.partition('/')[2]} costs the most."
        " Spire can load large files before launch.",
    )


def refuse_long_uplink(upload_plan: UploadPlan) -> None:
    days = upload_plan.size / UPLINK_BYTES_PER_DAY
    if days > LONG_UPLINK_DAYS:
        largest = max(upload_plan.files, key=lambda file: file.sent)
        raise InputError(
            f"The uplink would take {days:.1f} days: {upload_plan.size:,} bytes at"
            f" {UPLINK_BYTES_PER_DAY:,} a day, {largest.sent:,} of them for {largest.path}.",
            f"Make the job smaller, or accept more than {LONG_UPLINK_DAYS} days with --accept-long-uplink.",
        )
