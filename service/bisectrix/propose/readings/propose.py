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
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import GUESS, MAX_READINGS, Passage, Quote, QuoteKind, Reading, Side
from bisectrix.propose.code.launch import STARTED_NAMES
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.code.roles import Role
from bisectrix.propose.facts.errors import QuotedError
from bisectrix.propose.readings import variants
from bisectrix.propose.readings.tools import ToolRun
from bisectrix_runner.contract import Language

_Fields = dict[str, Any]  # of a Reading
_GUESSED = {"certainty": GUESS - 0.05, "is_complete": False}
_WHAT_RUNS = {"script", "files", "with_", "env", "quote", "gpus"}
_AT_THE_SAME_TIME = re.compile(
    r"(?is)(?:another|second|other|separate|two) (?:terminal|shell|console)|side by side|"
    r"at the same time|while .{0,40}\brunning|\bserver\b.{0,2000}\bclient\b"
)
_SLOWER = re.compile(r"(?i)\bslow(?:er|down|ed)\b|\bperformance regression|\btakes \w+ longer")
_LEAKS = re.compile(
    r"(?i)\bmemory leak|\bleak\w* (?:\w+ )?memory|\bmore (?:memory|RAM)\b|"
    r"\b(?:memory|RSS|RAM)(?: \w+){0,2} (?:grow|climb|increas|keeps|doubl|explod)"
)


