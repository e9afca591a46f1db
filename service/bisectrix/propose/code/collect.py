"""Collects the snippets of code in a report's blocks, each repaired and with its role.

A fence's label is only a hint: templates label output as code.
"""

import ast
import re
import textwrap
from collections.abc import Iterator

from bisectrix.inputs.commands import Commands, read_commands
from bisectrix.inputs.files import Script, language_of
from bisectrix.inputs.script.languages import SHELL_COMMAND
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.shell import SHELL_PROMPT, python_sources
from bisectrix.inputs.script.syntax import dotted, holds, nodes_of, tree_of, without_text
from bisectrix.inputs.script.tests import runs_something, with_tests_run
from bisectrix.inputs.script.typography import changes, straighten_uncompiled
from bisectrix.judge.sides import BEFORE_VALUE, sentences_in, side_of
from bisectrix.model.reading import Side
from bisectrix.propose.code import roles, transcripts
from bisectrix.propose.code.copy_damage import undo_copy_damage
from bisectrix.propose.code.roles import Role
from bisectrix.propose.code.snippet import Snippet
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
_SHELL_LABELS = re.compile(r"(?:(?:ba|z)?sh|shell|console|terminal|cmd)\b")
_OTHER_LABELS = re.compile(r"(?:diff|patch|docker(?:file)?|ya?ml|json|toml|ini|csv)\b")
_OTHER_STARTS = ("FROM ", "diff --git", "--- a/")
_IMPORT = re.compile(r"(?m)^(?:import|from) \w")
_ASKS_VERSION = re.compile(
    r"__version__|\bversion\b|show_(?:config|versions|runtime)|environment_info|collect_env"
)


