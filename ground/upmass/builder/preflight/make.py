"""Checks a `make` command: its Makefile, and the recipes that its goals lead to."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from posixpath import basename, join, normpath

from upmass.builder.preflight.commands import left_out
from upmass.builder.preflight.compilers import lacking_architecture
from upmass.builder.preflight.effects import option_values
from upmass.builder.preflight.make_variables import OPAQUE, MakeError, stem
from upmass.builder.preflight.makefile import Makefile, Rule
from upmass.builder.preflight.shell_tree import UNKNOWN, ShellCommand, is_known
from upmass.core.errors import Problem
from upmass.core.spelling import did_you_mean
from upmass.job import Job

CheckRecipe = Callable[[str, str, str], Iterator[Problem]]
"""Checks a line of shell, given the file that it is in, its text, and the folder that it runs in."""

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_OPTIONS_WITH_VALUES = ("-C", "--directory", "-f", "--file", "-I", "-o", "-W")
_SOURCE = re.compile(r"[^/].*\.(?:cu|cuh|c|cc|cpp|cxx|h|hpp)")
_MOST_TARGETS = 500


def make_problems(name: str, command: ShellCommand, job: Job, check_recipe: CheckRecipe) -> Iterator[Problem]:
    """Yield what is wrong with a command of the file `name`, if it is make."""
    if basename(command.words[0]) != "make" or {"-v", "--version"} & set(command.words):
        return
    arguments = [part for word in command.words[1:] for part in (re.split(r"(?<=^-[Cf])(?=.)", word))]
    operands = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES and not word.isdecimal()
    ]
    overrides = {
        key.rstrip(":"): _opaque(value)
        for key, equals, value in (word.partition("=") for word in operands)
        if equals
    }
    goals = [_opaque(word) for word in operands if "=" not in word]
    folder = command.path(join(".", *option_values(arguments, "-C --directory")).removeprefix("./"))
    names = option_values(arguments, "-f --file")[:1] or _NAMES
    paths = [normpath(join(folder, each)) for each in names] if folder and not folder.startswith("/") else []
    file = next((path for path in paths if path in job.files), None)
    if not (folder and file):
        # NVIDIA's samples, whose Makefiles are on board, take their architectures as SMS.
        findings = [
            lacking_architecture(f"sm_{sm}") for sm in overrides.get("SMS", "").split() if sm.isdecimal()
        ]
        findings += [left_out(path, job) for path in paths]
        yield from [Problem(name, command.line, *finding) for finding in findings if finding][:1]
        return
    environment = {key: _opaque(value) for key, value in command.variables.items()}
    try:
        makefile = Makefile(file, folder, environment, overrides, job)
        yield from makefile.problems
        if not makefile.rules and makefile.problems:
            return
        known = [target for rule in makefile.rules for target in rule.targets]
        for goal in goals:
            if _is_unmakeable(goal, known, folder, job) and makefile.variables.complete:
                fix = did_you_mean(goal, known) or "Name one of its targets."
                yield Problem(name, command.line, f"{file} has no target {goal}.", fix)
        for target, rule in _rules_for(goals or _default_goal(makefile), makefile):
            for problem in _rule_problems(target, rule, makefile, folder, job, check_recipe):
                yield _where_written(problem, name, command, job)
    except MakeError as error:
        yield Problem(file, None, *error.args)
    except RecursionError:
        yield Problem(file, None, "It nests too deeply to be checked.", "Simplify its variables.", "warning")


def _opaque(word: str) -> str:
    return word if is_known(word) else OPAQUE


def _is_unmakeable(goal: str, targets: list[str], folder: str, job: Job) -> bool:
    """Whether no rule fits the goal. make's built-in rules build `a` and `a.o` from `a.c`."""
    start = normpath(join(folder, goal.removesuffix(".o")))
    has_rule = any(OPAQUE in target + goal or stem(target, goal) is not None for target in targets)
    return not has_rule and not any(path.startswith(start) for path in job.files)


