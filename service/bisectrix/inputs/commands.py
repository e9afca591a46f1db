"""Sorts a report's shell lines: they set variables, install, start a script or show the bug."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise, takewhile

from bisectrix.inputs.script.shell import SHELL_PROMPT, past_heredoc
from bisectrix.inputs.script.typography import PLAIN

_MAX_COMMANDS = 300
_MAX_WORDS_LENGTH = 20_000
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=(.*)", re.DOTALL)
_QUOTED = re.compile(r"""\\.|(?<!\S)#.*|"(?>[^"\\]|\\[\s\S])*+"|'[^']*+'|(["'])""")
_PYTHON = re.compile(r"(?:\S*/)?(?:i?python[\d.]*(?:\.exe)?|py)")
_INSTALL = re.compile(
    r"(?:[\w./-]{0,100}python[\w.]*+ -m ?|uv )?(?:pip[\d.]*|uv|conda|mamba|poetry) (?:install|add) "
)
_SET_UP = re.compile(
    r"(?:sudo )?(?:(?:\S*python\S* -m ?)?(?:pip[\d.]*|venv|virtualenv)|uv (?!run)|conda|mamba|"
    r"apt|apt-get|brew|source|docker|nvidia-smi|lspci|lscpu|uname|which|clear|"
    r"nvcc (?:-V|--version))\b|\. |(?:ls|pwd|cat \S+|\S+ (?:--version|-V)|\S+-cli env|"
    r"transformers env)$|.*(?:collect_env|__version__|show_config|show_versions|"
    r"print_environment_info)"
)
_MAKES_AN_ENVIRONMENT = re.compile(
    rf"(?m)((?:^|&&|;)[ \t]*+)((?:{_INSTALL.pattern}|python[\d.]* -m venv |"
    r"(?:source|\.) \S{0,200}activate)(?>[^;&|\n\\]|\\\n)*+)"
)
_BUILDS = re.compile(r"git clone|\S*python\S* setup\.py|.*install .*(?:git\+|-e | \.(?: |$))")
_OPTIONS_WITH_VALUE = ("-r", "-c", "-f", "-i", "-e", "-n", "--index-url", "--extra-index-url")
_PROSE = ("is", "and", "the", "then", "to", "which", "but", "for", "it", "in", "on", "or", "with")
_LAUNCHERS = ("torchrun", "pytest", "accelerate", "deepspeed", "mpirun", "nvcc")


@dataclass
class Commands:
    variables: dict[str, str] = field(default_factory=dict)
    installs: list[str] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)  # of code that is in no index
    launches: list[list[str]] = field(default_factory=list)  # of a .py or .cu file
    programs: list[str] = field(default_factory=list)  # Python given with -c or as a here-document
    listings: dict[str, str] = field(default_factory=dict)  # files that `cat` shows or writes
    steps: list[str] = field(default_factory=list)  # all but the set-up, as typed
    others: int = 0  # steps that none of the above describes

    def add(self, other: "Commands") -> None:
        """With what the other sets, installs and starts."""
        self.variables |= other.variables
        self.installs += other.installs
        self.builds += other.builds
        self.launches += other.launches


def read_commands(text: str) -> Commands:
    found = Commands()
    for command, body, output in islice(_commands(text), _MAX_COMMANDS):
        if listed := re.fullmatch(r"cat (?:> ?)?([\w./-]++)", command):
            # After a step, it shows what that step wrote.
            if not found.steps or ">" in command or listed[1].endswith((".py", ".cu")):
                found.listings[listed[1]] = "\n".join(takewhile(lambda x: x != "^D", output))
            continue
        parts = _simple_commands(command)
        if any([_record(words, body[:-1], found) for words in parts]):  # noqa: C419
            found.steps.append("\n".join([command, *body]))
    return found


def without_set_up(script: str) -> tuple[str, list[str]]:
    """A shell script that installs nothing, and what it installed. A run has its environment."""
    commands = [found[2] for found in _MAKES_AN_ENVIRONMENT.finditer(script)]
    return _MAKES_AN_ENVIRONMENT.sub(r"\1true", script), read_commands("\n".join(commands)).installs


