"""For a report about a command: finds the commands, and the blocks that are their files."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.judge.sides import sentences_in, side_of
from bisectrix.knowledge.tables import table
from bisectrix.propose.code.roles import file_name, is_called_output, is_workaround
from bisectrix.propose.code.snippets import ReportCode
from bisectrix.propose.repair.completion import with_imports
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import Block
from bisectrix_runner.contract import Language

_MOST_COMMANDS, _MOST_BLOCKS, _MOST_FILES = 6, 2000, 20
_AS_MODULE = r"(?:\S*python[\d.]*+(?: -[WX] ?\S++| -(?!m)\w++){0,9}+ -m ?)?"
_START = re.compile(rf"(?:\w++=\S*+ ++){{0,9}}+(?:(?:uv|poetry) run )?{_AS_MODULE}")
_LAUNCH = re.compile(r"python[\d.]*+ [\w./-]++(?<=\.py) ++[^\s|>#]")
_ASKS_NOTHING = re.compile(r" (?:--version|-V|--help|v?\d+\.\d|version\b|: |=)")
_FILE = re.compile(r"(?<![\w=./\\:~-])([\w./\\:~-]+?\.(?:pyi?|rst|toml|cfg|ini|json|ya?ml))\b")
_FLAGS = re.compile(
    r"(?i)(?:\b(?:flags|options|arguments)\b[^:\n]{0,30}+[:*`\s]++|`(?=--))"
    r"(--?[a-z][\w=,.-]*+(?: [\w=,.-]++){0,20}+)"
)
_TREE_ENTRY = re.compile(r"[|\u2502\s]*?(?:[|`]--|[\u251c\u2514]\u2500+) (\w[\w.-]*)/?\s*$")
_PYTHON_LABEL = re.compile(r"py(?:thon)?3?\b")


@dataclass(frozen=True)
class ToolRun:
    script: str  # for a shell
    files: dict[str, str]
    repairs: list[str]
    other_tool: str | None = None  # to install, if the command is not the package's own


def tool_runs(
    blocks: list[Block], code: ReportCode, package: str | None, attached: Mapping[str, str]
) -> list[ToolRun]:
    """The likeliest first; empty unless the report is about a command that it has the files of."""
    blocks = blocks[:_MOST_BLOCKS]
    tools: dict[str, Any] = {package or "": {}, **table("tools")}
    owners = {one: name for name in tools for one in [name, *tools[name].get("programs", ())]}
    typed = {command: owners.get(program) for command, program in _commands(blocks, owners)}
    launches = [command for command, owner in typed.items() if not owner][:_MOST_COMMANDS]
    stated = [command for command, owner in typed.items() if owner and owner == package]
    # One launch is the script's own command line, which the extraction has already.
    scripts = ["\n".join(launches)] if len(launches) > 1 or _only_in_prose(launches, blocks) else []
    scripts += [*stated[:_MOST_COMMANDS], "\n".join(stated[:_MOST_COMMANDS])] if stated else []
    inputs = _Inputs(blocks, code, tool := tools[package or ""], attached)
    runs = [inputs.run_of(script, is_stated=True) for script in dict.fromkeys(scripts)]
    # Issue forms ask for the flags alone.
    prose = "\n".join(block.text for block in blocks if block.label is None)[:20_000]
    flags = dict.fromkeys([*(f"{one} " for one in _FLAGS.findall(prose)[:2]), ""])
    usual = (
        one.replace("FILES", f"{flag}FILES") for flag in flags for one in tool.get("commands", [])
    )
    runs = (
        runs if any(runs) else [inputs.run_of(one, is_stated=False) for one in dict.fromkeys(usual)]
    )
    for command, owner in [*typed.items()][:_MOST_COMMANDS]:
        # Plain pytest does no more than the call of it that is added to a file of tests.
        if (
            owner
            and owner != package
            and (owner != "pytest" or re.search(r" -(?![qvsx]+\b)", command))
        ):
            run = _Inputs(blocks, code, tools[owner], attached).run_of(command, is_stated=True)
            runs.append(run and replace(run, other_tool=owner))
    return list(filter(None, runs))


def _only_in_prose(launches: list[str], blocks: list[Block]) -> bool:
    return any(f"`{one}`" in block.text for one in launches for block in blocks)


def _commands(blocks: list[Block], programs: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each with its program. Not those that are shown because they work."""
    for block in blocks:
        if block.label is None:
            typed = [
                span
                for sentence in sentences_in(block.text)
                if not _works(sentence)
                for span in sentence.split("`")[1::2]
                if " " in span
            ]
        elif _works(block.lead) or _PYTHON_LABEL.match(block.label):
            continue
        else:
            lines = block.text[:20_000].replace("\\\n", " ").split("\n")
            prompted = [x[p.end() :] for x in lines if (p := SHELL_PROMPT.match(x))]
            # What looks at a command's result stays with it.
            prompted = re.split(r"\n(?!cat (?!>|\S+\.py)|grep |diff )", "\n".join(prompted))
            typed = list(filter(None, prompted)) or (
                [] if is_called_output(block) else lines[:_MOST_COMMANDS]
            )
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
    folders: list[tuple[int, str]] = []
    found = []
    for line in listing[:5000].split("\n"):
        if entry := _TREE_ENTRY.match(line):
            folders = [
                *(one for one in folders if one[0] < entry.start(1)),
                (entry.start(1), entry[1]),
            ]
            found += ["/".join(name for _, name in folders)] * entry[1].endswith(".py")
    return found


