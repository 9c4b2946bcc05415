"""The library never prints: it tells a listener, and the command line shows what it hears."""


class Progress:
    """Override what you want to hear. Calls may come from several threads."""

    def note(self, text: str) -> None:
        """Something that the user should read, such as a warning."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of `total` parts of a task are finished."""


SILENT = Progress()
