"""The pieces of code in a report, each with the part that the words around it give it."""

import ast
import re
import textwrap
from dataclasses import dataclass, field
from enum import Enum, auto

from bisectrix.intake.files import language_of
from bisectrix.intake.languages import SHELL_COMMAND
from bisectrix.intake.reports import lines as looks
from bisectrix.intake.reports.blocks import Block
from bisectrix.intake.reports.commands import Commands, read_commands
from bisectrix.intake.reports.cues import cues_in
from bisectrix.intake.reports.mending import mend
from bisectrix.intake.reports.names import Names, names_of
from bisectrix.intake.reports.transcripts import (
    Typed,
    from_transcript,
    is_transcript,
    without_magics,
)
from bisectrix.intake.syntax import dotted, tree_of, without_text
from bisectrix.intake.typography import changes, straighten_uncompiled
from bisectrix_runner.contract import Language

MAX_BLOCKS = 60
# Names and numbers in all of a report's code. Each costs many walks of a syntax tree.
MAX_WORDS = 20_000
_SHELL_LABELS = ("sh", "bash", "shell", "zsh", "console", "shell-session", "terminal", "cmd")
_OTHER_LABELS = (
    "diff",
    "patch",
    "dockerfile",
    "docker",
    "yaml",
    "yml",
    "json",
    "toml",
    "ini",
    "csv",
)
_FILE_NAME = re.compile(
    r"(?<![\w./-])(?:\./)?((?:[\w-]{1,40}/){0,3}[\w-]{1,60}"
    r"\.(?:py|cu|cuh|h|cpp|sh|txt|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|xml|html|j2))\b(?![./]\w)"
)
_WORKAROUND = re.compile(
    r"(?i)work(?:s|ed|ing)?[ -]?around|(?:get|got) (?:a)?round|\bmitigat|stop-?gap|\bhack\b|"
    r"(?:possible|proposed|suggested|potential|temporary|quick|the|my|a) (?:fix|solution|patch)|"
    r"^\W*(?:fix|solution)\b|\b(?:fixe[sd]|solve[sd]|resolve[sd]|avoids?) (?:it|this|that|the|by)|"
    r"go(?:es)? away|\bfor now\b|in the meantime"
)
_REPRODUCES = re.compile(r"(?i)\brepro|\bminimal\b|\bm[wr]e\b|\bmcve\b|code (?:sample|example)")
_QUOTES_LIBRARY = re.compile(
    r"(?i)site-packages|/blob/|\bimplementation\b|\bculprit\b|\bsource\b|\bline \d|\.py[:#]L?\d|"
    r"\bupstream\b|\binternally\b|\bcomes from\b|\bcaused by\b|\bdocs\b.*\bsay"
)
_OUTPUT = re.compile(
    r"(?i)\b(?:outputs?|prints?|results?|returns|gives|i get|got|expected|logs?)\b"
)
_ASKS_VERSION = re.compile(
    r"__version__|\bversion\b|show_(?:config|versions|runtime)|environment_info|collect_env"
)


class Role(Enum):
    CANDIDATE = auto()
    WORKS = auto()  # shown for contrast; it may still define what the failing code uses
    ASIDE = auto()  # a workaround, or the library's own code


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
    shown: list[str] = field(default_factory=list)


@dataclass
class Pieces:
    snippets: list[Snippet] = field(default_factory=list)
    commands: list[Commands] = field(default_factory=list)  # but for those of workarounds
    files: dict[str, str] = field(default_factory=dict)  # every block that has a name
    code: set[int] = field(default_factory=set)  # the blocks that hold code and no output
    words_left: int = MAX_WORDS
    is_too_long: bool = False  # code was passed over for that reason


def pieces_of(blocks: list[Block]) -> Pieces:
    pieces, count = Pieces(), 0
    for position, block in enumerate(blocks):
        if block.label is not None and block.text.strip() and count < MAX_BLOCKS:
            count += 1
            _read(block, position, pieces)
    if not pieces.snippets:
        for position, block in _inline_code(blocks)[:MAX_BLOCKS]:
            _read(block, position, pieces)
    return pieces


def is_workaround(words: str) -> bool:
    denied = re.search(r"(?i)(?:\bno|\bnot|n't|\bwithout) (?:\w+ ){0,3}(?:work-?around|fix)", words)
    return bool(_WORKAROUND.search(words)) and not denied and not _REPRODUCES.search(words)


def _inline_code(blocks: list[Block]) -> list[tuple[int, Block]]:
    return [
        (position, Block(code, "", block.heading, block.text[:400]))
        for position, block in enumerate(blocks)
        if block.label is None
        for code in block.text.split("`")[1::2]
        if re.match(r"(?:\w++=\S*+ ){0,9}python[\d.]*+ -c |(?:import|from) [^;]*+; ?\S", code)
    ]


