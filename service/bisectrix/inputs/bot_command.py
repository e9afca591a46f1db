"""Parses the `/bisect [options]` or `/verify [#issue]` line of a GitHub comment."""

import re
import shlex

from bisectrix.inputs.options import OPERATOR_SETTINGS, parse_request, suggestion
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.model.errors import BadInput
from bisectrix.model.options import Option, options_of
from bisectrix.model.request import Door

_MAX_LENGTH = 10_000
_COMMAND = re.compile(r" {0,3}/bisect(?:\s(.*))?", re.IGNORECASE)
_VERIFY = re.compile(r" {0,3}/(?:bisect +)?verify(?:\s(.*))?", re.IGNORECASE)
_ISSUE = re.compile(r"(?:#|https://\S+/issues/)?(\d{1,12})")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")


def parse_command(text: str) -> dict[str, object] | None:
    """The options as a request names them, or None where the comment holds no command."""
    line = _command_line(text)
    if line is None:
        return None
    flags = {option.flag: option for option in options_of(Door.BOT)}
    texts: dict[str, list[str]] = {}
    words = iter(_words(line))
    for word in words:
        flag, equals, value = word.partition("=")
        option = _option_for(flag, flags)
        if not equals:
            value = "true" if option.is_switch else next(words, "--")
        if value == "--" or value in flags:
            raise BadInput(f"{option.flag} needs a value after it.", option.name)
        texts.setdefault(option.flag, []).append(value)
    options = {flags[flag].name: flags[flag].read(given) for flag, given in texts.items()}
    checked = parse_request({**options, "script": "pass"}).model_dump()
    return {name: checked[name] for name in options}


def parse_verify(text: str) -> list[int] | None:
    """The issue that it names, if it names one, or None where the comment holds no command."""
    line = _command_line(text, _VERIFY)
    if line is None:
        return None
    if issue := _ISSUE.fullmatch(line.strip()):
        return [int(issue[1])]
    if line.strip():
        raise BadInput("/verify takes nothing but an issue's number.")
    return []


def _command_line(text: str, pattern: re.Pattern[str] = _COMMAND) -> str | None:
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
        elif command := pattern.fullmatch(line):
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


def _option_for(word: str, flags: dict[str, Option]) -> Option:
    flag = word.lower().replace("_", "-")
    name = flag.lstrip("-").replace("-", "_")
    if name in OPERATOR_SETTINGS:
        raise BadInput(f"{word} is the operator's setting, and no comment can set it.", name)
    if flag not in flags:
        raise BadInput(f"{word[:50]!r} is not an option of /bisect. {suggestion(flag, flags)}")
    return flags[flag]
