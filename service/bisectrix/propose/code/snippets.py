"""Collects the snippets of code in a report's blocks, each repaired and with its role."""

import ast
import re
import textwrap
from dataclasses import dataclass, field, replace

from bisectrix.inputs.commands import Commands, read_commands
from bisectrix.inputs.files import Script, language_of
from bisectrix.inputs.script.languages import SHELL_COMMAND
from bisectrix.inputs.script.names import Names, names_of
from bisectrix.inputs.script.shell import SHELL_PROMPT, python_sources
from bisectrix.inputs.script.syntax import parsable_lines, tree_of, without_text
from bisectrix.inputs.script.tests import runs_something, with_tests_run
from bisectrix.inputs.script.typography import changes, straighten_uncompiled
from bisectrix.judge.sides import BEFORE_VALUE, sentences_in, side_of
from bisectrix.model.reading import Side
from bisectrix.propose.code import classify, roles, transcripts
from bisectrix.propose.code.roles import Role
from bisectrix.propose.code.transcripts import PastedCode, SessionEntry
from bisectrix.propose.repair.copy_damage import undo_copy_damage
from bisectrix.propose.split import lines as looks
from bisectrix.propose.split.blocks import STORED_OUTPUT, Block
from bisectrix_runner.contract import Language

_MAX_SNIPPETS = 40
_MAX_BLOCKS = 300
# Names and numbers in all of a report's code. Each costs many walks of a syntax tree.
_MAX_WORDS = 20_000
_MAX_UNINDENTED_LINES = 500
_OUTCOME = re.compile(
    r"(?i)\b(?:return|give|gave|yield|print|output|produce|result|rais|throw|fail|crash|hang|"
    r"should|evaluates|simplifies|becomes|get|got)|Error\b|[=-]>"
)
_DIRECTIVE = re.compile(r"\s*+# *+(?:include|define|undef|if|ifn?def|pragma)\b")


@dataclass
class Snippet:
    language: Language
    source: str
    position: int  # of its block
    role: Role
    is_announced: bool  # as the reproducer
    name: str | None = None
    tree: ast.Module | None = None
    names: Names = field(default_factory=Names)
    repairs: list[str] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    entries: list[SessionEntry] = field(default_factory=list)  # if it was a session
    is_inline: bool = False  # it was gathered from sentences
    is_attached: bool = False  # it came as a file, and is the reproducer


@dataclass
class ReportCode:
    snippets: list[Snippet] = field(default_factory=list)
    commands: list[Commands] = field(default_factory=list)  # except those of workarounds
    files: dict[str, str] = field(default_factory=dict)  # the named blocks that are not snippets
    positions: set[int] = field(default_factory=set)  # of blocks that hold code and no output
    words_left: int = _MAX_WORDS
    lines_left: int = _MAX_UNINDENTED_LINES
    is_too_long: bool = False  # some code was skipped because a limit was reached


def code_in(blocks: list[Block], script: Script | None) -> ReportCode:
    found = ReportCode()
    non_prose = [(at, b) for at, b in enumerate(blocks) if b.label not in (None, STORED_OUTPUT)]
    for position, block in non_prose[:_MAX_BLOCKS]:
        _BlockReader(block, position, found).read()
    _add_inline_calls(blocks, found)
    if script:
        language, text = script.language or Language.PYTHON, script.text.rstrip()
        if language is Language.PYTHON:
            text = with_tests_run(undo_copy_damage(text, 0).source, "conftest.py" in script.files)
        tree = tree_of(text) if language is Language.PYTHON else None
        own = Snippet(language, text, len(blocks) - 1, Role.CANDIDATE, True, script.name, tree)
        found.snippets.append(
            replace(own, names=names_of(tree) if tree else Names(), is_attached=True)
        )
        found.commands.append(Commands(installs=script.installs))
    return found


