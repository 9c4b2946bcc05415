"""Whole lines that never count as a failure. The syntax is as in `failures.py`.

An entry hides everything on its line, so it must identify the program that printed the line.
Wording that merely sounds like a failure belongs in `innocent.py`.
"""

from upmass.results.logs import sanitizers
from upmass.results.logs.patterns import word

HARMLESS = (
    r"^\++ ",  # a `set -x` trace
    r"^\s*(?:\$ |\xe2\x9d\xaf |(?:\(\S+\) )?\S+@\S+:\S*[$#] |\[\S+@[^\]]*\][$#] )",  # typed at a prompt
    r"^\s*(?:echo|printf) ",  # make, showing a recipe
    r"^\[upmass\] ",  # the runner's own lines, whose content is also in the result
    r"(?-i:(?:^|: )[IW] (?:tensorflow|external)/|^W\d{4} |\[W:onnxruntime)",
    r"(?-i:(?:^|\] ?)\[[WV]\] |\[I\] \[TRT\]|\[TRT\] \[I\]|\[TensorRT\] (?:INFO|VERBOSE))",
    r"^\s*(?:note|hint|tip): |[\d)]: (?:note|remark):|^\S+: +(?:In|required from) .*['\x99]:?$",  # asides
    r"^ +\d+ \| .*[;{}]\s*$",  # source that a newer gcc quotes, and does not always underline
    r"\(ignored\)\s*$|^exception ignored in",
    r"^[\w ]+ failed as expected\b",  # a test of a failure, such as NVIDIA's simpleAssert
    r"(?-i:CUDNN_STATUS_\w+ for Algo)",  # cuDNN tries every algorithm, and some do not apply
    # Feature tests of configure and CMake, and a unit test that passed.
    r"(?-i:^\s*checking .*\.\.\. (?:\(cached\) )?(?:yes|no|not found)\s*$|\) \.\.\. ok$)",
    r"(?-i:^\[ +(?:RUN|OK) +\] [\w./]+(?: \(\d+ ms\))?\s*$)",  # GoogleTest, naming a test
    r"^\s*-- (?:performing test|looking for|check for|detecting|could not find|failed to find|.*not found)",
    # What a healthy run prints on a Jetson, which has no display, no FireWire and no NUMA.
    r"Could not get EGL display connection|Failed to load module \Wcanberra|Unable to init server",
    r"^\[OpenGL\] .*failed to .*(?:X11|OpenGL window)|\bGdk-CRITICAL\b.*GDK_IS_(?:DISPLAY|SCREEN)",
    r"^\[video\] +video(?:Options|Output) -- failed to parse (?:output resource URI \(null\)|command line)",
    r"^\w+net: +failed to create output stream\s*$",
    r"Failed to query video capabilities|Cannot query video position|Could not open module cache",
    r"Failed to initialize libdc1394|(?:read|identify) NUMA node",
    r"^nvdc: .*nvdcEventThread|^NvRmPrivGetChipId\w*: Could not read Tegra chip id",
    # Harmless complaints: a library was initialised twice, or DeepStream must first build its engine.
    r"Could not register plugin creator|Unable to register cu\w+ factory",
    r"Deserialize engine failed because file path: .* open error",
)

WARNINGS = (
    r"(?:^|[\s\]:])\w*warning *(?:#[\w-]+)?:|^\W*warn(?:ing)?\b|\[ *warn(?:ing)?\b",
    r"(?-i:[\s-]WARN(?:ING)?\s+(?:\D|\d+ ))",
)
# An error that goes on to mention a warning is still an error. gst-launch calls its fatal error a warning.
NOT_WARNINGS = (
    word("error|fatal|failed|failure") + r".*warn",
    r"erroneous pipeline",
    sanitizers.NOT_WARNINGS,
)
