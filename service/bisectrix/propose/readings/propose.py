"""Makes the readings: for each symptom that a report may mean, the scripts that could show it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from bisectrix.model.reading import MAX_READINGS, Reading
from bisectrix.propose.code.launch import STARTED_NAMES
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.readings import scripts
from bisectrix.propose.readings.scripts import Variant
from bisectrix.propose.readings.tools import ToolRun
from bisectrix.propose.readings.variants import ScriptForSymptom
from bisectrix.propose.symptoms.quotes import PLAIN, Proposal
from bisectrix_runner.contract import Language

_MOST_SCRIPTS = 9  # for one symptom
# Each test's name and outcome, without the banner and the times, which differ in every release.
_OUTCOMES = r" -v | grep -oE '^\S+::\S+ [A-Z]+'"
_OF_OUTCOMES = re.compile(r"(?i)\b(?:skipped|xfailed|xpass\w*|deselected|collected|not run)\b")
_OF_OUTPUT = re.compile(r"(?i)\b(?:wrong|incorrect|results?|outputs?|returns?|gives|different)\b")


@dataclass(frozen=True)
class Material:
    """What a report gives to run."""

    reproducers: list[Reproducer]  # the likeliest first
    tools: list[ToolRun]
    package: str | None
    command: str | None  # that starts the first reproducer
    uses_gpu: bool
    optional: list[str]  # packages that the reporter had, and that the script does not import
    is_like_ours: bool  # nothing says that the reporter's machine is unlike a runner
    names_a_release: bool  # as the bad one
    prose: str


def readings_for(proposals: list[Proposal], material: Material) -> list[Reading]:
    """The best scripts of many symptoms are kept before the many scripts of one."""
    echoed = frozenset(key for proposal in proposals for key in proposal.statements)
    ranked = []
    for rank, proposal in enumerate(proposals[:MAX_READINGS]):
        most = max(1, _MOST_SCRIPTS - 2 * rank)  # more would not be kept
        readings = _Proposer(proposal, material, echoed).readings(most)
        ranked += [(rank, place, reading) for place, reading in enumerate(readings)]
    # A symptom's next script is about as likely to be the one as the next symptom's first.
    kept = sorted(ranked, key=lambda row: (row[0] // 2 + row[1], row[0]))[:MAX_READINGS]
    return [reading for *_, reading in sorted(kept, key=lambda row: row[:2])]


@dataclass(frozen=True)
class _Proposer:
    """The readings of one symptom."""

    proposal: Proposal
    material: Material
    echoed: frozenset[str]

    def readings(self, most: int) -> list[Reading]:
        found: dict[str, Reading] = {}
        symptom = {"quote": self.proposal.quote, "certainty": self.proposal.certainty}
        for fields in self._scripts():
            with suppress(ValidationError):  # a script or a file that no request may hold
                reading = Reading.model_validate(symptom | fields)
                found.setdefault(repr((reading.script, reading.files, reading.with_)), reading)
            if len(found) == most:
                break
        return list(found.values())

    def _scripts(self) -> Iterator[dict[str, object]]:
        material = self.material
        if not self.proposal.statements:
            yield from (fields for run in material.tools for fields in self._of_tool(run))
        is_stated = any(run.is_stated for run in material.tools) and not self.proposal.statements
        if is_stated or (material.tools and not self.proposal.quote):
            return  # run on its own, a tool's input may fail for any reason
        pairs = [pair for pair in map(self._paired, material.reproducers) if pair.variants]
        if not pairs:
            return
        best, first = pairs[0], pairs[0].variants[0]
        yield self._fields(best, first)
        if material.uses_gpu and self.proposal.quote and (cpu := scripts.on_cpu(first)) != first:
            certainty = min(self.proposal.certainty, PLAIN)
            yield self._fields(best, cpu) | {
                "gpus": 0,
                "is_complete": False,
                "certainty": certainty,
            }
        for script in best.reproducer.alternatives:
            other = self._paired(replace(best.reproducer, script=script))
            yield from (self._fields(other, variant) for variant in other.variants[:1])
        if not self.proposal.quote:
            return  # no run could choose among more
        for place in range(max(len(pair.variants) for pair in pairs)):
            for pair in pairs:
                yield from (self._fields(pair, one) for one in pair.variants[place : place + 1])
        if material.optional:
            repair = f"Installed {', '.join(material.optional)}, which the reporter has."
            installed = replace(first, repairs=(*first.repairs, repair))
            yield self._fields(best, installed) | {"with": material.optional}

    def _paired(self, reproducer: Reproducer) -> ScriptForSymptom:
        package, speaks_of_output = self.material.package, _OF_OUTPUT.search(self.material.prose)
        return ScriptForSymptom(
            reproducer, self.proposal, self.echoed, package, bool(speaks_of_output)
        )

    def _of_tool(self, run: ToolRun) -> Iterator[dict[str, object]]:
        fields = {"language": Language.SHELL, "files": run.files, "repairs": run.repairs}
        is_test_run = self.material.package == "pytest" and "pytest" in run.script
        is_plain = is_test_run and not re.search(r"[|\n]| -q", run.script[:-1])
        if is_plain and not self.proposal.quote and _OF_OUTCOMES.search(self.material.prose):
            repairs = [*run.repairs, "Printed only the outcome of each test."]
            script = f"{run.script.rstrip()}{_OUTCOMES}\n"
            yield fields | {"script": script, "repairs": repairs, "is_complete": False}
        yield fields | {"script": run.script, "is_complete": False}

    def _fields(self, pair: ScriptForSymptom, variant: Variant) -> dict[str, object]:
        material, reproducer, source = self.material, pair.reproducer, variant.source
        fields: dict[str, object] = {
            "script": source,
            "language": reproducer.language,
            "files": reproducer.files,
            "repairs": [*reproducer.repairs, *variant.repairs][:100],
        }
        finder = None
        if material.command and reproducer.language in STARTED_NAMES:
            files = reproducer.files | {STARTED_NAMES[reproducer.language]: source}
            fields |= {"script": material.command, "language": Language.SHELL, "files": files}
        elif reproducer.language is Language.PYTHON:
            finder = scripts.import_finder(reproducer.script, material.package)
        return fields | {"import_finder": finder, "is_complete": not finder and self._is_all(pair)}

    def _is_all(self, pair: ScriptForSymptom) -> bool:
        """Whether a clean run of it would speak against the bug."""
        material, error = self.material, self.proposal.error
        is_only = len(material.reproducers) == 1 and not (
            material.tools or pair.reproducer.is_inline
        )
        has_frames = error and error.raised and error.raised.frames
        is_placed = pair.has_the_traceback if has_frames else material.names_a_release
        return material.is_like_ours and is_only and is_placed and pair.runs_something
