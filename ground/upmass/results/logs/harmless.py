"""Lines that never count as a failure, whatever else they contain. The syntax is as in `failures.py`."""

HARMLESS = (
    r"^\++ ",  # a `set -x` trace
    r"^\s*(?:\$ |\xe2\x9d\xaf |(?:\(\S+\) )?\S+@\S+:\S*[$#] |\[\S+@[^\]]*\][$#] )",  # typed at a prompt
    r"^\s*(?:echo|printf) ",  # make, showing a recipe
    r"^\[upmass\] ",  # the runner's own lines, whose content is also in the result
    r"(?:^|[\s\]:])\w*warning *(?:#[\w-]+)?:|^\W*warn(?:ing)?\b|\[ *warn(?:ing)?\b",
    r"(?-i:\sWARN(?:ING)?\s|(?:^|: )W (?:tensorflow|external)/|^W\d{4} )",
    r"^\s*(?:note|hint|tip): |:\d+: (?:note|remark):|^\s*\d+ +\| ",  # asides, and source that gcc quotes
    r"\(ignored\)|^exception ignored in",
    r"(?-i:CUDNN_STATUS_\w+ for Algo)",  # cuDNN tries every algorithm, and some do not apply
    r"^\s*(?:checking |-- (?:performing test|looking for|check for))",  # feature tests of configure and CMake
    r"(?-i:^\s+(?:raise|except|assert|print|if|return)\b)",  # source that a traceback quotes
    r"\b(?:no|0|zero|without) (?:cuda )?(?:errors?|failures?|segfaults?|segmentation faults?)\b[^:]*$",
    r"\b(?:errors?|failures?|faults?|OOMKilled)\W?\s*[:=]\s*(?:0|none|false|no|(?:cuda)?success)\W*$",
)