def _add_inline_calls(blocks: list[Block], found: ReportCode) -> None:
    """Programs, and calls whose outcome a sentence gives, with the names that they need."""
    known = "".join("".join(snippet.source.split()) for snippet in found.snippets)
    spans: dict[str, None] = {}
    position = None
    for at, block in enumerate(blocks[:_MAX_BLOCKS]):
        for sentence in sentences_in(block.text) if block.label is None else ():
            parts = [] if roles.is_workaround(sentence) else sentence.split("`")[:40]
            for number in range(1, len(parts) - 1, 2):
                code, before = parts[number].strip(), parts[number - 1][-120:]
                code = next(python_sources(code), code) if " -c " in code else code
                is_new = "".join(code.split()) not in known and not BEFORE_VALUE.search(before)
                if not is_new or len(spans) >= _MAX_SNIPPETS or not (tree := tree_of(code)):
                    continue
                if re.match(r"import |from |\w++ = ", code):
                    spans[code] = None
                    position = at if names_of(tree).imports and runs_something(tree) else position
                elif _is_a_whole_call(tree) and _OUTCOME.search(" ".join(parts[number + 1 :])):
                    spans[code], position = None, at
    if position is not None:
        count = len(found.snippets)
        pasted = PastedCode("\n".join(spans), repairs=["Took the code out of the sentences."])
        _BlockReader(Block(pasted.source, ""), position, found).python(pasted, None)
        found.positions.discard(position)
        for snippet in found.snippets[count:]:
            snippet.is_inline = True


