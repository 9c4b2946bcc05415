"""Reads a shell script's simple commands from its parse tree, with what is known of variables and folders."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from posixpath import dirname, join, normpath

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from upmass.job import scripts

UNKNOWN = "${unknown}"
"""A placeholder for a part of a word that is not known until the script runs."""

_PREFIXES = ("exec", "time", "nohup", "nice", "sudo", "timeout")
_PREFIX_OPTIONS_WITH_VALUES = {
    "sudo": "-u -g",
    "nice": "-n",
    "timeout": "-s -k",
    "time": "-f -o",
    "exec": "-a",
}
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_item")
# A `cd` inside one of these does not reliably hold after its end.
_SUBSHELLS = ("subshell", "command_substitution", "pipeline")
_SCOPES = (*_SUBSHELLS, *_BRANCHES, "function_definition")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_SET_ON_BOARD = re.compile(r"OUTBOX|INBOX|PERSIST|HOME|TMPDIR|CAPTURE|UPMASS_\w+|PARAM_\w+")
_OWN_FOLDER = re.compile(r"""\$\(dirname "?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)""")
_LONGEST_VALUE = 10_000


@dataclass(frozen=True)
class ShellCommand:
    """One simple command.

    Attributes:
        words: The program and its arguments, without quotes or a prefix such as `exec`.
        line: Where it starts.
        may_fail: The script tests its exit status and carries on.
        in_branch: It runs only under a condition.
        folder: Where it runs: absolute, relative to the job's folder, or None if that is not known.
        here_document: Its standard input, if that is literal text.
        environment: The variables that the step or the script exports to it.
        is_first: It is the first step itself, so the job's folder holds only the uploaded files.
    """

    words: list[str]
    line: int = 1
    may_fail: bool = False
    in_branch: bool = False
    folder: str | None = "."
    here_document: Node | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    is_first: bool = False

    def path(self, word: str) -> str | None:
        """Return the path that a word names, or None if even its start is not known."""
        if word.startswith("/"):
            return normpath(word)
        if self.folder is None or word.startswith(("$", "`", "~")):
            return None
        return normpath(join(self.folder, word))

    def without_env(self) -> "ShellCommand":
        """Return the command that a leading `env A=b` starts, with those variables."""
        words = list(scripts.without_env(self.words))
        assigned = dict(word.split("=", 1) for word in self.words[1 : -len(words)])
        return replace(self, words=words, environment={**self.environment, **assigned})


def is_known(word: str) -> bool:
    return "$" not in word and "`" not in word


def nodes(script: bytes) -> Iterator[tuple[Node, bool, bool, Node]]:
    """Yield each node, whether the script survives its failure, whether it is in a branch, and its scope."""
    root = Parser(Language(tree_sitter_bash.language())).parse(script).root_node
    pending = [(root, False, False, root)]
    while pending:
        node, may_fail, in_branch, scope = pending.pop()
        # Skip what the grammar could not parse, and the glob !(a), which it mistakes for a subshell.
        glob = node.type == "subshell" and node.start_byte and script[node.start_byte - 1] in b"!?*+@"
        if not node.is_error and not glob:
            yield node, may_fail, in_branch, scope
            tested = _children_allowed_to_fail(node)
            for child in reversed(node.named_children):
                # In `test && a`, `a` runs only if the test holds.
                after_test = node.type == "list" and node.children[0].type == "test_command"
                branch = in_branch or node.type in _BRANCHES or after_test
                pending.append(
                    (child, may_fail or child in tested, branch, node if node.type in _SCOPES else scope)
                )


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _children_allowed_to_fail(node: Node) -> list[Node]:
    if node.type == "list" and node.children[1].type == "||":
        aborts = re.search(r"\b(exit|return|die|fail)\b", text_of(node.children[-1]))
        return [] if aborts else node.children[:1]
    return node.children_by_field_name("condition")


def _literal_input(redirect: Node) -> Node | None:
    """The body of a command's here-document, if the shell passes it on unchanged."""
    if redirect.type != "heredoc_redirect" or text_of(redirect).startswith("<<-"):
        return None
    parts = {part.type: part for part in redirect.named_children}
    body = parts.get("heredoc_body")
    quoted = text_of(parts.get("heredoc_start")).startswith(("'", '"'))
    return body if quoted or not re.search(r"[$`\\]", text_of(body)) else None


