"""What a result lists of the board's disk, and whether a run's held outputs are still there."""

from typing import Literal

from pydantic import BaseModel

HELD_FOLDER = "/persist/upmass/held/"
CAPTURES_FOLDER = "/persist/upmass/inputs/"


class FileOnBoard(BaseModel):
    """A file on the GPU payload's disk, or a folder that is held whole.

    Attributes:
        path: Its path on board, which `fetch` takes.
        bytes: Its size.
    """

    path: str
    bytes: int


class FolderAccount(BaseModel):
    """The held outputs, or the captures, that were on board when a run ended.

    Attributes:
        count: How many there were.
        bytes: Their total size.
        files: The newest 100 of them, newest first.
    """

    count: int
    bytes: int
    files: list[FileOnBoard]


class DiskAccount(BaseModel):
    """The board's disk, as one run left it.

    Attributes:
        run_id: That run.
        free_bytes: The free space under /persist. None if the run's upmass was too old to record it.
        held: The outputs that were over the downlink cap.
        captures: The captures that are kept for later runs. None as for `free_bytes`.
        dropped: The held outputs that this run deleted to stay within its job's quota.
        dropped_captures: The captures that it deleted likewise.
    """

    run_id: str
    free_bytes: int | None = None
    held: FolderAccount
    captures: FolderAccount | None = None
    dropped: list[FileOnBoard] = []
    dropped_captures: list[FileOnBoard] = []

    def has(self, path: str) -> bool | None:
        """Whether this file was on board, or None if the account does not show that."""
        for folder, account in ((HELD_FOLDER, self.held), (CAPTURES_FOLDER, self.captures)):
            if account and path.startswith(folder) and (folder == HELD_FOLDER or path.endswith(".bin")):
                if any(f"{path}/".startswith(f"{file.path}/") for file in account.files):
                    return True
                if account.count == len(account.files) or any(file.path == path for file in self.dropped):
                    return False
        return None


class HeldOutput(FileOnBoard):
    """An output that was over the downlink cap, and so was not sent.

    Attributes:
        path: Where it was put on board.
        bytes: Its size.
        name: The name that the job gave it.
        state: `held` if it was on board when the run `as_of` ended, `dropped` if it was gone by then.
        as_of: The latest run whose result is known to show that.
    """

    name: str
    state: Literal["held", "dropped"] = "held"
    as_of: str

    def check_against(self, account: DiskAccount) -> None:
        """Update its state from the disk's listing in its own run or a later one."""
        if (there := account.has(self.path)) is not None:
            self.state, self.as_of = "held" if there else "dropped", account.run_id

    def __str__(self) -> str:
        start = f"{self.name} ({self.bytes:,} bytes) is over the downlink cap"
        if self.state == "dropped":
            return f"{start}, and has been dropped: it was gone when {self.as_of} ended."
        return (
            f"{start}. It was held as {self.path} when {self.as_of} ended."
            " Raise downlink_cap in upmass.toml, or bring it down with `upmass fetch`."
        )


class ListedHeld(BaseModel):
    """A `HeldOutput` as a result stores it."""

    name: str
    bytes: int
    path: str

    def of_run(self, run_id: str) -> HeldOutput:
        # In a rehearsal with no sandbox, the path starts with a folder of this machine.
        path = self.path[max(0, self.path.find("/persist/")) :]
        return HeldOutput(name=self.name, bytes=self.bytes, path=path, as_of=run_id)


class ListedFolder(BaseModel):
    """A `FolderAccount` as a result stores it."""

    count: int
    bytes: int
    newest: list[tuple[str, int]]

    def under(self, folder: str) -> FolderAccount:
        return FolderAccount(count=self.count, bytes=self.bytes, files=on_board(folder, self.newest))


class ListedDisk(BaseModel):
    time: float = 0
    free_bytes: int
    held: ListedFolder
    captures: ListedFolder


def on_board(folder: str, listed: list[tuple[str, int]]) -> list[FileOnBoard]:
    return [FileOnBoard(path=folder + name, bytes=size) for name, size in listed]