def _is_a_whole_call(tree: ast.Module) -> bool:
    """Not a function's name, as `sort()` or `plot(...)` is."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    is_elided = any(isinstance(n, ast.Constant) and n.value is ... for n in ast.walk(tree))
    return any(call.args for call in calls) and not is_elided


@dataclass(frozen=True)
class _BlockReader:
    """Adds what one block holds to `found`."""

    block: Block
    position: int
    found: ReportCode

    def read(self) -> None:
        text, label = textwrap.dedent(self.block.text).strip("\n"), self.block.label or ""
        name, first = roles.file_name(self.block), classify.first_line(text)
        if name and not language_of(name) and not looks.starts_python(looks.bare(first)):
            self.found.files.setdefault(name, text + "\n")
        if not first or classify.is_other_format(label, first):
            return
        is_shell = classify.starts_as_shell(label, first)
        if transcripts.is_transcript(text):
            if is_shell:
                self._shell(text.partition(">>>")[0].partition("In [")[0], None)
            self.python(transcripts.from_transcript(text), None)
        elif is_shell and not classify.turns_into_python(text):
            self._shell(text, name)
        elif classify.is_c(text, first):
            self._cuda(text, name)
        else:
            if is_shell:
                self._shell("\n".join(filter(looks.is_command, text.split("\n"))), None)
            self.python(PastedCode(text), name)

    def _snippet(self, language: Language, source: str, name: str | None) -> Snippet:
        role, is_announced = roles.role_of(self.block, source), roles.is_announced(self.block)
        own_name = name if language_of(name or "") is language else None
        return Snippet(language, source, self.position, role, is_announced, own_name)

    def _has_room_for(self, code: str) -> bool:
        words = _count_words(code)
        return words <= self.found.words_left and len(self.found.snippets) < _MAX_SNIPPETS

    def _shell(self, text: str, name: str | None) -> None:
        plain = straighten_uncompiled(text, Language.SHELL)
        lines = (x for x in plain.split("\n") if not roles.is_workaround(x.partition(" # ")[2]))
        commands = read_commands("\n".join(lines))
        snippet = self._snippet(Language.SHELL, "\n".join(commands.steps), name)
        if snippet.role is Role.CANDIDATE:
            self.found.commands.append(commands)
        self.found.files |= {path: body + "\n" for path, body in commands.listings.items()}
        if not self._is_script(commands, snippet):
            self._code_in(commands)
        elif self._has_room_for(snippet.source):
            snippet.repairs = changes(text, plain)
            if snippet.source.split() != plain.split():
                snippet.repairs.append("Left out the shell's prompts, output and set-up commands.")
            self.found.snippets.append(snippet)
        else:
            self.found.is_too_long = True

    def _is_script(self, commands: Commands, snippet: Snippet) -> bool:
        """Whether the shell's part matters, beyond starting one program."""
        if commands.programs and len({*commands.programs}) + len(commands.launches) > 1:
            return True
        if not commands.others:
            return False
        if commands.programs or (commands.launches and commands.listings):
            return True
        # Output is often fenced as shell too, so something must show that these are commands.
        start = snippet.source[: looks.MAX_LINE]
        if looks.TRACEBACK.search(snippet.source) or looks.EXCEPTION.match(start):
            return False
        is_typed = SHELL_PROMPT.match(self.block.text) or any(
            map(SHELL_COMMAND.match, start.split("\n"))
        )
        return bool(is_typed or (snippet.is_announced and not roles.is_called_output(self.block)))

    def _code_in(self, commands: Commands) -> None:
        for program in dict.fromkeys(commands.programs):
            self.python(
                PastedCode(program, repairs=["Took the code out of the shell command."]), None
            )
        for path, listing in commands.listings.items():
            if path.endswith(".py"):
                self.python(PastedCode(listing), path)
            elif path.endswith(".cu"):
                self._cuda(listing, path)

    def _cuda(self, text: str, name: str | None) -> None:
        snippet = self._snippet(Language.CUDA, straighten_uncompiled(text, Language.CUDA), name)
        snippet.name, snippet.repairs = name, changes(text, snippet.source)
        first, _, rest = snippet.source.partition("\n")
        if first.lstrip().startswith(("#", "%%")) and not _DIRECTIVE.match(first):
            snippet.source = f"// {first.lstrip('#% ')}\n{rest}"
            snippet.repairs.append(f"Made a comment of `{first[:60]}`, a first line that is not C.")
        if len(self.found.snippets) < _MAX_SNIPPETS:
            self.found.snippets.append(snippet)
            self.found.positions.add(self.position)

    def python(self, pasted: PastedCode, name: str | None) -> None:
        if not self._has_room_for(pasted.source.partition("Traceback (most recent")[0]):
            self.found.is_too_long |= looks.is_mostly_python(pasted.source)
            return
        pasted = transcripts.without_magics(pasted)
        repaired = undo_copy_damage(pasted.source, self.found.lines_left)
        self.found.lines_left -= repaired.lines_searched
        snippet = self._snippet(Language.PYTHON, repaired.source, name)
        if pasted.entries and not roles.is_workaround(f"{self.block.heading} {self.block.lead}"):
            snippet.role = Role.WORKS if snippet.role is Role.WORKS else Role.CANDIDATE
        if pasted.commands and snippet.role is Role.CANDIDATE:
            self.found.commands.append(read_commands("\n".join(pasted.commands)))
        if tree := repaired.tree:
            self.found.words_left -= _count_words(repaired.source)
            is_wished = side_of(self.block.lead) is Side.EXPECTED and bool(self.found.snippets)
            is_output = is_wished or roles.is_called_output(self.block)
            is_output = is_output and classify.is_only_values(tree)
            shows_values = any(entry.output for entry in pasted.entries)
            if (is_output and not pasted.entries) or not classify.is_program(tree, shows_values):
                return
        elif not looks.is_mostly_python(repaired.source):
            return
        snippet.tree, snippet.names = tree, names_of(tree or parsable_lines(repaired.source))
        snippet.alternatives, snippet.entries = repaired.alternatives, pasted.entries
        snippet.repairs = pasted.repairs + repaired.repairs
        self.found.snippets.append(snippet)
        if len(repaired.source.split()) >= len(self.block.text.split()):
            self.found.positions.add(self.position)


def _count_words(code: str) -> int:
    fields = code.count("{")  # an f-string's are code too
    return fields + re.subn(r"\w++|[\[(]|\.\.\.|\"\"", "", without_text(code))[1]