def _default_goal(makefile: Makefile) -> list[str]:
    targets = (target for rule in makefile.rules for target in rule.targets)
    ordinary = [target for target in targets if "%" not in target and not re.match(r"\.[^/]*$", target)]
    return makefile.variables.expand("$(.DEFAULT_GOAL)").replace(OPAQUE, "").split() or ordinary[:1]


def _rules_for(goals: list[str], makefile: Makefile) -> Iterator[tuple[str, Rule]]:
    """Yield each target that the goals lead to, with a rule for it whose patterns are filled in."""
    pending, seen = list(goals), set(goals)
    while pending and len(seen) < _MOST_TARGETS:
        target = pending.pop()
        rules = [rule for rule in makefile.rules if target in rule.targets]
        if not any(rule.recipe for rule in rules):
            for rule in makefile.rules:
                # `.cu.o:` is the old way to write `%.o: %.cu`.
                if old := re.fullmatch(r"(\.\w+)(\.\w+)", " ".join(rule.targets)):
                    rule = replace(rule, targets=[f"%{old[2]}"], prerequisites=[f"%{old[1]}"])
                for pattern in (each for each in rule.targets if "%" in each):
                    # A list of files that is not known, as from $(wildcard), may need any pattern.
                    if found := OPAQUE if OPAQUE in target else stem(pattern, target):
                        needs = [each.replace("%", found, 1) for each in rule.prerequisites]
                        rules.append(replace(rule, prerequisites=needs))
        for rule in rules:
            yield target, rule
            pending += set(rule.prerequisites) - seen
            seen.update(rule.prerequisites)


def _rule_problems(
    target: str, rule: Rule, makefile: Makefile, folder: str, job: Job, check_recipe: CheckRecipe
) -> Iterator[Problem]:
    made = {each for other in makefile.rules for each in other.targets}
    for need in rule.prerequisites:
        if (
            _SOURCE.fullmatch(need)
            and need not in made
            and (finding := left_out(normpath(join(folder, need)), job))
        ):
            yield Problem(rule.file, rule.line, *finding, "error" if rule.certain else "warning")
    automatic = {"@": target, "<": "".join(rule.prerequisites[:1]), "^": " ".join(rule.prerequisites)}
    for file, line, text, certain in rule.recipe:
        try:
            prefix, recipe = re.findall(r"(?s)^([\s@+-]*)(.*)", makefile.variables.expand(text, automatic))[0]
        except MakeError as error:
            yield Problem(file, line, *error.args)
            continue
        recipe = recipe.replace(OPAQUE, UNKNOWN) + (" || true" if "-" in prefix else "")
        for problem in check_recipe(file, recipe, folder):
            if problem.file == file:
                problem = replace(problem, line=line)
            if (
                problem.line != line
                or not problem.message.endswith("leaves it out.")
                or not _names(problem, rule)
            ):
                yield problem if certain else replace(problem, severity="warning")


def _names(problem: Problem, rule: Rule) -> bool:
    """Whether a problem is of one of the rule's prerequisites, which are reported at the rule's own line."""
    return any(problem.message.split()[0].endswith(need) for need in rule.prerequisites)


def _where_written(problem: Problem, name: str, command: ShellCommand, job: Job) -> Problem:
    """Move a problem with an architecture from the recipe to where the architecture is named."""
    found = re.search(r"(?:sm|compute)_(\d+)", problem.message)
    if not found or problem.file not in job.files:
        return problem
    named = re.compile(rf"^[^#]*(?:(?:sm|compute)_|=(?:[\s\d]*\s)?){found[1]}\b")
    if any(map(named.search, command.words)):
        return replace(problem, file=name, line=command.line)
    lines = job.files[problem.file].data.decode(errors="replace").split("\n")
    numbers = [number for number, text in enumerate(lines, 1) if named.search(text)]
    return replace(problem, line=numbers[0]) if numbers and problem.line not in numbers else problem
