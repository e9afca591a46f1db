"""Lists the scripts that a report may mean. These rules only rank them: runs decide."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pydantic import ValidationError

from bisectrix.inputs.script.syntax import tree_of
from bisectrix.inputs.script.tests import runs_something
from bisectrix.inputs.script.traits import traits_of
from bisectrix.knowledge.names import needs_gpu
from bisectrix.model.reading import GUESS, MAX_READINGS, Quote, QuoteKind, Reading
from bisectrix.propose.code.launch import STARTED_NAMES, Invocation
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.code.roles import Role
from bisectrix.propose.facts.errors import QuotedError
from bisectrix.propose.readings import variants
from bisectrix.propose.readings.tools import ToolRun
from bisectrix_runner.contract import Language

_Fields = dict[str, Any]  # of a Reading
_GUESSED = {"certainty": GUESS - 0.05, "is_complete": False}
_AT_THE_SAME_TIME = re.compile(
    r"(?is)(?:another|second|other|separate|two) (?:terminal|shell|console)|side by side|"
    r"at the same time|while .{0,40}\brunning|\bserver\b.{0,2000}\bclient\b"
)
_SLOWER = re.compile(r"(?i)\bslow(?:er|down|ed)\b|\bperformance regression|\btakes \w+ longer")
_LEAKS = re.compile(
    r"(?i)\bmemory leak|\bleak\w* (?:\w+ )?memory|\bmore (?:memory|RAM)\b|"
    r"\b(?:memory|RSS|RAM)(?: \w+){0,2} (?:grow|climb|increas|keeps|doubl|explod)"
)


@dataclass(frozen=True)
class Material:
    """What a report gives to run."""

    reproducers: list[Reproducer]  # the likeliest first
    tools: list[ToolRun]
    invocation: Invocation  # of the first reproducer
    errors: list[QuotedError]  # that it complains of
    package: str | None
    uses_gpu: bool
    optional: list[str]  # packages that the reporter had, and that the script does not import
    prose: str


def readings_for(material: Material, quote: Quote | None) -> list[Reading]:
    """Each distinct block and command comes before any guess at another form of one."""
    found: dict[str, Reading] = {}
    for fields in chain(*(some(material) for some in (_costs, _as_written, _on_cpu, _guesses))):
        with suppress(ValidationError):  # a script or a file that no request may hold
            reading = Reading.model_validate({"quote": quote} | fields)
            found.setdefault(
                reading.model_dump_json(
                    include={"script", "files", "with_", "env", "quote", "gpus"}
                ),
                reading,
            )
        if len(found) == MAX_READINGS:
            break
    return list(found.values())


def _as_written(material: Material) -> Iterator[_Fields]:
    for run in material.tools:
        fields: _Fields = {"script": run.script, "files": run.files, "repairs": run.repairs}
        # A checker that a report on another package names may have nothing to do with its bug.
        fields |= _GUESSED if run.other_tool not in (None, "pytest") else {"is_complete": False}
        yield fields | {"language": Language.SHELL, "with": [*filter(None, [run.other_tool])]}
    yield from _side_by_side(material)
    is_input = any(not run.other_tool for run in material.tools)
    for number, one in enumerate(_runnable(material)):
        # Run on its own, a tool's input or a workaround may fail for any reason.
        is_guess = is_input or (number and one.snippets[-1].role is not Role.CANDIDATE)
        forms = [] if number else list(_as_stated(material, one))
        forms.append(_form(material, one) | ({"is_complete": False} if forms else {}))
        yield from (form | _GUESSED if is_guess else form for form in forms)


def _as_stated(material: Material, one: Reproducer) -> Iterator[_Fields]:
    """With what the report's sentences say to do beside running it."""
    if one.language is Language.PYTHON:
        yield from _forms(material, one, variants.stated(one, material.prose))
    for variables in material.invocation.maybe_variables:
        words = " ".join(f"{name}={value}" for name, value in variables.items())
        yield _form(material, one, "", f"Set {words}, which the report names.") | {"env": variables}


def _on_cpu(material: Material) -> Iterator[_Fields]:
    """Many bugs that were met on a GPU show without one, and no runner may have one."""
    for one in _runnable(material):
        traits = traits_of(one.script, one.language, one.files)
        is_bound = traits.compiles_cuda or any(map(needs_gpu, traits.imports))
        if (material.uses_gpu or traits.gpus) and not is_bound:
            yield _form(material, one, *variants.on_cpu(one.script)) | {"gpus": 0} | _GUESSED


