"""Prints Markdown tables."""

VERDICTS = {True: "met", False: "MISSED", None: "no peer"}


def header(*cells: str) -> None:
    line(*cells)
    print("|---" * len(cells) + "|")


def line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