class ReportCode:
    def __init__(self, blocks: list[Block], script: Script | None) -> None:
        self.snippets: list[Snippet] = []
        self.commands = Commands()  # except those of workarounds
        self.files: dict[str, str] = {}  # the named blocks that are not snippets
        self.is_too_long = False  # some code was skipped because a limit was reached
        self._words_left, self._lines_left = _MAX_WORDS, _MAX_UNINDENTED_LINES
        for block in [b for b in blocks if b.label not in (None, STORED_OUTPUT)][:_MAX_BLOCKS]:
            self._read(block)
        self._add_inline_calls(blocks[:_MAX_BLOCKS])
        if script:
            self._add_attached(blocks[-1], script)

    def _read(self, block: Block) -> None:
        text, label = textwrap.dedent(block.text).strip("\n"), block.label or ""
        lines, name = text.split("\n"), roles.file_name(block)
        first = next(filter(looks.bare, lines), "")[: looks.MAX_LINE]
        starts_python = looks.starts_python(looks.bare(first))
        if name and not language_of(name) and not starts_python:
            self.files.setdefault(name, text + "\n")
        if not first or _OTHER_LABELS.match(label) or first.startswith(_OTHER_STARTS):
            return
        is_python = starts_python and not re.match(r"\w++=\S|for .*; *do", looks.bare(first))
        is_hinted = _SHELL_LABELS.match(label) or SHELL_COMMAND.match(first)
        is_shell = looks.is_command(first) or (is_hinted and not is_python)
        # As when an install line stands above the script.
        python_follows = _IMPORT.search(text) and not re.search(r"<<| -c |\bcat ", text)
        may_be_c = first.rstrip().endswith((";", "{")) or not is_python
        is_cell = looks.MAGIC.match(first) and "import " in text
        if transcripts.is_transcript(text):
            if is_shell:
                self._add_shell(block, text.partition(">>>")[0].partition("In [")[0])
            transcripts.remove_prompts(session := Snippet(block, text))
            self._add_python(session)
        elif is_shell and not python_follows:
            self._add_shell(block, text, name)
        elif may_be_c and not is_cell and any(map(looks.C_START.match, lines)):
            self._add_cuda(block, text, name)
        else:
            if is_shell:
                self._add_shell(block, "\n".join(filter(looks.is_command, lines)))
            self._add_python(Snippet(block, text), name)

    def _has_room_for(self, code: str) -> bool:
        return _count_words(code) <= self._words_left and len(self.snippets) < _MAX_SNIPPETS

    def _add_shell(self, block: Block, text: str, name: str | None = None) -> None:
        plain = straighten_uncompiled(text, Language.SHELL)
        lines = (x for x in plain.split("\n") if not roles.is_workaround(x.partition(" # ")[2]))
        commands = read_commands("\n".join(lines))
        source = "\n".join(commands.steps)
        if (role := roles.role_of(block, source)) is Role.CANDIDATE:
            self.commands.add(commands)
        self.files |= {path: body + "\n" for path, body in commands.listings.items()}
        if not _is_shell_script(block, commands, source):
            for program in dict.fromkeys(commands.programs):
                repairs = ["Took the code out of the shell command."]
                self._add_python(Snippet(block, program, repairs))
            for path, listing in commands.listings.items():
                if path.endswith(".py"):
                    self._add_python(Snippet(block, listing), path)
                elif path.endswith(".cu"):
                    self._add_cuda(block, listing, path)
        elif self._has_room_for(source):
            repairs = changes(text, plain)
            if source.split() != plain.split():
                repairs.append("Left out the shell's prompts, output and set-up commands.")
            name = name if language_of(name or "") is Language.SHELL else None
            self.snippets.append(Snippet(block, source, repairs, Language.SHELL, name, role))
        else:
            self.is_too_long = True

    def _add_cuda(self, block: Block, text: str, name: str | None) -> None:
        source = straighten_uncompiled(text, Language.CUDA)
        role = roles.role_of(block, source)
        snippet = Snippet(block, source, changes(text, source), Language.CUDA, name, role)
        first, _, rest = source.partition("\n")
        if first.lstrip().startswith(("#", "%%")) and not _DIRECTIVE.match(first):
            repair = f"Made a comment of `{first[:60]}`, a first line that is not C."
            snippet.repair(f"// {first.lstrip('#% ')}\n{rest}", repair)
        if len(self.snippets) < _MAX_SNIPPETS:
            self.snippets.append(snippet)
            block.is_code = True

    def _add_python(self, snippet: Snippet, name: str | None = None) -> None:
        block = snippet.block
        if not self._has_room_for(snippet.source.partition("Traceback (most recent")[0]):
            self.is_too_long |= looks.is_mostly_python(snippet.source)
            return
        commands = transcripts.translate_magics(snippet)
        self._lines_left -= undo_copy_damage(snippet, self._lines_left)
        snippet.name = name if language_of(name or "") is Language.PYTHON else None
        snippet.role = roles.role_of(block, snippet.source)
        is_workaround = roles.is_workaround(f"{block.heading} {block.lead}")
        if snippet.entries and snippet.role is Role.ASIDE and not is_workaround:
            snippet.role = Role.CANDIDATE
        if snippet.role is Role.CANDIDATE:
            self.commands.add(read_commands("\n".join(commands)))
        if tree := snippet.tree:
            self._words_left -= _count_words(snippet.source)
            is_wished = side_of(block.lead) is Side.EXPECTED and self.snippets
            may_be_output = not snippet.entries and (is_wished or roles.is_called_output(block))
            shows_values = any(entry.output for entry in snippet.entries)
            if (may_be_output and _is_only_values(tree)) or not _is_program(tree, shows_values):
                return
        elif not looks.is_mostly_python(snippet.source):
            return
        self.snippets.append(snippet)
        block.is_code |= len(snippet.source.split()) >= len(block.text.split())

    def _add_inline_calls(self, blocks: list[Block]) -> None:
        """Programs, and calls whose outcome a sentence gives, with the names that they need."""
        known = "".join("".join(snippet.source.split()) for snippet in self.snippets)
        spans: dict[str, None] = {}
        position = None
        for at, code, after in _inline_code(blocks):
            is_wanted = len(spans) < _MAX_SNIPPETS and "".join(code.split()) not in known
            if not is_wanted or not (tree := tree_of(code)):
                continue
            if re.match(r"import |from |\w++ = ", code):
                spans[code] = None
                position = at if names_of(tree).imports and runs_something(tree) else position
            elif _is_a_whole_call(tree) and _OUTCOME.search(after):
                spans[code], position = None, at
        if position is not None:
            block = Block("\n".join(spans), "", position=position)
            repairs = ["Took the code out of the sentences."]
            self._add_python(Snippet(block, block.text, repairs, is_inline=True))

    def _add_attached(self, block: Block, script: Script) -> None:
        own = Snippet(block, script.text.rstrip(), name=script.name, is_attached=True)
        own.language = script.language or Language.PYTHON
        if own.language is Language.PYTHON:
            undo_copy_damage(own, 0)
            own.source = with_tests_run(own.source, "conftest.py" in script.files)
        self.snippets.append(own)
        self.commands.installs += script.installs