def _side_by_side(material: Material) -> Iterator[_Fields]:
    """Two scripts of which the first waits for the second, as a server does for its client."""
    scripts = [
        one
        for one in _runnable(material)
        if one.language is Language.PYTHON and len(one.snippets) == 1
    ]
    if len(scripts) >= 2 and _AT_THE_SAME_TIME.search(material.prose):
        first, second = sorted(scripts[:2], key=lambda one: one.position)
        names = first.name or "first.py", second.name or "second.py"
        # One line is one step, whichever of the two prints first.
        script = f"python {names[0]} & sleep 2; python {names[1]} && sleep 1\n"
        files = first.files | second.files | {names[0]: first.script, names[1]: second.script}
        repairs = [*first.repairs, *second.repairs, "Ran the two scripts at the same time."]
        yield {
            "script": script,
            "language": Language.SHELL,
            "files": files,
            "repairs": repairs,
            "is_complete": False,
        }


def _guesses(material: Material) -> Iterator[_Fields]:
    reproducers = [one for one in _runnable(material) if one.language is Language.PYTHON]
    for one in reproducers[:1]:
        yield from (_form(material, one, script) for script in one.alternatives)
    for one in reproducers[:2]:
        forms = _forms(material, one, variants.guessed(one, material.errors))
        yield from (form | _GUESSED for form in forms)
    for one in reproducers[:1] if material.optional else ():
        repair = f"Installed {', '.join(material.optional)}, which the reporter has."
        yield _form(material, one, "", repair) | {"with": material.optional} | _GUESSED


def _costs(material: Material) -> Iterator[_Fields]:
    """A slowdown or a leak needs other runs than any other bug, so it is proposed here."""
    prose, quotes = material.prose, []

    def is_stressed(words: re.Pattern[str]) -> bool:
        """One word deep in a report about something else is not enough."""
        return bool(words.search(prose[:400])) or len(words.findall(prose)) > 1

    if is_stressed(_SLOWER):
        stated = re.search(r"(?i)\b(1\.[3-9]\d?|[23](?:\.\d)?) ?(?:x|times) slower", prose)
        # Halfway to the stated ratio, on a logarithmic scale: this is another machine.
        ratio = max(1.3, round(float(stated[1]) ** 0.5, 1)) if stated else 2.0
        quotes.append(Quote(kind=QuoteKind.SLOWDOWN, ratio=ratio))
    if is_stressed(_LEAKS):
        quotes.append(Quote(kind=QuoteKind.MEMORY, ratio=1.5))
    if not any(error.raised for error in material.errors):
        for one in _runnable(material)[:1]:
            yield from (_form(material, one) | {"quote": quote} for quote in quotes)


def _runnable(material: Material) -> list[Reproducer]:
    return [
        one
        for one in material.reproducers
        if one.language is not Language.PYTHON or tree_of(one.script)
    ]


def _forms(
    material: Material, one: Reproducer, changed: Iterable[variants.Variant]
) -> list[_Fields]:
    return [
        _form(material, one, *new) for new in changed if new[0] != one.script and tree_of(new[0])
    ]


def _form(material: Material, one: Reproducer, script: str = "", *repairs: str) -> _Fields:
    """The reproducer, with another `script` if one is given, and started as the report says."""
    script, command = script or one.script, material.invocation.command
    is_python = one.language is Language.PYTHON and not command
    finder = variants.import_finder(one.script, material.package) if is_python else None
    fields = {"repairs": [*one.repairs, *repairs][:100], "import_finder": finder}
    whole = fields | {"is_complete": not finder and _is_all(material, one)}
    if command and one.language in STARTED_NAMES:
        files = one.files | {STARTED_NAMES[one.language]: script}
        return whole | {"script": command, "language": Language.SHELL, "files": files}
    return whole | {"script": script, "language": one.language, "files": one.files}


def _is_all(material: Material, reproducer: Reproducer) -> bool:
    """Whether it is all that the reporter ran, so that a clean run speaks against the bug."""
    others = [
        one
        for one in material.reproducers
        if one is not reproducer and one.snippets[-1].role is Role.CANDIDATE
    ]
    tree = tree_of(reproducer.script) if reproducer.language is Language.PYTHON else None
    is_inline = any(one.is_inline for one in reproducer.snippets)
    if others or material.tools or is_inline or not (tree and runs_something(tree)):
        return False
    frames = [frame for e in material.errors[:1] if e.raised for frame in e.raised.frames]
    own = [one for one in frames if not one.module and "lib/python" not in one.path.lower()]
    # With none of the reporter's code on it, something else led to the error, such as a notebook.
    script = "".join(reproducer.script.split())
    return not frames or (bool(own) and "".join(own[0].source.split()) in script)