def _read(block: Block, position: int, pieces: Pieces) -> None:
    text = textwrap.dedent(block.text).strip("\n")
    label = re.split(r"[^\w+-]", block.label or "")[0]
    name = _name(block, text)
    first = next((line for line in text.split("\n") if looks.bare(line)), "")[: looks.MAX_LINE]
    language = language_of(name or "")
    if name and not language and not looks.opens_python(looks.bare(first)):
        pieces.files.setdefault(name, text + "\n")
    if label in _OTHER_LABELS or first.startswith(("FROM ", "diff --git", "--- a/", "@@ ")):
        return
    is_shell = looks.is_command(first) or (
        (label in _SHELL_LABELS or SHELL_COMMAND.match(first)) and not _is_python(first)
    )
    if is_transcript(text):
        if is_shell:
            _read_shell(text.partition(">>>")[0].partition("In [")[0], block, position, pieces)
        _add_python(from_transcript(text), block, position, None, pieces)
    elif is_shell and not re.search(r"(?m)^(?:import|from) \w", _outside_commands(text)):
        _read_shell(text, block, position, pieces)
    elif _is_c(text, first):
        _add_cuda(text, block, position, name, pieces)
    else:
        if is_shell:
            _read_shell(
                "\n".join(filter(looks.is_command, text.split("\n"))), block, position, pieces
            )
        _add_python(Typed(text), block, position, name, pieces)


def _outside_commands(text: str) -> str:
    """Empty where the shell's own lines may hold Python."""
    return "" if re.search(r"<<| -c |\bcat ", text) else text


def _is_python(line: str) -> bool:
    code = looks.bare(line)
    return looks.opens_python(code) and not re.match(r"\w++=\S|for .*; *do", code)


def _is_c(text: str, first: str) -> bool:
    has_c = any(looks.C_START.match(line) for line in text.split("\n"))
    return (
        has_c
        and (first.rstrip().endswith((";", "{")) or not _is_python(first))
        and not (looks.MAGIC.match(first) and "import " in text)
    )


def _name(block: Block, text: str) -> str | None:
    first = text.partition("\n")[0][:200]
    header = re.fullmatch(r"(?:#|//|%%writefile) *(?:[Ff]ile(?:name)?: *)?(\S+) *", first)
    for words in (header[1] if header else "", block.label or "", block.lead):
        if names := _FILE_NAME.findall(words):
            return str(names[-1])
    return None


def _role(block: Block, text: str, has_imports: bool) -> Role:
    comment = text[:200].partition("\n")[0] if text.startswith("#") else ""
    # A sentence that ends with a full stop need not be about the block below it.
    points_on = re.search(
        r"(?i)\b(?:following|below|here|like (?:this|so))\b|^\W*workaround", block.lead
    )
    lead = block.lead if points_on or not block.lead.endswith((".", "!")) else ""
    if any(map(is_workaround, (lead, comment))):
        return Role.ASIDE
    if _REPRODUCES.search(block.lead):
        return Role.CANDIDATE
    if is_workaround(block.heading) or (not has_imports and _QUOTES_LIBRARY.search(lead)):
        return Role.ASIDE
    words = f"{lead} {comment}"
    cues = cues_in(words)
    if cues and cues[-1].is_good and not re.search(r"\d\.\d|used to|previous|before|until", words):
        return Role.WORKS
    return Role.WORKS if re.match(r"(?i)\W*expected", block.heading) else Role.CANDIDATE


def _snippet(language: Language, source: str, block: Block, position: int) -> Snippet:
    role = _role(block, source, bool(re.search(r"(?m)^(?:import |from |#include)", source)))
    announced = bool(_REPRODUCES.search(f"{block.heading} {block.lead}"))
    return Snippet(language, source, position, role, announced)


def _read_shell(text: str, block: Block, position: int, pieces: Pieces) -> None:
    plain = straighten_uncompiled(text, Language.SHELL)
    lines = plain.split("\n")
    commands = read_commands(
        "\n".join(x for x in lines if not is_workaround(x.partition(" # ")[2]))
    )
    snippet = _snippet(Language.SHELL, "\n".join(commands.steps), block, position)
    if snippet.role is Role.CANDIDATE:
        pieces.commands.append(commands)
    for name, listing in commands.listings.items():
        pieces.files.setdefault(name, listing + "\n")
    runs = len(commands.programs) + len(commands.launches)
    if (commands.others and _is_script(commands, block, snippet)) or runs > 1 <= len(
        commands.programs
    ):
        if _count_words(snippet.source) > pieces.words_left:
            pieces.is_too_long = True
            return
        snippet.repairs = changes(text, plain)
        if snippet.source.split() != plain.split():
            snippet.repairs.append("Left out the shell's prompts, output and set-up commands.")
        snippet.name = _name(block, text) if block.lead.rstrip("`*:").endswith(".sh") else None
        pieces.snippets.append(snippet)
        return
    for program in commands.programs:
        typed = Typed(program, repairs=["Took the code out of the `python` command."])
        _add_python(typed, block, position, None, pieces)
    for name, listing in commands.listings.items():
        if name.endswith(".py"):
            _add_python(Typed(listing), block, position, name, pieces)
        elif name.endswith(".cu"):
            _add_cuda(listing, block, position, name, pieces)


