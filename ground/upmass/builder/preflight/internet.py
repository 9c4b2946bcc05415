"""Finds a literal internet address or a package install in a command. The board has no network for either."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_network
from posixpath import basename

from upmass.builder.preflight.commands import MessageAndFix

# The payloads are on 10.2.1.x, and see those of a linked satellite as 172.16.0.x.
_REACHABLE = ("10.0.0.0/8", "172.16.0.0/12", "127.0.0.0/8", "0.0.0.0/32", "255.255.255.255/32", "::1/128")
_URL = re.compile(
    r"(?:[\w-]+=)?(?:https?|ftps?|git|ssh|rsync|rtsp|rtmp|wss?|tcp|udp)://(?:[^/@]*@)?([^/:?#\s]+)"
)
# The addresses of these hosts name XML vocabularies, and are not fetched.
_XML_NAMESPACE_HOST = re.compile(
    r"(?:www\.)?(?:w3\.org|opengis\.net|purl\.org|topografix\.com)|(?:ns|schemas)\..*"
)
# Without a scheme, a host could be a file's name. So it needs a `user@`, an IP address or a common domain.
_BARE_HOST = re.compile(
    r"[\w.-]+@([\w.-]+)(?::.*)?|(\d+(?:\.\d+){3}|[\w.-]+\.(?:com|org|net|io|gov|edu))(?:[:/].*)?"
)
_TAKE_HOSTS = ("wget", "ssh", "scp", "sftp", "rsync", "ftp", "telnet", "nc", "netcat", "ping")
_TAKE_TEXT = ("echo", "printf", "logger", "grep", "sed", "awk", "test", "[", ":")
_INSTALLS = re.compile(
    r"(?:apt|apt-get|aptitude|snap|gem|pkcon) (?:\S+ )*?(?:install|update|(?:dist-)?upgrade|build-dep)\b"
    r"|dpkg (?:\S+ )*?(?:-i|--install)\b|add-apt-repository|apt-add-repository|easy_install|cpan "
    r"|(?:python\S* -m )?pip[\d.]* (?:\S+ )*?(?:install|download)\b"
    r"|python\S* \S*setup\.py (?:\S+ )*?(?:install|develop)\b"
)
_OWN_PREFIX = re.compile(r" (?:--user|--target|-t|--prefix|--root|--home)\b")


def internet_use(words: Sequence[str]) -> MessageAndFix | None:
    """Report a command that installs packages or is given an address on the internet."""
    program, arguments = basename(words[0]), words[1:]
    text = " ".join([program, *arguments])
    offline = "setup.py" in text or "--no-index" in text or ("--no-deps" in text and ".whl" in text)
    if _INSTALLS.match(text) and not (offline and _OWN_PREFIX.search(text)):
        return (
            "It installs packages, but the board has no network, and its system's folders are read-only.",
            "Use what the board has, or put the code itself in `files`.",
        )
    return None if program in _TAKE_TEXT else next(filter(None, _addresses(program, arguments)), None)


def _addresses(program: str, arguments: Sequence[str]) -> Iterator[MessageAndFix | None]:
    for word in arguments:
        yield unreachable_url(word)
        if (program in _TAKE_HOSTS or (program == "git" and ":" in word)) and (
            found := _BARE_HOST.fullmatch(word)
        ):
            yield unreachable(found[1] or found[2])


def unreachable_url(text: str) -> MessageAndFix | None:
    """Report text that begins with the URL of a host that is no payload."""
    found = _URL.match(text)
    return unreachable(found[1]) if found and not _XML_NAMESPACE_HOST.fullmatch(found[1]) else None


def unreachable(host: str) -> MessageAndFix | None:
    """Report a host that is no payload. A name with no dot may be one."""
    try:
        address = ip_address(host)
        if address.is_multicast or any(address in ip_network(network) for network in _REACHABLE):
            return None
    except ValueError:
        if not re.fullmatch(r"[\w.-]+\.[A-Za-z]{2,}", host) or host.startswith("localhost."):
            return None
    return (
        f"It uses the host {host}, but the board has no network beyond the satellite's own payloads.",
        "Put what the job needs in `files`, and write what it must send to $OUTBOX.",
    )
