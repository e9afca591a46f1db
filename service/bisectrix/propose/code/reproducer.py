"""Chooses the reproducer among a report's snippets, and joins those that belong together."""

import re
from dataclasses import dataclass, field

from bisectrix.inputs.files import language_of
from bisectrix.inputs.magics import with_helpers
from bisectrix.inputs.script.shell import files_written
from bisectrix.inputs.script.tests import runs_something
from bisectrix.knowledge.imports import has_usual_import
from bisectrix.propose.code.roles import Role
from bisectrix.propose.code.snippets import ReportCode, Snippet
from bisectrix.propose.repair import completion
from bisectrix_runner.contract import Language

_MAX_ALTERNATIVES, _MAX_REPRODUCERS = 8, 8
_STARTS_A_FILE = re.compile(r"\bpython[\d.]* (?:-\w+ )*(?:\./)?([\w-]+\.py)\b")
_CONTEXT = 50_000  # how much of the report decides what a name like `pl` means


@dataclass
class Reproducer:
    language: Language
    script: str
    position: int  # of its last block
    name: str | None
    repairs: list[str]
    alternatives: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    snippets: list[Snippet] = field(default_factory=list)

    @property
    def is_aside(self) -> bool:
        return all(snippet.role is Role.ASIDE for snippet in self.snippets)


def reproducers_of(code: ReportCode, failures: set[int], report: str) -> list[Reproducer]:
    """The likeliest, then all of the Python as one session, then the report's other scripts.

    `failures` are the positions of the blocks that quote an error.
    """
    usable = [snippet for snippet in code.snippets if snippet.role is not Role.ASIDE]
    helpers = [snippet for snippet in usable if _is_helper(snippet, usable)]
    mains = [snippet for snippet in usable if not any(snippet is other for other in helpers)]
    mains = mains or usable
    in_blocks = [snippet for snippet in mains if not snippet.is_inline] or mains
    chains = [_with_definitions(chain, in_blocks) for chain in _chains(in_blocks, failures)]
    chains.sort(key=lambda chain: -_score(chain, failures))
    if chains and chains[0][0].language is Language.PYTHON:
        chains.insert(1, _as_one_session(mains))
    # What the words call a workaround, or the library's own code, may be the reproducer after all.
    chains += [[one] for one in code.snippets if one.role is Role.ASIDE]
    found = (
        _reproducer(chain, code, helpers, report[:_CONTEXT])
        for chain in filter(None, chains[:_MAX_REPRODUCERS])
    )
    distinct: dict[str, Reproducer] = {}
    for reproducer in found:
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


def _reproducer(
    chain: list[Snippet], code: ReportCode, helpers: list[Snippet], report: str
) -> Reproducer:
    repairs = [repair for snippet in chain for repair in snippet.repairs]
    repairs += [f"Joined {len(chain)} blocks of code."] * (len(chain) > 1)
    scripts = _readings(chain)
    if chain[0].language is Language.PYTHON:
        elsewhere = {k: v for s in reversed(code.snippets) for k, v in s.names.imports.items()}
        completed = [_completed(script, elsewhere, report) for script in scripts]
        scripts, repairs = [script for script, _ in completed], repairs + completed[0][1]
    script, *alternatives = (script.rstrip() + "\n" for script in scripts)
    named = code.files | {s.name: s.source + "\n" for s in helpers if s.name}
    name = next((snippet.name for snippet in chain if snippet.name), None)
    own = [name, *files_written(script)] if chain[0].language is Language.SHELL else [name]
    return Reproducer(
        chain[0].language,
        script,
        max(snippet.position for snippet in chain),
        name,
        list(dict.fromkeys(repairs)),
        alternatives,
        _files_used(script, {path: text for path, text in named.items() if path not in own}),
        chain,
    )


def _completed(script: str, elsewhere: dict[str, str], report: str) -> completion.Completed:
    script, imports = completion.with_imports(script, elsewhere, f"{script}\n{report}")
    script, calls = completion.with_calls(script)
    script, set_up = completion.with_set_up(script)
    return with_helpers(script), imports + calls + set_up