class _Inputs:
    """The blocks that may be a command's files: those with a name, and Python without one."""

    def __init__(
        self,
        blocks: list[Block],
        code: ReportCode,
        tool: dict[str, Any],
        attached: Mapping[str, str],
    ) -> None:
        self._tool, self._unnamed, self._attached = tool, [], attached
        self._named = dict(code.files)
        # The output names the file, and will match better if ours has the same name.
        located = (
            re.search(r"(?m)^(\w{1,60}\.py)[: ]", b.text) for b in blocks if b.label is not None
        )
        self._name_in_output = next((found[1] for found in located if found), None)
        snippets = {s.position: s for s in code.snippets if s.language is Language.PYTHON}
        for one in code.snippets:
            if one.name and one.language is Language.PYTHON:
                self._named.setdefault(one.name, one.source + "\n")
        trees = (_in_a_tree(block.text) for block in blocks if block.label is not None)
        self._empty = next(filter(None, trees), [])
        for position, block in enumerate(blocks):
            if block.label is None or is_workaround(block.lead) or len(block.text) > 100_000:
                continue
            snippet, name = snippets.get(position), file_name(block)
            # A checker may be complaining of the very spaces that a repair would even out.
            text = snippet.source + "\n" if snippet and not tree_of(block.text) else block.text
            is_python = snippet or (_PYTHON_LABEL.match(block.label) and tree_of(text))
            if setting := self._configuration(block):
                self._named.setdefault(name or setting, text)
            elif is_python and name and name.endswith(".py"):
                self._named.setdefault(name, text)
            elif is_python and not (snippet and (snippet.entries or snippet.name)):
                self._unnamed.append(text)

    def _configuration(self, block: Block) -> str | None:
        """The file in which the tool looks for such a block."""
        start = f"{block.label}\n{block.text[:2000]}"
        files = self._tool.get("files", {})
        return next((name for name, mark in files.items() if re.search(mark, start)), None)

    def run_of(self, script: str, *, is_stated: bool) -> ToolRun | None:
        files, unnamed, repairs = {**self._named, **self._attached}, list(self._unnamed), []
        usual = "input" in self._tool and (self._name_in_output or self._tool["input"])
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
        if (
            usual
            and unnamed
            and not any(name not in self._tool.get("files", ()) for name in inputs)
        ):
            usual = self._tool["input"] if usual in files else usual
            files[usual] = unnamed[0]
            inputs.append(usual)
            repairs.append(f"Saved the report's code as {usual}.")
        own = {name: text for name, text in files.items() if name not in self._attached}
        if not files or len(own) > _MOST_FILES or (usual and not self._fits(files, is_stated)):
            return None
        if "pytest" in script:
            own |= {n: with_imports(x, {}, x)[0] for n, x in own.items() if n.endswith(".py")}
        if usual and is_stated and re.fullmatch(rf"{_AS_MODULE}[\w.]++(?: -\S++)++", script):
            script, is_stated = f"{script} FILES", False
        script = script if is_stated else script.replace("FILES", shlex.join(inputs))
        repairs += [] if is_stated else [f"Ran `{script.partition(' |')[0]}`."]
        return ToolRun(script + "\n", self._tool.get("defaults", {}) | own, repairs)

    def _fits(self, files: dict[str, str], is_stated: bool) -> bool:
        """Code that calls the tool's API is a script, and not the tool's input."""
        return is_stated or any(re.search(self._tool["reads"], text) for text in files.values())
