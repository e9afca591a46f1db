"""Chooses the reproducer among a report's snippets, and joins and completes its parts."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from bisectrix.inputs.files import language_of
from bisectrix.inputs.magics import with_helpers
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.shell import files_written
from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.tests import runs_something, with_calls
from bisectrix.knowledge.imports import has_usual_import, set_up_for, usual_import
from bisectrix.model.patched import with_lines_on_top
from bisectrix.propose.code.collect import ReportCode
from bisectrix.propose.code.roles import Role, is_announced
from bisectrix.propose.code.snippet import Snippet
from bisectrix_runner.contract import Language

_MAX_ALTERNATIVES, _MAX_REPRODUCERS = 8, 8
_STARTS_A_FILE = re.compile(r"\bpython[\d.]* (?:-\w+ )*(?:\./)?([\w-]+\.py)\b")
_LOOPS_OR_COMPARES = re.compile(r"\b(?:for|while|cmp|diff) ")
_AS_PACKAGE = r"(?im)(?<![\w.]){0}[`*]* ?(?:==|v|version:? )?\d+\.\d|install \W?{0}\b|^{0}$"
_CONTEXT = 50_000  # how much of the report decides what a name like `pl` means


class Reproducer:
    """One script, made of a chain of snippets."""

    def __init__(self, chain: list[Snippet], code: ReportCode, named: dict[str, str], report: str):
        self.snippets, self.language = chain, chain[0].language
        self.position = max(snippet.block.position for snippet in chain)
        self.name = next((snippet.name for snippet in chain if snippet.name), None)
        repairs = [repair for snippet in chain for repair in snippet.repairs]
        repairs += [f"Joined {len(chain)} blocks of code."] * (len(chain) > 1)
        scripts = list(islice(_joined(chain), 1 + _MAX_ALTERNATIVES))
        if self.language is Language.PYTHON:
            elsewhere = {k: v for s in reversed(code.snippets) for k, v in s.names.imports.items()}
            completed = [_completed(script, elsewhere, report) for script in scripts]
            scripts, repairs = [script for script, _ in completed], repairs + completed[0][1]
        self.script, *self.alternatives = (script.rstrip() + "\n" for script in scripts)
        self.repairs = list(dict.fromkeys(repairs))
        own = [self.name, *(files_written(self.script) if self.language is Language.SHELL else ())]
        self.files = _files_used(self.script, {k: v for k, v in named.items() if k not in own})


def reproducers_of(code: ReportCode, failures: set[int], report: str) -> list[Reproducer]:
    """The likeliest, then all of the Python as one session, then the report's other scripts.

    `failures` are the positions of the blocks that quote an error.
    """
    usable = [snippet for snippet in code.snippets if snippet.role is not Role.ASIDE]
    helpers = [snippet for snippet in usable if _is_helper(snippet, usable)]
    mains = [snippet for snippet in usable if snippet not in helpers] or usable
    in_blocks = [snippet for snippet in mains if not snippet.is_inline] or mains
    chains = [_with_definitions(chain, in_blocks) for chain in _chains(in_blocks, failures)]
    chains.sort(key=lambda chain: -_score(chain, failures))
    if chains and chains[0][0].language is Language.PYTHON:
        chains.insert(1, _as_one_session(mains))
    # What the words call a workaround, or the library's own code, may be the reproducer after all.
    chains += [[one] for one in code.snippets if one.role is Role.ASIDE]
    named = code.files | {one.name: one.source + "\n" for one in helpers if one.name}
    distinct: dict[str, Reproducer] = {}
    for chain in filter(None, chains[:_MAX_REPRODUCERS]):
        reproducer = Reproducer(chain, code, named, report[:_CONTEXT])
        distinct.setdefault(reproducer.script, reproducer)
    return _with_what_they_start(list(distinct.values()))


def _with_what_they_start(reproducers: list[Reproducer]) -> list[Reproducer]:
    """A command may start a file that the report shows and does not name. One that feeds it input
    goes first.
    """
    unnamed = (one for one in reproducers if one.language is Language.PYTHON and not one.name)
    script, feeding = next(unnamed, None), []
    for one in reproducers:
        started = _STARTS_A_FILE.findall(one.script) if one.language is Language.SHELL else []
        missing = {*started} - {*one.files, *files_written(one.script)}
        if script and len(missing) == 1:
            one.files |= {**script.files, (name := missing.pop()): script.script}
            one.repairs += [*script.repairs, f"Saved the report's code as {name}."]
            feeding += [one] if re.search(r"\| *python|\.py\b.*<", one.script) else []
    return feeding + [one for one in reproducers if one not in feeding]


def _as_one_session(snippets: list[Snippet]) -> list[Snippet]:
    """In order, but for a block that only repeats what came before, as on another release."""
    chain: list[Snippet] = []
    lines: set[str] = set()
    for snippet in snippets:
        own = set(map(str.strip, snippet.source.split("\n")))
        if snippet.tree and not own <= lines:
            chain.append(snippet)
            lines |= own
    return chain


def _joined(chain: list[Snippet]) -> Iterator[str]:
    """The script, and then the same with each other plausible repair of one snippet."""
    sources = [link.source for link in chain]
    yield "\n\n".join(sources)
    for at, link in enumerate(chain):
        for other in link.alternatives:
            yield "\n\n".join([*sources[:at], other, *sources[at + 1 :]])


def _completed(script: str, elsewhere: dict[str, str], report: str) -> tuple[str, list[str]]:
    """With what the reporter left out: the usual imports, a call, a set-up. Gives the repairs."""
    imports = missing_imports(script, elsewhere, f"{script}\n{report}")
    script, calls = with_calls(with_lines_on_top(script, imports))
    repairs = [f"Added `{line}`." for line in imports] + calls
    # What a framework's own project would have done before the code, as Django's settings.
    if (row := set_up_for(script)) and (tree := tree_of(script)):
        lines = script.split("\n")
        for last in [node for node in tree.body if isinstance(node, ast.ClassDef)][-1:]:
            lines.insert(last.end_lineno or 0, "\n" + row["after_classes"])
        script = with_lines_on_top("\n".join(lines), [row["before"]])
        repairs.append(row["repair"])
    return with_helpers(script), repairs


def missing_imports(script: str, elsewhere: dict[str, str], report: str) -> list[str]:
    """`elsewhere` holds the imports of the report's other code, which go before the usual ones.

    Any other name is a package's only if the report calls it a package.
    """
    names, found = names_of(tree_of(script)), []
    for name in names.free[:100]:
        is_owner, spelt = name in names.members, re.escape(name).replace("_", "[_-]")
        if names.stars and not is_owner:
            continue
        if line := elsewhere.get(name) or usual_import(name, report, is_owner):
            found.append(line)
        elif is_owner and len(name) > 2 and re.search(_AS_PACKAGE.format(spelt), report):
            found.append(f"import {name}")
    return sorted(found, key=lambda line: (line.startswith("from"), line))


def _refers_to(source: str, path: str) -> bool:
    module = re.escape(path.removesuffix(".py").replace("/", "."))
    imports = path.endswith(".py") and re.search(rf"\b(?:import|from) {module}\b", source)
    code = re.sub(r"(?m)^(?:#(?!include)|//).*", "", source)
    return bool(imports or re.search(rf"(?<![\w-]){re.escape(path)}\b", code))


def _is_helper(snippet: Snippet, snippets: list[Snippet]) -> bool:
    """A named file that other code imports or starts, and that does not itself show the bug."""
    if not (name := snippet.name):
        return False
    for user in snippets:
        if user.name != name and _refers_to(user.source[:_CONTEXT], name):
            repeats = user.source.count(name) > 1 or _LOOPS_OR_COMPARES.search(user.source)
            # A command that only starts the file once adds nothing to it.
            if repeats or user.language is not Language.SHELL or not language_of(name):
                return True
    return False


def _files_used(script: str, named: dict[str, str]) -> dict[str, str]:
    named = dict(list(named.items())[:50])
    direct = {path: text for path, text in named.items() if _refers_to(script[:_CONTEXT], path)}
    texts = "\n".join(direct.values())[:_CONTEXT]
    return direct | {path: text for path, text in named.items() if _refers_to(texts, path)}


def _chains(snippets: list[Snippet], failures: set[int]) -> list[list[Snippet]]:
    """Groups the snippets into chains: those that form one script when they are joined in order."""
    chains: list[list[Snippet]] = []
    current: list[Snippet] = []
    for snippet in snippets:
        is_apart = snippet.role is Role.WORKS or snippet.is_attached
        if is_apart or snippet.language is not Language.PYTHON:
            chains.append([snippet])
        elif current and _continues(current, snippet, failures):
            current += [snippet] * (snippet.source != current[-1].source)
        else:
            chains.append(current := [snippet])
    return chains


def _continues(chain: list[Snippet], snippet: Snippet, failures: set[int]) -> bool:
    """Whether the snippet is the next part of the chain's script, not a variant or another one."""
    runs, position = _runs_something(chain), snippet.block.position
    has_failed = any(chain[-1].block.position <= at < position for at in failures)
    if runs and (has_failed or not snippet.tree):
        return False
    bound = {name for link in chain for name in link.names.bound}
    imported = {name for link in chain for name in link.names.imports}
    free, lacks_more = set(snippet.names.free), _missing([*chain, snippet]) - _missing(chain)
    if free & (bound - imported):
        return not runs or not lacks_more
    if runs and bound != imported and not any(0 <= at - position <= 2 for at in failures):
        return False
    starts_afresh = snippet.names.imports.keys() & imported or not free & bound
    return not starts_afresh and not snippet.names.defined & bound and not lacks_more


