"""Report what the board really has. Spire's public lists date from 2022."""

import os
import pkgutil
import platform
import shutil
import sys

from upmass_onboard import record

MIB = 1 << 20


def report(name: str, value: object, unit: str = "") -> None:
    print(f"{name}: {value} {unit}")
    record.figure(name, value, unit)


def write_list(name: str, items: set) -> None:  # type: ignore[type-arg]
    report(name.replace("-", " "), len(items))
    with open(f"{os.environ['OUTBOX']}/{name}.txt", "w", errors="replace") as file:
        file.writelines(item + "\n" for item in sorted(items))


def system() -> None:
    report("system", " ".join(os.uname()))
    report("Python", platform.python_version())
    report("user id", os.getuid())
    report("processors", os.cpu_count())
    report("memory", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MIB, "MiB")
    folders = {name: os.environ[name.upper()] for name in ("persist", "inbox", "outbox")}
    rows = []
    for name, path in dict(folders, tmp="/tmp").items():
        if os.path.isdir(path):
            total, _, free = shutil.disk_usage(path)
            rows.append(["/" + name, total // MIB, free // MIB, os.access(path, os.W_OK)])
    record.table("disk", ["folder", "total MiB", "free MiB", "writable"], rows)
    found = {module.name for module in pkgutil.iter_modules(sys.path[1:])}
    write_list("python-modules", found.union(sys.builtin_module_names) - {"upmass_onboard"})
    paths = filter(os.path.isdir, os.environ["PATH"].split(":"))
    write_list("commands", {name for path in paths for name in os.listdir(path)})


def device() -> None:
    # Imported here, so that the report on the system is made even if this fails.
    from upmass_onboard import driver

    facts = driver.device()
    record.emit(device=facts)
    for name, value in facts.items():
        report("GPU " + name.replace("_", " "), value)
    report("GPU free memory", driver.memory_info()[0] // MIB, "MiB")


if __name__ == "__main__":
    {"system": system, "device": device}[sys.argv[1]]()
