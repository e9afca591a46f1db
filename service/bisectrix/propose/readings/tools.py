"""For a report about a command: finds the commands, and the blocks that are their files."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.judge.sides import sentences_in, side_of
from bisectrix.knowledge.tables import table
from bisectrix.model.patched import with_lines_on_top
from bisectrix.propose.code.collect import ReportCode
from bisectrix.propose.code.reproducer import missing_imports
from bisectrix.propose.code.roles import file_name, is_called_output, is_workaround
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block, prose_of
from bisectrix_runner.contract import Language

_Tool = dict[str, Any]  # a row of knowledge/tools.toml
_MOST_COMMANDS, _MOST_BLOCKS, _MOST_FILES = 6, 2000, 20
_AS_MODULE = r"(?:\S*python[\d.]*+(?> -[WX] ?\S++| -(?!m)\w++){0,9}+ -m ?)?"
_START = re.compile(rf"(?>\w++=\S*+ ++){{0,9}}+(?:(?:uv|poetry) run )?{_AS_MODULE}")
_LAUNCH = re.compile(r"python[\d.]*+ [\w./-]++(?<=\.py) ++[^\s|>#]")
_ASKS_NOTHING = re.compile(r" (?:--version|-V|--help|v?\d+\.\d|version\b|: |=)")
_FILE = re.compile(r"(?<![\w=./\\:~-])([\w./\\:~-]+?\.(?:pyi?|rst|toml|cfg|ini|json|ya?ml))\b")
_FLAGS = re.compile(
    r"(?i)(?:\b(?:flags|options|arguments)\b[^:\n]{0,30}+[:*`\s]++|`(?=--))"
    r"(--?[a-z][\w=,.-]*+(?> [\w=,.-]++){0,20}+)"
)
_TREE_ENTRY = re.compile(r"[|\u2502\s]*?(?:[|`]--|[\u251c\u2514]\u2500+) (\w[\w.-]*)/?\s*$")
_PYTHON_LABEL = re.compile(r"py(?:thon)?3?\b")


@dataclass(frozen=True)
class ToolRun:
    script: str  # for a shell
    files: dict[str, str]
    repairs: list[str]
    other_tool: str | None = None  # to install, if the command is not the package's own
    is_guess: bool = False


def tool_runs(
    blocks: list[Block], code: ReportCode, package: str | None, attached: Mapping[str, str]
) -> list[ToolRun]:
    """The likeliest first; empty unless the report is about a command that it has the files of."""
    blocks = blocks[:_MOST_BLOCKS]
    tools: dict[str, _Tool] = {package or "": {}, **table("tools")}
    owners = {one: name for name in tools for one in [name, *tools[name].get("programs", ())]}
    typed = {command: owners.get(program) for command, program in _commands(blocks, owners)}
    launches = [command for command, owner in typed.items() if not owner][:_MOST_COMMANDS]
    stated = [one for one, owner in typed.items() if owner and owner == package][:_MOST_COMMANDS]
    # One launch is the script's own command line, which the extraction has already.
    is_in_prose = any(f"`{one}`" in block.text for one in launches for block in blocks)
    scripts = ["\n".join(launches)] if len(launches) > 1 or is_in_prose else []
    scripts += [*stated, "\n".join(stated)] if stated else []
    inputs = _Inputs(blocks, code, tool := tools[package or ""], attached)
    runs = [inputs.run_of(script, is_stated=True) for script in dict.fromkeys(scripts)]
    if not any(runs):  # issue forms ask for the flags alone
        flags = [*(f"{one} " for one in _FLAGS.findall(prose_of(blocks)[:20_000])[:2]), ""]
        usual = (c.replace("FILES", f"{f}FILES") for f in flags for c in tool.get("commands", []))
        runs = [inputs.run_of(command, is_stated=False) for command in dict.fromkeys(usual)]
    for command, owner in [*typed.items()][:_MOST_COMMANDS]:
        if not owner or owner == package:
            continue
        # A file of tests is run by itself, so its runner's command matters only for its flags.
        is_checker = not tools[owner].get("runs_tests")
        if is_checker or re.search(r" -(?![qvsx]+\b)", command):
            run = _Inputs(blocks, code, tools[owner], attached).run_of(command, is_stated=True)
            # A checker that a report on another package names may have nothing to do with its bug.
            runs.append(run and replace(run, other_tool=owner, is_guess=is_checker))
    return list(filter(None, runs))


def _commands(blocks: list[Block], programs: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each with its program. Not those that are shown because they work."""
    for block in blocks:
        if block.label is None:
            sentences = filterfalse(_works, sentences_in(block.text))
            typed = [span for one in sentences for span in one.split("`")[1::2] if " " in span]
        elif _works(block.lead) or _PYTHON_LABEL.match(block.label):
            continue
        else:
            lines = block.text[:20_000].replace("\\\n", " ").split("\n")
            prompted = [x[p.end() :] for x in lines if (p := SHELL_PROMPT.match(x))]
            # What looks at a command's result stays with it.
            prompted = re.split(r"\n(?!cat (?!>|\S+\.py)|grep |diff )", "\n".join(prompted))
            unprompted = [] if is_called_output(block) else lines[:_MOST_COMMANDS]
            typed = list(filter(None, prompted)) or unprompted
        for command in (text[:1000].translate(PLAIN).strip() for text in typed):
            start = _START.match(command)
            program, _, arguments = command[start.end() if start else 0 :].partition(" ")
            is_tool = program and program in programs and not _ASKS_NOTHING.match(f" {arguments}")
            if (is_tool and not looks.is_sentence(command)) or _LAUNCH.match(command):
                yield command.replace("py.test", "pytest"), program


