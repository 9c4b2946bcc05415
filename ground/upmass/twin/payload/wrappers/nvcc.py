#!/usr/bin/env python3
"""Imitates the board's nvcc: it refuses the options that the board would, and then calls this machine's.

It runs in the payload's Python 3.6, and reads its settings from nvcc.json beside it.
"""

import json
import os
import re
import subprocess
import sys
from typing import Any, Dict, List, Tuple

HERE = os.path.dirname(os.path.realpath(__file__))
SHORT_NAMES = {
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--generate-code": "-gencode",
    "--std": "-std",
}
OURS = ("-arch", "-code", "-gencode", "-std")
# The word after one of these is meant for another program.
PASSES_ON = re.compile(r"-X\w+$|--\w+-options$|--?run-args$")


def refuse(message: str) -> None:
    sys.exit("nvcc fatal   : " + message)


def split(words: List[str], settings: Dict[str, Any]) -> Tuple[Dict[str, List[str]], List[str]]:
    """Return the values of the options that this script acts on, and the other words."""
    values: Dict[str, List[str]] = {name: [] for name in OURS}
    others = []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        name = SHORT_NAMES.get(name, name)
        if name in OURS:
            values[name].append(value if equals else next(remaining, ""))
        elif re.fullmatch(settings["later_options"], word):
            refuse(
                "Unknown option '%s'. It came after the board's CUDA %s"
                % (name.lstrip("-"), settings["cuda"])
            )
        else:
            others.append(word)
            if PASSES_ON.match(word):
                others.append(next(remaining, ""))
    return values, others


def runs_on_board(values: Dict[str, List[str]], settings: Dict[str, Any]) -> bool:
    """Whether the board could run what is asked for. It can run nvcc's default, which includes PTX."""
    known, sm = settings["architectures"], settings["sm"]

    def names(texts: List[str]) -> List[str]:
        return re.findall(r"[^\s,\[\]\"'\\]+", ",".join(texts))

    virtual, made = names(values["-arch"][-1:]), names(values["-code"])
    made = made or virtual + [name.replace("sm_", "compute_") for name in virtual]
    for value in values["-gencode"]:
        parts = re.fullmatch(r"\W?arch=([^,]+),\W?code=(.+)", value)
        if not parts:
            refuse("Option '--generate-code %s' needs the form arch=compute_%d,code=sm_%d" % (value, sm, sm))
        else:
            virtual.append(parts.group(1))
            made += names([parts.group(2)])
    for name in virtual + made:
        if not re.fullmatch("(sm|compute)_(%s)" % "|".join(known), name):
            refuse(
                "Unsupported gpu architecture '%s'. The board's CUDA %s knows sm_%s to sm_%s"
                % (name, settings["cuda"], known[0], known[-1])
            )
    # Machine code runs within its own generation, and the driver compiles the PTX of any earlier GPU.
    return not made or any((sm - sm % 10 if name[0] == "s" else 0) <= int(name[-2:]) <= sm for name in made)


def main() -> None:
    with open(HERE + "/nvcc.json") as file:
        settings = json.load(file)
    values, words = split(sys.argv[1:], settings)
    for standard in values["-std"]:
        if standard not in settings["standards"]:
            refuse(
                "Value '%s' is not defined for option 'std'. CUDA %s goes up to %s"
                % (standard, settings["cuda"], settings["standards"][-1])
            )
    if settings["emulated"]:
        # The emulator's static libraries only refer to its shared ones, which nvlink cannot follow.
        words = [re.sub(r"^(-lcu[a-z]+)_static$", r"\1", word) for word in words]
    if runs_on_board(values, settings):
        added = ["-arch=" + settings["architecture"]]
    else:
        # Build for another GPU, so the launch fails as it would on board.
        added = ["-gencode=arch=compute_75,code=sm_75"]
    if values["-std"] or not any(word.endswith(".c") for word in words):
        added.append("-std=" + (settings["only_standard"] or (values["-std"] or settings["standards"])[-1]))
    # The emulator reads the PTX, and findings name the source's lines.
    added += ["-Xfatbin=-compress=false", "-g"] + (
        [] if {"-G", "--device-debug"} & set(words) else ["-lineinfo"]
    )
    added += ["-I" + os.path.dirname(HERE) + "/include", "-L" + os.path.dirname(HERE) + "/lib64"]
    with open(os.environ.get("UPMASS_RECORDS", os.devnull), "a") as records:
        records.write(json.dumps({"compiler": settings["description"]}) + "\n")
    command = [settings["nvcc"]] + words + added + settings["options"]
    if not {"-v", "--verbose"} & set(words):
        os.execv(command[0], command)
    # CMake runs `nvcc -v` to learn the toolkit's folder, and then calls the nvcc there. So the output must
    # name this wrapper's folder.
    done = subprocess.run(command, stderr=subprocess.PIPE)
    top = b"#$ TOP=" + os.fsencode(os.path.dirname(HERE))
    sys.stderr.buffer.write(re.sub(rb"(?m)^#\$ TOP=.*", lambda _: top, done.stderr))
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