def _commands(text: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each command with its here-document and, in a session, what it printed."""
    lines = text.split("\n")
    prompted = any(SHELL_PROMPT.match(line) for line in lines)
    at = 0
    while at < len(lines):
        prompt = SHELL_PROMPT.match(lines[at])
        command = lines[at][prompt.end() if prompt else 0 :].rstrip()
        at += 1
        if not command or (prompted and not prompt):
            continue
        if _is_open(command):
            command, at = _continued(command, lines, at)
        start, at = at, past_heredoc(command, lines, at)
        body, start = lines[start:at], at
        if body and all(line.startswith(">") for line in body):
            body = [line[2:] for line in body]
        while prompted and at < len(lines) and not SHELL_PROMPT.match(lines[at]):
            at += 1
        yield command, body, lines[start:at]


def _is_open(command: str) -> bool:
    """Whether it goes on in the next line, after a backslash or inside quotes."""
    return command.endswith("\\") or any(match[1] for match in _QUOTED.finditer(command))


def _continued(command: str, lines: list[str], at: int) -> tuple[str, int]:
    whole = command
    for end in range(at, min(len(lines), at + 100)):
        if len(whole) > _MAX_WORDS_LENGTH // 4:
            break
        whole += "\n" + lines[end].removeprefix("> ")
        if not _is_open(whole):
            return whole, end + 1
    return command, at


def _simple_commands(command: str) -> list[list[str]]:
    text = command[:_MAX_WORDS_LENGTH].replace("\\\n", " ")
    lexer = shlex.shlex(text.translate(PLAIN), posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    try:
        parts = groupby(lexer, key=lambda word: word in ("&&", ";", "||"))
        return [list(words) for is_separator, words in parts if not is_separator]
    except ValueError:
        return [text.split()]


def _record(words: list[str], document: list[str], found: Commands) -> bool:
    """Records what one command does, and says whether a shell reproducer would need it."""
    sets = words[0] in ("export", "env", "time") or (words[0] == "set" and "=" in words[-1])
    words = words[1:] if sets else [words[0].removeprefix("$env:"), *words[1:]]
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        if assignment[1].isupper():
            found.variables[assignment[1]] = assignment[2]
        words = words[1:]
    words = words[2:] if words[:2] in (["uv", "run"], ["poetry", "run"]) else words
    if not words:
        return True
    line = " ".join(words)[:500]
    if _BUILDS.match(line):
        found.builds.append(line)
        return False
    if install := _INSTALL.match(line):
        # On a copied page, the next sentence can follow on the same line.
        arguments = takewhile(lambda word: word not in _PROSE, words[install[0].count(" ") :])
        for before, word in pairwise(["", *arguments]):
            if not word.startswith("-") and before not in _OPTIONS_WITH_VALUE:
                found.installs.append(word)
    reads_a_file = any(re.match("<(?!<)", word) for word in words)
    is_python = _PYTHON.fullmatch(words[0][-100:]) and not reads_a_file
    # A one-liner that prints a version is set-up; a longer program that also does is not.
    is_program = is_python and "-c" in words[1:-1] and line.count(";") + line.count("\n") > 2
    if _SET_UP.match(line) and not is_program:
        return False
    if is_python and len(words) > 2 and words[-2] == "-c":
        found.programs.append(textwrap.dedent(words[-1]))
    elif is_python and document:
        found.programs.append("\n".join(document))
    elif words[0] == "cat" and document and (name := re.search(r"(?<!<)> ?([\w./-]++)", line)):
        found.listings[name[1]] = "\n".join(document)
    elif (is_python or words[0] in _LAUNCHERS) and re.search(r"\.(?:py|cu)\b", line):
        found.launches.append(words)
    elif is_python and len(words) == 1:
        return False
    elif words[0] not in ("cd", "set") and not words[0].startswith("./"):
        found.others += 1
    return True