def _is_script(commands: Commands, block: Block, snippet: Snippet) -> bool:
    """Output is often fenced as shell too, so something must show that these are commands."""
    if commands.programs or (commands.launches and commands.listings):
        return True
    if looks.TRACEBACK.search(snippet.source) or looks.EXCEPTION.match(snippet.source):
        return False
    is_typed = looks.SHELL_PROMPT.match(block.text) or SHELL_COMMAND.search(snippet.source[:2000])
    runs_module = re.search(r"python[\d.]*+ -m ", snippet.source)
    return bool(
        runs_module or is_typed or (snippet.is_announced and not _OUTPUT.search(block.lead))
    )


def _add_cuda(text: str, block: Block, position: int, name: str | None, pieces: Pieces) -> None:
    snippet = _snippet(Language.CUDA, straighten_uncompiled(text, Language.CUDA), block, position)
    snippet.name, snippet.repairs = name, changes(text, snippet.source)
    first, _, rest = snippet.source.partition("\n")
    directive = r"\s*+# *+(?:include|define|undef|if|ifn?def|pragma)\b"
    if first.lstrip().startswith(("#", "%%")) and not re.match(directive, first):
        snippet.source = f"// {first.lstrip('#% ')}\n{rest}"
        snippet.repairs.append(f"Made a comment of the first line, `{first[:60]}`, which is not C.")
    pieces.snippets.append(snippet)
    pieces.code.add(position)


def _add_python(
    typed: Typed, block: Block, position: int, name: str | None, pieces: Pieces
) -> None:
    words = _count_words(typed.source.partition("Traceback (most recent")[0])
    if words > pieces.words_left:
        pieces.is_too_long |= _is_broken_python(typed.source)
        return
    typed = without_magics(typed)
    mended = mend(typed.source)
    pieces.words_left -= words if mended.tree else 0
    snippet = _snippet(Language.PYTHON, mended.source, block, position)
    if typed.commands:
        _read_notebook_commands(typed.commands, snippet, pieces)
    snippet.name = name if name and name.endswith(".py") else None
    snippet.tree, snippet.alternatives, snippet.shown = (
        mended.tree,
        mended.alternatives,
        typed.shown,
    )
    snippet.repairs = typed.repairs + mended.repairs
    if mended.tree:
        snippet.names = names_of(mended.tree)
        is_output = (
            _OUTPUT.search(block.lead) and not snippet.names.imports and _is_values(mended.tree)
        )
        if is_output or not _does_something(mended.tree, bool(typed.shown)):
            return
    elif not _is_broken_python(mended.source):
        return
    else:
        # What can be read of it still tells its imports and whether it goes on from other code.
        lines = filter(None, map(tree_of, map(str.strip, mended.source.split("\n", 200)[:200])))
        snippet.names = names_of(ast.Module([s for tree in lines for s in tree.body], []))
    pieces.snippets.append(snippet)
    if len(mended.source.split()) >= len(block.text.split()):
        pieces.code.add(position)


def _read_notebook_commands(lines: list[str], snippet: Snippet, pieces: Pieces) -> None:
    if snippet.role is Role.CANDIDATE:
        pieces.commands.append(read_commands("\n".join(lines)))


def _count_words(code: str) -> int:
    return re.subn(r"\w++|[\[({]|\.\.\.", "", without_text(code))[1] + code.count("{")


def _is_values(tree: ast.Module) -> bool:
    """As in `loss = 0.3` or `Linear(in_features=3)`, which programs print."""
    return not any(
        isinstance(node, ast.Attribute | ast.FunctionDef) for node in ast.walk(tree)
    ) and ("print" not in names_of(tree).used)


def _does_something(tree: ast.Module, shows_values: bool) -> bool:
    """Not output that happens to parse, and not the lines that print the reporter's versions."""
    acting = []
    for node in tree.body:
        if isinstance(node, ast.AnnAssign) and not node.value:
            continue
        if isinstance(node, ast.Expr):
            kinds = ast.Call | ast.Subscript | ast.Attribute | ast.MatMult
            if not shows_values and not any(isinstance(part, kinds) for part in ast.walk(node)):
                continue
        acting.append(node)
    others = [node for node in acting if not isinstance(node, ast.Import | ast.ImportFrom)]
    return bool(acting) and not (others and all(map(_asks_version, others)))


def _asks_version(node: ast.stmt) -> bool:
    attributes = (part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute))
    calls = [dotted(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)]
    asks = isinstance(node, ast.Expr) and any(map(_ASKS_VERSION.search, attributes))
    return asks and all(name == "print" or _ASKS_VERSION.search(name) for name in calls)


def _is_broken_python(source: str) -> bool:
    codes = [code for code in map(looks.bare, source.split("\n", 200)[:200]) if code]
    return (
        bool(codes)
        and looks.opens_python(codes[0])
        and (2 * sum(map(looks.goes_on_python, codes)) >= len(codes))
    )
