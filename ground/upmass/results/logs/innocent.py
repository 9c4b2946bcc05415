"""Phrases that sound like a failure and are none, such as "0 errors" and "max error: 0.01".

Only the phrase is taken out of its line, so an error beside it still shows. These patterns are for `re`,
because they look around. Their repeats are bounded, because a line can be very long.
"""

import re

_FAULTS = r"(?:errors|error\(s\)|failures|faults|segfaults|mismatches|exceptions)"
_FAULT = rf"(?:{_FAULTS}|err(?:or)?|failure|(?:seg)?fault|mismatch|exception|fail(?:ed)?|timed out|OOMKilled)"
_IS = (
    r"""["']?(?: code| count| status| summary| found| detected)?"""
    r"""(?: ?[:=]+\s{0,40}| is | of |\s{1,40})["']?"""
)
_FRACTION = r"[-+]?(?:\d{0,20}\.\d{1,30}(?:e[-+]?\d+)?|\d{1,20}e[-+]?\d+)"
_UNIT = r" ?(?:%|px|pixels?|[mcku]?m|[mun]?s|db|deg|ulps?|ppm|lsb)"
_MEASURED = rf"(?:{_FRACTION}(?:{_UNIT})?|\d{{1,20}}{_UNIT})"
# A number counts as a value only if its clause ends there or another figure follows. In "ERROR: 0 frames
# decoded" the 0 starts a message instead.
_ENDS = r"""(?=["']?\s{0,40}(?:$|[,;|()\[\]}]|\.(?:\s|$))|\s{1,40}[\w-]{1,30} ?[:=] ?[-\d.])"""
_COUNT_ENDS = r"(?=/\d| of \d| out of \d|\s{1,9}\w{1,20} \d)"
_GOES_ON = r"(?=\s{1,40}(?:[-+<]|[\w-]{1,30}\s{1,9}[-\d.]|(?:after|at|on|in|for|with|over) ))"
_IS_BAD = r".{0,30}?(?:\bnan\b|\binf\b|\btoo |\bexceed| > )"
# Python's exceptions are excluded, because "KeyError: 0" is a failure and not a count of zero.
_ERROR = r"(?!(?:key|value|index|runtime|assertion)error)\w{0,30}errors?"

