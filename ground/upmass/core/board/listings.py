"""Reads the lists of installed commands, modules and calls. Each data file names its source."""

from importlib import resources


def by_package(file: str) -> dict[str, list[str]]:
    """Read lines of the form `package: name name ...`, where the names may run on over several lines."""
    packages: dict[str, list[str]] = {}
    names: list[str] = []
    for line in resources.files(__package__).joinpath(file).read_text(encoding="utf-8").splitlines():
        for word in line.partition("#")[0].split():
            if word.endswith(":"):
                names = packages.setdefault(word[:-1], [])
            else:
                names.append(word)
    return packages


def names_in(*files: str, package_prefix: str = "") -> frozenset[str]:
    return frozenset(
        name
        for file in files
        for package, names in by_package(file).items()
        if package.startswith(package_prefix)
        for name in names
    )
