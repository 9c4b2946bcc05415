"""Lines that never count as a failure, whatever else they contain. The syntax is as in `failures.py`."""

HARMLESS = (
    r"^\++ ",  # a `set -x` trace
    r"^\s*(?:\$ |\xe2\x9d\xaf |(?:\(\S+\) )?\S+@\S+:\S*[$#] |\[\S+@[^\]]*\][$#] )",  # typed at a prompt
    r"^\s*(?:echo|printf) ",  # make, showing a recipe
    r"^\[upmass\] ",  # the runner's own lines, whose content is also in the result
    r"(?:^|[\s\]:])\w*warning *(?:#[\w-]+)?:|^\W*warn(?:ing)?\b|\[ *warn(?:ing)?\b",
    r"(?-i:\sWARN(?:ING)?\s|(?:^|: )[IW] (?:tensorflow|external)/|^W\d{4} )",
    r"(?-i:(?:^|\] ?)\[[WV]\] |\[I\] \[TRT\]|\[TRT\] \[I\]|\[TensorRT\] (?:INFO|VERBOSE)"
    r"|\[W:onnxruntime|^WARNING:)",
    r"^\s*(?:note|hint|tip): |:\d+: (?:note|remark):|^\s*\d+ +\| ",  # asides, and source that gcc quotes
    # What a Jetson with no display prints on every run.
    r"Could not get EGL display connection|Failed to load module \Wcanberra|Unable to init server",
    r"Failed to query video capabilities|Cannot query video position|Could not open module cache",
    # The program says that it carries on.
    r"^\W*(?:[\w./-]+: )?(?:failed to|unable to|could ?n[o']t|can(?:no|')t) .*"
    r"\b(?:fall(?:ing)? ?back|retrying|trying|ignoring|skipping|continuing|using|instead|will \w+)\b",
    r"^\W*error: *\d+ ?(?:%|px|pixels?|[mcku]?m|[mun]?s|db|deg|ulps?|ppm|lsb)\W*$",  # a measurement
    r"\(ignored\)|^exception ignored in",
    r"(?-i:CUDNN_STATUS_\w+ for Algo)",  # cuDNN tries every algorithm, and some do not apply
    # Feature tests of configure and CMake.
    r"(?-i:^\s*checking )|^\s*-- (?:performing test|looking for|check for|could not find)",
    r"(?-i:^\s+(?:raise|except|assert|print|if|return)\b)",  # source that a traceback quotes
    r"\b(?:no|0|zero|without) (?:cuda )?(?:errors?|failures?|segfaults?|segmentation faults?)\b[^:]*$",
    r"\b(?:errors?|failures?|faults?|OOMKilled)\W?\s*[:=]\s*(?:0|none|false|no|(?:cuda)?success)\W*$",
)
