"""For a report about a command: finds the commands, and the blocks that are their files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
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
_START = re.compile(r"(?:\w++=\S*+ ++){0,9}+(?:(?:uv|poetry) run )?(?:\S*python[\d.]*+ -m ?)?")
_LAUNCH = re.compile(r"python[\d.]*+ [\w./-]++(?<=\.py) ++[^\s|>#]")
_ASKS_NOTHING = re.compile(r" (?:--version|-V|--help|v?\d+\.\d|version\b|: |=)")
_FILE = re.compile(r"(?<![\w=./\\:~-])([\w./\\:~-]+?\.(?:pyi?|rst|toml|cfg|ini|json|ya?ml))\b")
_PYTHON_LABEL = re.compile(r"py(?:thon)?3?\b")


@dataclass(frozen=True)
class ToolRun:
    script: str  # for a shell
    files: dict[str, str]
    repairs: list[str]
    is_stated: bool  # the report gives the command
    is_of_the_package: bool  # as opposed to a script of the reporter's, with its arguments


def tool_runs(blocks: list[Block], code: ReportCode, package: str | None) -> list[ToolRun]:
    """The likeliest first; empty unless the report is about a command that it has the files of."""
    blocks = blocks[:_MOST_BLOCKS]
    tool: dict[str, Any] = table("tools").get(package or "", {})
    programs = [*tool.get("programs", ()), *filter(None, [package])]
    stated = list(dict.fromkeys(_commands(blocks, programs)))[:_MOST_COMMANDS]
    launches = [command for command in stated if _LAUNCH.match(command)]
    stated = [command for command in stated if command not in launches]
    # One launch is the script's own command line, which the extraction has already.
    scripts = ["\n".join(launches)] if len(launches) > 1 or _only_in_prose(launches, blocks) else []
    scripts += [*stated, "\n".join(stated)] if stated else []
    inputs = _Inputs(blocks, code, tool)
    runs = [inputs.run_of(script, is_stated=True) for script in dict.fromkeys(scripts)]
    usual = (inputs.run_of(script, is_stated=False) for script in tool.get("commands", []))
    return list(filter(None, runs)) or list(filter(None, usual))


def _only_in_prose(launches: list[str], blocks: list[Block]) -> bool:
    return any(f"`{one}`" in block.text for one in launches for block in blocks)


def _commands(blocks: list[Block], programs: list[str]) -> Iterator[str]:
    """Not those that are shown because they work."""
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
            is_tool = program in programs and not _ASKS_NOTHING.match(f" {arguments}")
            if (is_tool and not looks.is_sentence(command)) or _LAUNCH.match(command):
                yield command.replace("py.test", "pytest")


def _works(words: str) -> bool:
    side = side_of(words)
    return is_workaround(words) or bool(side and side.is_good and not re.search(r"\d\.\d", words))


class _Inputs:
    """The blocks that may be a command's files: those with a name, and Python without one."""

    def __init__(self, blocks: list[Block], code: ReportCode, tool: dict[str, Any]) -> None:
        self._tool, self._named, self._unnamed = tool, dict(code.files), []
        # The output names the file, and will match better if ours has the same name.
        located = (
            re.search(r"(?m)^(\w{1,60}\.py)[: ]", b.text) for b in blocks if b.label is not None
        )
        self._name_in_output = next((found[1] for found in located if found), None)
        snippets = {s.position: s for s in code.snippets if s.language is Language.PYTHON}
        for one in code.snippets:
            if one.name and one.language is Language.PYTHON:
                self._named.setdefault(one.name, one.source + "\n")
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
        files, unnamed, repairs = dict(self._named), list(self._unnamed), []
        usual = "input" in self._tool and (self._name_in_output or self._tool["input"])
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
        if not files or len(files) > _MOST_FILES or (usual and not self._fits(files, is_stated)):
            return None
        if "pytest" in script:
            files = {name: _with_imports(name, text) for name, text in files.items()}
        script = script.replace("FILES", " ".join(inputs)) if not is_stated else script
        repairs += [] if is_stated else [f"Ran `{script.partition(' |')[0]}`."]
        files = self._tool.get("defaults", {}) | files
        return ToolRun(script + "\n", files, repairs, is_stated, not _LAUNCH.match(script))

    def _fits(self, files: dict[str, str], is_stated: bool) -> bool:
        """Code that calls the tool's API is a script, and not the tool's input."""
        return is_stated or any(re.search(self._tool["reads"], text) for text in files.values())


def _with_imports(name: str, text: str) -> str:
    return with_imports(text, {}, text)[0] if name.endswith(".py") else text