def _is_shell_script(block: Block, commands: Commands, source: str) -> bool:
    """Whether the shell's part matters, beyond starting one program."""
    if commands.programs:
        return bool(commands.others or commands.launches or len({*commands.programs}) > 1)
    if not commands.others or (commands.launches and commands.listings):
        return bool(commands.others)
    # Output is often fenced as shell too, so something must show that these are commands.
    start = source[: looks.MAX_LINE]
    if looks.TRACEBACK.search(source) or looks.EXCEPTION.match(start):
        return False
    is_typed = SHELL_PROMPT.match(block.text) or any(map(SHELL_COMMAND.match, start.split("\n")))
    return bool(is_typed or (roles.is_announced(block) and not roles.is_called_output(block)))


def _inline_code(blocks: list[Block]) -> Iterator[tuple[int, str, str]]:
    """What stands in backticks and is no value, with its position and the rest of its sentence."""
    for block in blocks:
        for sentence in sentences_in(block.text) if block.label is None else ():
            parts = [] if roles.is_workaround(sentence) else sentence.split("`")[:40]
            for number in range(1, len(parts) - 1, 2):
                code = parts[number].strip()
                code = next(python_sources(code), code) if " -c " in code else code
                if not BEFORE_VALUE.search(parts[number - 1][-120:]):
                    yield block.position, code, " ".join(parts[number + 1 :])


def _is_a_whole_call(tree: ast.Module) -> bool:
    """Not a function's name, as `sort()` or `plot(...)` is."""
    is_elided = any(constant.value is ... for constant in nodes_of(tree, ast.Constant))
    return any(call.args for call in nodes_of(tree, ast.Call)) and not is_elided


def _is_only_values(tree: ast.Module) -> bool:
    """Whether it could be printed values, as `loss = 0.3` or `Linear(in_features=3)` are."""
    has_code = holds(tree, ast.Attribute | ast.FunctionDef | ast.Import | ast.ImportFrom)
    uses_a_value = {type(node) for node in tree.body} >= {ast.Assign, ast.Expr}
    return not has_code and not uses_a_value and "print" not in names_of(tree).used


def _is_program(tree: ast.Module, shows_values: bool) -> bool:
    """Not output that happens to parse, and not the lines that print the reporter's versions."""
    acting = [node for node in tree.body if shows_values or not _is_inert(node)]
    others = [node for node in acting if not isinstance(node, ast.Import | ast.ImportFrom)]
    return bool(acting) and not (others and all(map(_prints_version, others)))


def _is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.AnnAssign):
        return not node.value
    acts = holds(node, ast.Call | ast.Subscript | ast.Attribute | ast.MatMult)
    return isinstance(node, ast.Expr) and not acts


def _prints_version(node: ast.stmt) -> bool:
    asks = any(_ASKS_VERSION.search(part.attr) for part in nodes_of(node, ast.Attribute))
    calls = {dotted(call.func) for call in nodes_of(node, ast.Call)} - {"print"}
    return isinstance(node, ast.Expr) and asks and all(map(_ASKS_VERSION.search, calls))


def _count_words(code: str) -> int:
    fields = code.count("{")  # an f-string's are code too
    return fields + re.subn(r"\w++|[\[(]|\.\.\.|\"\"", "", without_text(code))[1]