def _runs_something(chain: list[Snippet]) -> bool:
    return any(not link.tree or runs_something(link.tree) for link in chain)


def _missing(chain: list[Snippet]) -> set[str]:
    """The names that the chain uses and that neither it nor a usual import defines."""
    bound = {name for link in chain for name in link.names.bound}
    free = {name for link in chain for name in link.names.free[:100]} - bound
    return {name for name in free if not has_usual_import(name)}


def _with_definitions(chain: list[Snippet], snippets: list[Snippet]) -> list[Snippet]:
    """With the other snippets that define what the chain uses, wherever they stand."""
    for _ in range(5):
        missing, start = _missing(chain), chain[0].block.position
        definers = [one for one in snippets if one.tree and missing & one.names.defined]
        if not definers or len(chain) > 20:
            break
        likely = [s for s in definers if s.block.position < start or not _runs_something([s])]
        definer = min(likely or definers, key=lambda one: abs(one.block.position - start))
        needed = definer.names.bound & missing
        at = next(n for n, link in enumerate(chain) if needed.intersection(link.names.free))
        chain = [*chain[:at], definer, *chain[at:]]
    return chain


def _score(chain: list[Snippet], failures: set[int]) -> float:
    """How likely the chain is to be the reproducer. A whole Python script scores 6, a whole CUDA
    program 4 and a command that runs either 3: so the script wins over the lines that start it.
    """
    first, last = chain[0], chain[-1]
    signs: list[tuple[float, object]] = [
        (100, any(link.is_attached for link in chain)),
        (3, any(is_announced(link.block) for link in chain)),  # beats imports and definitions
        (-5, all(link.role is Role.WORKS for link in chain)),  # loses even if it is announced
        (1, any(0 <= at - last.block.position <= 3 for at in failures)),  # an error follows it
        (-0.2 * min(first.block.position / 1000, 1), True),  # on a tie, the earlier one
    ]
    if first.language is Language.CUDA:
        signs.append((4 if re.search(r"\bmain *\(", first.source) else -2, True))
    elif first.language is Language.SHELL:
        signs.append((3 if re.search(r"\bpython|\.py\b|\.cu\b", first.source) else -1, True))
    else:
        names = (name.lower() for link in chain for name in link.names.bound)
        signs += [
            (3, _runs_something(chain) or any(name.startswith("test") for name in names)),
            (2, not _missing(chain)),
            (1, any(link.names.imports for link in chain)),
            (-2, not all(link.tree for link in chain)),  # it does not compile
        ]
    return sum(points for points, holds in signs if holds)
