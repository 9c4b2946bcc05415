"""Progress reports. The library never prints: it calls a listener, which the command line displays."""


class Progress:
    """Override the methods that you need. Calls may come from several threads."""

    def note(self, text: str) -> None:
        """Something that the user should read, such as a warning."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of `total` parts of a task are finished."""


SILENT = Progress()
