"""The `/bisect [options]` line of a comment."""

import re
import shlex

from bisectrix.intake.options import OPERATOR_SETTINGS, parse_request, suggestion
from bisectrix.intake.typography import PLAIN
from bisectrix.model.errors import BadInput

_MAX_LENGTH = 10_000
_FLAGS = (
    *("--package", "--range", "--good", "--bad", "--python", "--cuda", "--os", "--gcc", "--gpus"),
    *("--axis", "--with", "--env", "--expect", "--timeout", "--memory", "--stop-at", "--over"),
    *("--slower-than", "--nightlies", "--title"),
)
_COMMAND = re.compile(r" {0,3}/bisect(?:\s(.*))?", re.IGNORECASE)
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")


def parse_command(text: str) -> dict[str, object] | None:
    """The options as a request names them, or None where the comment holds no command."""
    line = _command_line(text)
    if line is None:
        return None
    options: dict[str, object] = {}
    requirements: list[str] = []
    variables: dict[str, str] = {}
    axes: dict[str, list[str]] = {}
    words = iter(_words(line))
    for word in words:
        flag, equals, value = word.partition("=")
        flag = _flag(flag)
        if flag == "--nightlies":
            options["nightlies"] = value if equals else True
            continue
        value = value if equals else next(words, "--")
        if value == "--" or value in _FLAGS:
            raise BadInput(f"{flag} needs a value after it.", flag[2:])
        if flag == "--with":
            options["with"] = requirements = [*requirements, value]
        elif flag == "--env":
            options["env"] = variables = variables | dict([_pair(flag, value)])
        elif flag == "--axis":
            name, values = _pair(flag, value)
            axes.setdefault(name, []).extend(values.split(","))
            options["axes"] = axes
        else:
            options[flag[2:].replace("-", "_")] = value
    checked = parse_request({**options, "script": "pass"}).model_dump()
    return {name: checked[name] for name in options}


def _command_line(text: str) -> str | None:
    """The first command that the writer gives, not one that is quoted, shown or hidden."""
    text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text.lstrip("\ufeff"))
    fence = ""
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        mark = _FENCE.fullmatch(line)
        if fence:
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        elif mark:
            fence = mark[1]
        elif command := _COMMAND.fullmatch(line):
            return command[1] or ""
    return None


def _words(line: str) -> list[str]:
    if len(line) > _MAX_LENGTH:
        raise BadInput(f"The command is over {_MAX_LENGTH:,} characters. Shorten it.")
    # Phones turn two hyphens into one dash.
    lexer = shlex.shlex(
        re.sub(r"(?<!\S)[\u2013\u2014]-?(?=\w)", "--", line).translate(PLAIN), posix=True
    )
    lexer.whitespace_split = True
    lexer.quotes += "`"
    lexer.commenters = lexer.escape = ""  # a regex keeps its backslashes
    try:
        return list(lexer)
    except ValueError:
        raise BadInput("The command has a quote that is never closed. Close it.") from None


def _flag(word: str) -> str:
    flag = word.lower().replace("_", "-")
    name = flag.lstrip("-").replace("-", "_")
    if name in OPERATOR_SETTINGS:
        raise BadInput(f"{word} is the operator's setting, and no comment can set it.", name)
    if flag not in _FLAGS:
        raise BadInput(f"{word[:50]!r} is not an option of /bisect. {suggestion(flag, _FLAGS)}")
    return flag


def _pair(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise BadInput(f"{flag} takes NAME=VALUE, not {text[:50]!r}.", flag[2:])
    return name, value