def without_prefix(words: list[str]) -> list[str]:
    """Return the command that `sudo`, `timeout` and the like are asked to run."""
    while words[0] in _PREFIXES:
        rest = words[1:]
        while rest and re.match(r"-|\w+=", rest[0]):
            rest = rest[2 if rest[0] in _PREFIX_OPTIONS_WITH_VALUES.get(words[0], "").split() else 1 :]
        rest = rest[1:] if words[0] == "timeout" else rest
        if not rest:
            break
        words = rest
    return words


class _Variables(dict[str, str]):
    def expanded(self, node: Node | None, own_folder: str) -> str:
        """A word without its quotes, and with the values of the variables that are known."""
        text = _OWN_FOLDER.sub(lambda _: own_folder, text_of(node))
        if node and node.type == "raw_string":
            return text[1:-1]
        try:
            text = " ".join(shlex.split(text)) if re.search(r"""["'\\]""", text) else text
        except ValueError:
            return UNKNOWN
        text = _VARIABLE.sub(self._value, text)
        return text if len(text) <= _LONGEST_VALUE else UNKNOWN

    def _value(self, found: re.Match[str]) -> str:
        name = found[1] or found[2]
        default = found[3] if found[3] and not _SET_ON_BOARD.fullmatch(name) else found[0]
        return self.get(name, default)


def shell_commands(
    script: bytes, name: str = "", folder: str | None = ".", environment: Mapping[str, str] | None = None
) -> Iterator[ShellCommand]:
    """Yield each simple command of the script `name`, which starts in `folder`."""
    variables, own_folder = _Variables(environment or {}), dirname(name) or "."
    exported = set(variables)
    redirects: dict[Node, list[Node]] = {}
    # For each `cd` still in effect: the byte at which its scope ends, and the folder to restore there.
    entered: list[tuple[int, str | None]] = []
    # For each assignment in a branch: the byte where the branch ends, and the variable that is unknown after
    # it.
    assigned: list[tuple[int, str]] = []
    for node, may_fail, in_branch, scope in nodes(script):
        while assigned and node.start_byte >= assigned[-1][0]:
            variables[assigned.pop()[1]] = UNKNOWN
        while entered and node.start_byte >= entered[-1][0]:
            folder = entered.pop()[1]
        if node.type == "redirected_statement":
            body = node.child_by_field_name("body")
            # The parser attaches the last command's redirection to the whole list or pipeline.
            while body and body.type in ("list", "pipeline", "negated_command"):
                body = body.named_children[-1]
            if body:
                redirects[body] = node.children_by_field_name("redirect")
        elif node.type == "declaration_command" and node.children[0].type == "export":
            exported.update(text_of(part).partition("=")[0] for part in node.named_children)
        elif node.type == "for_statement":
            variables[text_of(node.child_by_field_name("variable"))] = UNKNOWN
        elif node.type == "variable_assignment" and node.parent and node.parent.type != "command":
            target = text_of(node.child_by_field_name("name"))
            value = variables.expanded(node.child_by_field_name("value"), own_folder)
            if node.children[1].type == "+=":
                value = variables.get(target, "") + (UNKNOWN if in_branch else value)
            elif value.startswith("(") or (in_branch and variables.get(target, value) != value):
                value = UNKNOWN
            variables[target] = value
            if in_branch:
                assigned.append((scope.end_byte if scope.type in _BRANCHES else node.end_byte, target))
        elif node.type == "command" and not node.has_error:
            words = []
            for part in [node.child_by_field_name("name"), *node.children_by_field_name("argument")]:
                word = variables.expanded(part, own_folder)
                unquoted = re.fullmatch(r"\$\{?\w+\}?", text_of(part)) and is_known(word)
                words += word.split() if unquoted else [word]
            own = [*redirects.pop(node, []), *node.children_by_field_name("redirect")]
            before = {
                text_of(part.child_by_field_name("name")): variables.expanded(
                    part.child_by_field_name("value"), own_folder
                )
                for part in node.named_children
                if part.type == "variable_assignment"
            }
            command = ShellCommand(
                without_prefix(words or [":"]),
                node.start_point[0] + 1,
                may_fail,
                in_branch,
                folder,
                next(filter(None, map(_literal_input, own)), None),
                {name: variables[name] for name in exported & variables.keys()} | before,
            )
            yield command
            program, *arguments = command.words
            if program in ("cd", "pushd", "popd"):
                entered.append((scope.end_byte, folder if scope.type in _SUBSHELLS else None))
                known = program != "popd" and arguments and not arguments[-1].startswith("-")
                folder = command.path(arguments[-1]) if known else None
            elif program in ("read", "unset", "getopts"):
                variables |= dict.fromkeys(arguments, UNKNOWN)