def _refers_to(source: str, path: str) -> bool:
    module = re.escape(path.removesuffix(".py").replace("/", "."))
    imports = path.endswith(".py") and re.search(rf"\b(?:import|from) {module}\b", source)
    code = re.sub(r"(?m)^(?:#(?!include)|//).*", "", source)
    return bool(imports or re.search(rf"(?<![\w-]){re.escape(path)}\b", code))


def _is_helper(snippet: Snippet, snippets: list[Snippet]) -> bool:
    """A named file that other code imports or starts, and that does not itself show the bug."""
    if not snippet.name:
        return False
    users = [
        other
        for other in snippets
        if other is not snippet and other.name != snippet.name
        if _refers_to(other.source[:_CONTEXT], snippet.name)
    ]
    # A command that only starts the file once adds nothing to it.
    is_the_script = language_of(snippet.name) and all(
        user.language is Language.SHELL and not _runs_twice(user, snippet.name) for user in users
    )
    return bool(users) and not is_the_script


def _runs_twice(shell: Snippet, name: str) -> bool:
    return shell.source.count(name) > 1 or bool(
        re.search(r"\b(?:for|while|cmp|diff) ", shell.source)
    )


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
        if (
            snippet.language is not Language.PYTHON
            or snippet.role is Role.WORKS
            or snippet.is_attached
        ):
            chains.append([snippet])
        elif current and _continues(current, snippet, failures):
            current += [snippet] * (snippet.source != current[-1].source)
        else:
            chains.append(current := [snippet])
    return chains


def _continues(chain: list[Snippet], snippet: Snippet, failures: set[int]) -> bool:
    """Whether the snippet is the next part of the chain's script, not a variant or another one."""
    if any(chain[-1].position <= at < snippet.position for at in failures) and _runs_something(
        chain
    ):
        return False
    bound = {name for link in chain for name in link.names.bound}
    imported = {name for link in chain for name in link.names.imports}
    free = set(snippet.names.free)
    if _runs_something(chain) and not snippet.tree:
        return False
    if free & (bound - imported):
        return not _runs_something(chain) or not _missing([*chain, snippet]) - _missing(chain)
    fails = any(0 <= at - snippet.position <= 2 for at in failures)
    if _runs_something(chain) and bound != imported and not fails:
        return False
    starts_afresh = bool(snippet.names.imports.keys() & imported) or not free & bound
    redefines = bool((snippet.names.bound - snippet.names.imports.keys()) & bound)
    return not starts_afresh and not redefines and not _missing([*chain, snippet]) - _missing(chain)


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
        missing = _missing(chain)
        definers = [
            s for s in snippets if s.tree and missing & (s.names.bound - s.names.imports.keys())
        ]
        definers = [
            s for s in definers if s.position < chain[0].position or not _runs_something([s])
        ] or definers
        if not definers or len(chain) > 20:
            break
        definer = min(definers, key=lambda s: abs(s.position - chain[0].position))
        at = next(
            n
            for n, link in enumerate(chain)
            if definer.names.bound & missing & set(link.names.free)
        )
        chain = [*chain[:at], definer, *chain[at:]]
    return chain


def _score(chain: list[Snippet], failures: set[int]) -> float:
    """How likely the chain is to be the reproducer. A whole Python script scores 6, a whole CUDA
    program 4 and a command that runs either 3: so the script wins over the lines that start it.
    """
    first, last = chain[0], chain[-1]
    signs: list[tuple[float, object]] = [
        (100, any(link.is_attached for link in chain)),
        (3, any(link.is_announced for link in chain)),  # beats imports and definitions together
        (-5, all(link.role is Role.WORKS for link in chain)),  # loses even if it is announced
        (1, any(0 <= at - last.position <= 3 for at in failures)),  # an error follows it
        (-0.2 * min(first.position / 1000, 1), True),  # on a tie, the earlier one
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


def _readings(chain: list[Snippet]) -> list[str]:
    """The joined script, and then the same with each other plausible repair of one snippet."""
    sources = [link.source for link in chain]
    readings = ["\n\n".join(sources)]
    for at, link in enumerate(chain):
        for other in link.alternatives:
            readings.append("\n\n".join([*sources[:at], other, *sources[at + 1 :]]))
    return readings[: 1 + _MAX_ALTERNATIVES]