@dataclass
class Proposer:
    found: Extraction  # with the package, the passages, and how the first reproducer is started
    reproducers: list[Reproducer]  # the likeliest first
    tools: list[ToolRun]
    maybe_variables: list[dict[str, str]]
    errors: list[QuotedError]  # that the report complains of
    optional: list[str]  # packages that the reporter had, and that the script does not import
    prose: str

    def readings(self) -> list[Reading]:
        """Each distinct block and command comes before any guess at another form of one."""
        sound = [
            r for r in self.reproducers if r.language is not Language.PYTHON or tree_of(r.script)
        ]
        proposers = self._costs, self._commands, self._as_written, self._on_cpu, self._guesses
        quote, distinct = _likeliest_quote(self.found.passages), dict[str, Reading]()
        for fields in chain.from_iterable(propose(sound) for propose in proposers):
            with suppress(ValidationError):  # a script or a file that no request may hold
                reading = Reading.model_validate({"quote": quote} | fields)
                distinct.setdefault(reading.model_dump_json(include=_WHAT_RUNS), reading)
            if len(distinct) == MAX_READINGS:
                break
        return list(distinct.values())

    def _costs(self, sound: list[Reproducer]) -> Iterator[_Fields]:
        """A slowdown or a leak needs other runs than any other bug, so it is proposed here."""
        stated = re.search(r"(?i)\b(1\.[3-9]\d?|[23](?:\.\d)?) ?(?:x|times) slower", self.prose)
        # Halfway to the stated ratio, on a logarithmic scale: this is another machine.
        slower = max(1.3, round(float(stated[1]) ** 0.5, 1)) if stated else 2.0
        costs = (_SLOWER, QuoteKind.SLOWDOWN, slower), (_LEAKS, QuoteKind.MEMORY, 1.5)
        for words, kind, ratio in costs:
            # One word deep in a report about something else is not enough.
            is_stressed = words.search(self.prose[:400]) or len(words.findall(self.prose)) > 1
            if is_stressed and sound and not any(error.raised for error in self.errors):
                yield self._form(sound[0]) | {"quote": Quote(kind=kind, ratio=ratio)}

    def _commands(self, sound: list[Reproducer]) -> Iterator[_Fields]:
        """A tool's, and one for two scripts of which the first waits for the second."""
        for run in self.tools:
            fields = _in_a_shell(run.script, run.files, run.repairs)
            fields |= _GUESSED if run.is_guess else {}
            yield fields | {"with": [*filter(None, [run.other_tool])]}
        pair = [r for r in sound if r.language is Language.PYTHON and len(r.snippets) == 1][:2]
        if len(pair) == 2 and _AT_THE_SAME_TIME.search(self.prose):
            first, second = sorted(pair, key=lambda one: one.position)
            names = first.name or "first.py", second.name or "second.py"
            # One line is one step, whichever of the two prints first.
            script = f"python {names[0]} & sleep 2; python {names[1]} && sleep 1\n"
            files = first.files | second.files | {names[0]: first.script, names[1]: second.script}
            repairs = [*first.repairs, *second.repairs, "Ran the two scripts at the same time."]
            yield _in_a_shell(script, files, repairs)

    def _as_written(self, sound: list[Reproducer]) -> Iterator[_Fields]:
        is_input = any(not run.other_tool for run in self.tools)
        for number, one in enumerate(sound):
            # Run on its own, a tool's input or a workaround may fail for any reason.
            is_guess = is_input or (number and one.snippets[-1].role is not Role.CANDIDATE)
            forms = [] if number else list(self._as_stated(one))
            forms.append(self._form(one) | ({"is_complete": False} if forms else {}))
            yield from (form | _GUESSED if is_guess else form for form in forms)

    def _as_stated(self, one: Reproducer) -> Iterator[_Fields]:
        """With what the report's sentences say to do beside running it."""
        if one.language is Language.PYTHON:
            yield from self._forms(one, variants.stated(one, self.prose))
        for variables in self.maybe_variables:
            words = " ".join(f"{name}={value}" for name, value in variables.items())
            yield self._form(one, "", f"Set {words}, which the report names.") | {"env": variables}

    def _on_cpu(self, sound: list[Reproducer]) -> Iterator[_Fields]:
        """Many bugs that were met on a GPU show without one, and no runner may have one."""
        for one in sound:
            traits = traits_of(one.script, one.language, one.files)
            is_bound = traits.compiles_cuda or any(map(needs_gpu, traits.imports))
            if (self.found.gpus or traits.gpus) and not is_bound:
                yield self._form(one, *variants.on_cpu(one.script)) | {"gpus": 0} | _GUESSED

    def _guesses(self, sound: list[Reproducer]) -> Iterator[_Fields]:
        python = [one for one in sound if one.language is Language.PYTHON]
        for one in python[:1]:
            yield from (self._form(one, script) for script in one.alternatives)
        for one in python[:2]:
            forms = self._forms(one, variants.guessed(one, self.errors))
            yield from (form | _GUESSED for form in forms)
        if python and self.optional:
            repair = f"Installed {', '.join(self.optional)}, which the reporter has."
            yield self._form(python[0], "", repair) | {"with": self.optional} | _GUESSED

    def _forms(self, one: Reproducer, changed: Iterable[variants.Variant]) -> list[_Fields]:
        return [
            self._form(one, *new) for new in changed if new[0] != one.script and tree_of(new[0])
        ]

    def _form(self, one: Reproducer, script: str = "", *changes: str) -> _Fields:
        """The reproducer, with another `script` if one is given, and started as the report says."""
        script, repairs = script or one.script, [*one.repairs, *changes][:100]
        fields = {
            "script": script,
            "language": one.language,
            "files": one.files,
            "repairs": repairs,
        }
        finder = None
        if self.found.command and one.language in STARTED_NAMES:
            files = one.files | {STARTED_NAMES[one.language]: script}
            fields = _in_a_shell(self.found.command, files, repairs)
        elif one.language is Language.PYTHON:
            finder = variants.import_finder(one.script, self.found.package)
        return fields | {"import_finder": finder, "is_complete": not finder and self._is_all(one)}

    def _is_all(self, reproducer: Reproducer) -> bool:
        """Whether it is all that the reporter ran, so that a clean run speaks against the bug."""
        roles = [one.snippets[-1].role for one in self.reproducers if one is not reproducer]
        tree = tree_of(reproducer.script) if reproducer.language is Language.PYTHON else None
        is_inline = any(one.is_inline for one in reproducer.snippets)
        if (
            Role.CANDIDATE in roles
            or self.tools
            or is_inline
            or not (tree and runs_something(tree))
        ):
            return False
        frames = [frame for e in self.errors[:1] if e.raised for frame in e.raised.frames]
        own = [one for one in frames if not one.module and "lib/python" not in one.path.lower()]
        # With none of the reporter's code on it, something else, such as a notebook, led to it.
        script = "".join(reproducer.script.split())
        return not frames or (bool(own) and "".join(own[0].source.split()) in script)


def _in_a_shell(script: str, files: dict[str, str], repairs: list[str]) -> _Fields:
    fields = {"script": script, "files": files, "repairs": repairs}
    return fields | {"language": Language.SHELL, "is_complete": False}


def _likeliest_quote(passages: list[Passage]) -> Quote | None:
    """A forecast of the symptom, for a person to check. The judge reads the passages themselves."""
    bad = [one for one in passages if not (one.side and one.side.is_good) and one.kind != "prose"]
    if not bad:
        return None
    if bad[0].kind == "error":
        return Quote(kind=QuoteKind.ERROR, actual=bad[0].text)
    wrong = [one for one in bad if one.side is Side.WRONG]
    shown = (wrong or [one for one in bad if one.side or one.statement] or bad[:1])[-1].text
    wished = (p.text for p in passages if p.kind == "output" and p.side is Side.EXPECTED)
    return Quote(kind=QuoteKind.OUTPUT, actual=shown[:4000], expected=next(wished, "")[:4000])