def _works(words: str) -> bool:
    side = side_of(words)
    return is_workaround(words) or bool(side and side.is_good and not re.search(r"\d\.\d", words))


def _in_a_tree(listing: str) -> list[str]:
    """The Python files in what the `tree` command prints."""
    parts: dict[int, str] = {}  # of the latest path, by their column
    found = []
    for entry in filter(None, map(_TREE_ENTRY.match, listing[:5000].split("\n"))):
        column = entry.start(1)
        parts = {at: part for at, part in parts.items() if at < column} | {column: entry[1]}
        found.append("/".join(parts.values()))
    return [path for path in found if path.endswith(".py")]


class _Inputs:
    """The blocks that may be a command's files: those with a name, and Python without one."""

    def __init__(
        self, blocks: list[Block], code: ReportCode, tool: _Tool, attached: Mapping[str, str]
    ) -> None:
        self._tool, self._unnamed, self._attached = tool, [], attached
        self._named, fenced = dict(code.files), [b for b in blocks if b.label is not None]
        # The output names the file, and will match better if ours has the same name.
        located = re.search(r"(?m)^(\w{1,60}\.py)[: ]", "\n".join(block.text for block in fenced))
        self._usual = "input" in tool and (located[1] if located else tool["input"])
        self._empty = next(filter(None, (_in_a_tree(block.text) for block in fenced)), [])
        python = [one for one in code.snippets if one.language is Language.PYTHON]
        for one in python:
            if one.name:
                self._named.setdefault(one.name, one.source + "\n")
        snippets = {one.block.position: one for one in python}
        for block in fenced:
            if is_workaround(block.lead) or len(block.text) > 100_000:
                continue
            snippet, name = snippets.get(block.position), file_name(block)
            # A checker may be complaining of the very spaces that a repair would even out.
            text = snippet.source + "\n" if snippet and not tree_of(block.text) else block.text
            is_python = snippet or (_PYTHON_LABEL.match(block.label or "") and tree_of(text))
            # The files in which the tool looks for such a block of settings.
            start, marks = f"{block.label}\n{block.text[:2000]}", tool.get("files", {})
            if settings := [one for one in marks if re.search(marks[one], start)]:
                self._named.setdefault(name or settings[0], text)
            elif is_python and name and name.endswith(".py"):
                self._named.setdefault(name, text)
            elif is_python and not (snippet and (snippet.entries or snippet.name)):
                self._unnamed.append(text)

    def run_of(self, script: str, *, is_stated: bool) -> ToolRun | None:
        files, unnamed, repairs = {**self._named, **self._attached}, list(self._unnamed), []
        tool, usual = self._tool, self._usual
        if is_stated and self._empty and not unnamed:
            names = {name.rpartition("/")[2] for name in files}
            files |= {one: "" for one in self._empty if one.rpartition("/")[2] not in names}
        for path in dict.fromkeys(_FILE.findall(script)):
            name = re.split(r"[/\\]", path)[-1]
            known = [one for one in files if one == path or one.rpartition("/")[2] == name]
            if not known and name.endswith(".py") and unnamed:
                files[name] = unnamed.pop(0)
                repairs.append(f"Saved the report's code as {name}.")
            elif not known and not re.search(rf"> ?{re.escape(path)}", script):
                return None
            script = script.replace(path, known[0] if known else name)
        inputs = [name for name in files if name.endswith(".py") and name != "conftest.py"]
        if usual and unnamed and all(name in tool.get("files", ()) for name in inputs):
            usual = tool["input"] if usual in files else usual
            files[usual] = unnamed[0]
            inputs.append(usual)
            repairs.append(f"Saved the report's code as {usual}.")
        own = {name: text for name, text in files.items() if name not in self._attached}
        # Code that calls the tool's API is a script, and not the tool's input.
        fits = is_stated or not usual or any(re.search(tool["reads"], x) for x in files.values())
        if not files or len(own) > _MOST_FILES or not fits:
            return None
        for name, text in own.items() if tool.get("runs_tests") else ():
            if name.endswith(".py"):
                own[name] = with_lines_on_top(text, missing_imports(text, {}, text))
        if usual and is_stated and re.fullmatch(rf"{_AS_MODULE}[\w.]++(?> -\S++)++", script):
            script, is_stated = f"{script} FILES", False
        script = script if is_stated else script.replace("FILES", shlex.join(inputs))
        repairs += [] if is_stated else [f"Ran `{script.partition(' |')[0]}`."]
        return ToolRun(script + "\n", tool.get("defaults", {}) | own, repairs)
