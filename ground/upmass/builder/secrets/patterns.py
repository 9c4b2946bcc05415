"""Recognises keys and credentials by their form. A match stops a deploy, so the patterns are strict."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import re2

KEY, CREDENTIAL = "a private key", "a password or a token"

_FILE_NAME = re.compile(
    r"\.env(\.(?!example|sample|template|dist)[\w.-]+)?|id_(rsa|dsa|ecdsa|ed25519)([_-]\w+|\.(pem|key|old))?"
    r"|\.?(credentials|secrets)(\.(json|csv|ini|txt|toml|ya?ml|cfg|conf|env))?|.*_accesskeys\.csv"
    r"|[._]netrc|\.pgpass|\.git-credentials|\.pypirc|\.s3cfg|\.htpasswd|.+\.(p12|pfx|ppk|jks|kdbx)"
)
# A file with such a name is a secret only if it holds one generated word and nothing else.
_NAME_OF_ONE_SECRET = re.compile(r"(?!.*pub).*(token|secret|password|key)(\.(txt|dat))?")
_CODE_SUFFIXES = {".py", ".pyi", ".ipynb", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp"}
_CODE_SUFFIXES |= {".js", ".ts", ".pl", ".lua", ".rs", ".go", ".java"}

# Code may mention a key's first line without holding a key. So a body, or the file's end, must follow.
_BEGIN = r"---- ?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-----?"
_BREAK = r"(?:\s|\\[rn])"
_QUOTING = r"""["'#,+*/\\]|b["']"""
_FORMS = {
    KEY: [
        rf"{_BEGIN}(?:{_BREAK}|{_QUOTING})*(?:[A-Za-z0-9+/]{{40,}}|(?:Proc-Type|Version|Comment): )",
        rf"{_BEGIN}{_BREAK}+[A-Za-z0-9+/=]{{16,}}(?:[\r\n]|\\n|$)",
        rf"{_BEGIN}{_BREAK}+(?:[A-Za-z0-9+/=]+{_BREAK}+)+----",
        rf"(?m:^)-{_BEGIN}\s*$",
        r"Private-Lines: \d+\s+[A-Za-z0-9+/]{20,}|AGE-SECRET-KEY-1[0-9A-Z]{50,}",
        # "-----BEGIN " in base64, then "PRIVATE KEY" at each of its three alignments.
        r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{1,20}(?:UklWQVRFIEtF|SVZBVEUgS0VZ|UFJJVkFURSBL)[A-Za-z0-9+/]{40,}",
        # A JSON Web Key, whose private part is "d".
        r'"kty" *:[^{}]*"d" *: *"[\w-]{40,}|"d" *: *"[\w-]{40,}[^{}]*"kty" *:',
        # DER: PKCS #8, PKCS #1 and SEC 1.
        r"(?s:^\x30(?:\x82..|\x81.|.)\x02\x01(?:\x00\x30.\x06.[\x2a\x2b]|\x00\x02[\x81\x82]|\x01\x04[\x20\x30\x42]))",
    ],
    "an AWS access key": [r"\bAKIA[0-9A-Z]{16}\b", r"\bASIA[A-Z2-7]{16}\b"],
    "an access token": [
        r"\b(?:gh[pousr]_|hf_|npm_|sk-)[A-Za-z0-9]{30,}|\b[sr]k_live_[A-Za-z0-9]{20,}|\bAIza[\w-]{35}",
        r"\b(?:github_pat_|glpat-|xox[abprs]-|sk-(?:proj|ant)-|pypi-AgE)[\w-]{20,}",
        r"\b(?:ya29|hvs)\.[\w-]{50,}|\bSG\.[\w-]{22}\.[\w-]{43}",
        r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    ],
}
_SECRET_WORD = (
    r"(?i:token|secret|pass(?:word|wd|phrase)|(?:db|ftp|smtp|user|admin)_(?:pass|pwd)|\bpsk"
    r"|(?:api|access|secret|private|account|auth|aws|spire|tasking|signing|encryption)[ _-]?key)"
)
# Here the words around a value say that it is secret. The value is each pattern's only group.
_IN_CONTEXT = [
    r"""\bBearer +(?:["'] *\+ *["'])?([\w.+/=~-]{16,})""",
    r"""(?i)authorization["']?[:=, ]+["']?(?:basic|token) +([\w+/=-]{12,})""",
    # URLs: with a password, with a token in the user's place, and signed.
    r"""[a-z]://[\w.%-]*:([^\s/@"',]{6,})@\w""",
    r"https?://([A-Za-z0-9]{36,})@\w",
    r"[?&](?:sig|X-Amz-Signature)=([\w%+/]{40,})",
    # The formats of .netrc and of Docker's config.json.
    r"\blogin\s+\S+\s+password\s+(\S{6,})",
    r'"auth" *: *"([A-Za-z0-9+/=]{16,})"',
    r"""\b(?:curl\b.* (?:-u|--user)[ =]["']?[^\s:]+:|sshpass -p ?["']?)([^\s"']{6,})""",
    # A variable's default, in shell and in Python.
    rf"""\$\{{\w*{_SECRET_WORD}:?[-=]["']?([^\s"'}}]{{8,}})""",
    rf"""(?:environ\.\w+|getenv)\(\s*["']\w*{_SECRET_WORD}["'],\s*["']([^\s"']{{8,}})""",
]
_ASSIGNMENT = (
    rf"(?P<word>{_SECRET_WORD})(?i:_?\d{{1,2}}|_(?:prod|production|dev|staging|live|base|old|new))?"
    r"""["']?(?:\[\d*)?\]?"""  # The name may be a key in quotes, or that of a C array.
    r"(?P<separator>[ \t]*(?::[ \t]*str[ \t]*=|[:?]=|=>|=[ \t]*\(\s*|[=:>])[ \t]*|[ \t]+)"
    r"""(?P<quote>[bfru]?["']{1,3}|)(?P<value>[!#-&(-~]{6,})(?P<closing>["']?)"""
)
# A space separates a name from its value only after one of these, as in `--token VALUE`.
_BEFORE_SPACED_VALUE = re.compile(r"(--[\w-]*|#define +\w*|configure set \w*)$")
# "token" alone can mean a word in a text or a record's id, so it surely names a secret only after one of
# these prefixes.
_KIND_OF_TOKEN = re.compile(
    r"(?i)(--|api|auth|access|refresh|bearer|secret|session|security|private|git\w*|slack|hf|upmass|tasking|spire)"
    r"[_-]?$"
)
_MOST_BARE_TOKENS = 5
_SHORTEST = 8
_TEMPLATE = re.compile(r"(?i)^[$%<*]|[{}]|\$\(|://|^arn:|^0x|x{6}|\.\.\.")
_PLACEHOLDER = re.compile(r"(?i)(?<![a-z])(your|here|change_?me|placeholder|redacted|example|dummy)(?![a-z])")
# A variable's name, a file's name, or a number.
_NAME_OR_NUMBER = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+|[\w./~-]+\.[a-z]{2,5}|[-+\d.]+[eE][-+]?\d+")


class PatternMatch(NamedTuple):
    kind: str
    start: int
    end: int


def is_secret_name(name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(PurePosixPath(name).name.lower()))


def find_secrets(name: str, data: bytes) -> Iterator[PatternMatch]:
    for kind, patterns in _FORMS.items():
        for found in _compiled("|".join(patterns)).finditer(data):
            # Real keys of these forms have digits, and a long name in capitals has none.
            if kind == KEY or found[0].startswith(b"AKIA") or re.search(rb"\d", found[0][4:]):
                yield PatternMatch(kind, *found.span())
    for pattern in _IN_CONTEXT:
        for found in _compiled(pattern).finditer(data):
            if _may_be_secret(found[1].decode("latin-1")):
                yield PatternMatch(CREDENTIAL, *found.span(1))
    word = re.fullmatch(rb"\s*([!-~]{12,2000})\s*", data)
    if (
        word
        and _NAME_OF_ONE_SECRET.fullmatch(PurePosixPath(name).name.lower())
        and _is_random(word[1].decode())
    ):
        yield PatternMatch(CREDENTIAL, *word.span(1))
    is_code = PurePosixPath(name).suffix in _CODE_SUFFIXES or bool(re.match(rb"#!.*python", data))
    yield from _assigned(data, is_code)


def _assigned(data: bytes, is_code: bool) -> Iterator[PatternMatch]:
    """Find values that are assigned to a name such as `password`."""
    bare_tokens = []
    for found in _compiled(_ASSIGNMENT).finditer(data):
        word, separator, quote, value, closing = (part.decode() for part in found.groups())
        before = data[max(0, found.start() - 40) : found.start()].decode("latin-1")
        if not separator.strip() and not _BEFORE_SPACED_VALUE.search(before):
            continue
        if not quote:
            value = re.split("[&<;]", value)[0]
            is_expression = re.search(r"[][(),\\]", value) or (is_code and re.search("[._]", value))
            if is_expression or (is_code and not _is_random(value)):
                continue
        elif not closing:
            continue
        is_password = "pass" in word.lower()
        if (len(value) < _SHORTEST and not (quote and is_password)) or not _may_be_secret(value, is_password):
            continue
        match = PatternMatch(CREDENTIAL, found.start(4), found.start(4) + len(value))
        if word.lower() != "token" or _KIND_OF_TOKEN.search(before):
            yield match
        elif _is_random(value) and not re.search(r"(?i)(next|page|continuation|publickey)_?$", before):
            bare_tokens.append(match)
    # Many of them in one file are more likely the ids of a data set's records.
    yield from bare_tokens if len(bare_tokens) <= _MOST_BARE_TOKENS else ()


def _may_be_secret(value: str, is_password: bool = False) -> bool:
    """Whether a value could be a secret, rather than a placeholder, a path or a plain word."""
    if _TEMPLATE.search(value) or _NAME_OR_NUMBER.fullmatch(value):
        return False
    if _is_random(value):
        return True
    if _PLACEHOLDER.search(value) or "/" in value or not re.search("[A-Za-z]", value):
        return False
    # A password may be all words, but "confirm-new-password" is the name of a field.
    return bool(re.search(r"\d", value)) or (is_password and len(value) >= 16 and "pass" not in value.lower())


def _is_random(value: str) -> bool:
    """Whether it looks generated: a UUID, or a long run that keeps changing between digits and letters."""
    if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
        return True
    for run in re.findall("[A-Za-z0-9]{12,}", value):
        numbers, humps = len(re.findall(r"\d+", run)), len(re.findall("[A-Z]{2}[a-z]|[a-z][A-Z]{2}", run))
        if not run.isdigit() and (numbers + humps >= 3 or (numbers and len(run) >= 20)):
            return True
    return len(value) >= 24 and len(re.findall(r"[a-z][A-Z\d]|\d[a-z]", value)) >= len(value) / 5


@cache
def _compiled(pattern: str) -> Any:
    """Compile with RE2, which takes linear time, so that the whole of a large file can be searched."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern.encode(), options)