_NONE_HAPPENED = (
    rf"(?:no|zero|without(?: any)?)[ _](?:\w{{1,20}} )?{_FAULT}\b(?! ?:| to )",
    r"\w{1,20}_no_error|no_?error\b|(?:none|nothing) failed|expected failures?",
    rf"0 (?:\w+ )?{_FAULTS}(?! ?[:=])",
    rf"{_FAULT}{_IS}(?:0(?: errors)?|0x0+|none|null|false|no|\[\]|\"\"){_ENDS}",
    rf"{_ERROR}{_IS}(?:0|none|null|no errors?|ok|(?:cuda_?)?success){_ENDS}",
    rf"{_FAULTS}{_IS}0{_COUNT_ENDS}|failed \w{{1,20}}s ?[:=] {{0,40}}0{_ENDS}|0(?:\.0+)?% failed",
    # A zero is a count only at the start of a clause. In "GPU 0 failed" it is a device's number.
    r"(?:^|(?<=[,;:(=|\]] )|(?<=[,(])|(?<=passed )|(?<=and )|(?<=with ))0(?:(?:/| of | out of )\d+)?"
    rf" (?:\w{{1,20}} )?{_FAULT}\b(?! ?[:=]| to )",
)
_MEASUREMENTS = (
    rf"{_ERROR}(?: ?\([^()]{{1,20}}\))?{_IS}{_MEASURED}{_ENDS}",
    rf"(?-i:[Ee]rror){_IS}{_MEASURED}{_GOES_ON}",
    # Words between "error" and its value say what was measured, unless they say where something went wrong.
    rf"(?-i:[Ee]rror)(?! (?:at|in|on|while|when|\w+ing)\b|{_IS_BAD})"
    rf"(?: \w{{1,20}}){{1,5}} ?[:=] {{0,9}}{_MEASURED}{_ENDS}",
    r"(?:max|maximum|min|minimum|mean|median|avg|average|abs|absolute|rel|relative|rms|squared?|std|standard"
    r"|l\d|norm|top-?\d|residual|rounding|reprojection|(?:comput|calculat|measur|estimat)ing(?: the)?"
    rf"|\w{{0,20}}(?:squared|absolute|percentage))[. _]{{0,2}}errors?\b(?!{_IS_BAD})",
    r"(?:errors?|failure)[ _](?:rate|ratio|norm|bound|bar|margin|metric|map|plot|histogram|stat|statistic"
    rf"|estimate|tolerance|threshold|correction)s?\b(?!{_IS_BAD})",
    r"error (?:is )?(?:within|below|<)",
    r"(?:invalid|bad|missing|unknown|wrong|incorrect|corrupt(?:ed)?) \w{1,20}s ?[:=] {0,40}\d",
)
_ONLY_MENTIONED = (
    r"(?:for|on|ignoring|ignore) errors?\b(?! ?:| \d)",
    r"(?:error|exception) (?:handl(?:ing|er)|check(?:ing|s)?)"
    r"(?= (?:is|enabled|disabled|on|off|passed|installed)\b|\W{0,4}$"
    r"|: (?:on|off|enabled|disabled|ok|passed)\b)",
    r"pass(?:ed)?(?:/| or |[\s|]{1,20})fail(?:ed)?\b(?! ?[:=]? ?[1-9])",
    r"cuda_?error_?check\w{0,20}(?!\w| ?\(| failed)",  # a macro or a header that many programs have
    r"cuda_?error_?not_?ready",  # the answer to a query while a kernel still runs
    r"(?<=,)errors=[a-z]",  # a mount option
    r"(?:could not|cannot) find (?:\w{1,20} )?(?:cache|checksum)\b",
    r"""echo (?:"[^"]{0,200}"|'[^']{0,200}')""",
)
# These match "Error" as a table's column heading. The other cells must be short names, and must be
# capitalised if it is "ERROR".
_GAP = r"(?:\s{0,40}[|,\t]\s{0,40}|\s{2,40})"
_HEADINGS = tuple(
    rf"^(?-i:[\s|]{{0,40}}(?=(?:{cell}{_GAP}){{2}}\w)(?:{cell}{_GAP}){{1,20}}?{error}"
    rf"(?=(?:{_GAP}{cell}){{0,20}}[\s|]{{0,40}}$))"
    for cell, error in (
        (r"[A-Z][\w/%()]{0,20}(?: [A-Z(][\w/%()]{0,20})?", "ERRORS?"),
        (r"[A-Za-z][\w/%()]{0,20}(?: [\w/%()]{1,20})?", "[Ee]rrors?"),
    )
)
# A failure is innocent if a separate clause says that the program carries on, as in "not found, using X".
# "Could not load it using X" has no such clause.
_CARRIES_ON = (
    r"(?:failed|unable to|could ?n[o']t|can(?:no|')t|not found|does ?n[o']t exist|invalid|unsupported"
    r"|no such file or directory|permission denied|operation not permitted)"
    r"(?=.{0,200}?(?:(?:[,;.)]| -+) (?:so |and )?(?:will |now )?"
    r"(?:fall(?:ing)? ?back|(?:re)?try(?:ing)?|ignor(?:e|ing)|skip(?:ping)?|continu(?:e|ing)|using|defaulting"
    r"|(?:re)?(?:build|creat|generat|profil)(?:e|ing))\b(?<![,;.] try)"
    r"|\bwill (?:use|retry|rebuild|build)\b))",
)

_PHRASES = (*_NONE_HAPPENED, *_MEASUREMENTS, *_ONLY_MENTIONED, *_HEADINGS, *_CARRIES_ON)
# OpenCV's level, "[ERROR:0]", is followed by a thread's number and not by a count.
_INNOCENT = re.compile(rf"(?<!\w)(?!(?<=\[)error:\d)(?:{'|'.join(_PHRASES)})".encode(), re.IGNORECASE)


def without_innocent_phrases(line: bytes) -> bytes:
    return _INNOCENT.sub(b"_", line)
