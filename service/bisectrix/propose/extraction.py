"""Reads a report from start to end: its code, its facts, and then the scripts to try."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from pydantic import ValidationError

from bisectrix.inputs.files import Script
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requirements import MOST_BY_HAND, REQUIREMENTS, parsed, requirements_in
from bisectrix.inputs.script.gpus import MAX_GPUS
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.statements import key_of
from bisectrix.inputs.script.traits import traits_of
from bisectrix.knowledge.names import PLATFORM, distribution_of, famous, modules_of, package_named
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import PossiblePackage
from bisectrix.propose.code import runnable
from bisectrix.propose.code.launch import Invocation, invocation_of
from bisectrix.propose.code.reproducer import Reproducer, reproducers_of
from bisectrix.propose.code.snippets import ReportCode, code_in
from bisectrix.propose.facts import requirements
from bisectrix.propose.facts.claims import claims_in, claims_of_runs
from bisectrix.propose.facts.environment import environment_of
from bisectrix.propose.facts.errors import errors_in, likeliest_first
from bisectrix.propose.facts.package import Clues, rank_packages, template_packages
from bisectrix.propose.facts.passages import likeliest_quote, passages_of
from bisectrix.propose.facts.releases import releases_of
from bisectrix.propose.readings.propose import Material, readings_for
from bisectrix.propose.readings.tools import tool_runs
from bisectrix.propose.readings.variants import showing
from bisectrix.propose.split.blocks import Block, blocks_around, blocks_of
from bisectrix_runner.contract import Language

_OF_OUTPUT = re.compile(r"(?i)\b(?:wrong|incorrect|results?|outputs?|returns?|gives|different)\b")
_MAX_MODULES, _MAX_OPTIONAL, _MAX_TEXT = 100, 6, 50_000


def extraction_of(
    report: str,
    attached: Mapping[str, str],
    script: Script | None,
    package: str | None,
    source_url: str,
) -> Extraction:
    """`package` is the one that the user names, and `source_url` the issue's address."""
    blocks = blocks_of(report) + (blocks_around(script) if script else [])
    text = "\n".join(block.text for block in blocks)
    code = code_in(blocks, script)
    errors = errors_in(blocks, code.positions)
    failures = {error.position for error in errors if not error.is_wanted}
    attached = (script.written if script else {}) | dict(attached)
    undefined = [n for one in code.snippets for n in one.names.free[:50] if n in one.names.members]
    undefined = [n for n in undefined if not any(n in one.names.bound for one in code.snippets)]
    clues = Clues(text, [], undefined, source_url)
    # The code of a package's own issue need not import it.
    own = chain.from_iterable(map(modules_of, [package] if package else clues.owners()))
    reproducers = reproducers_of(code, failures, "\n".join([*own, text]))
    reproducer = next((one for one in reproducers if not one.is_aside), None)
    errors = likeliest_first(errors, reproducer.position if reproducer else 0)
    found = Extraction(
        runnable=False,
        error=next((error.text for error in errors if not error.is_wanted), None),
        title=_title(blocks),
        text="\n".join(
            b.text if b.label is None else f"```\n{b.text}\n```" for b in blocks if b.text
        ),
    )
    modules, invocation = list[str](), Invocation()
    if reproducers:
        invocation = invocation_of(reproducers[0], code.commands, blocks)
        modules = _add_reproducer(found, reproducers[0], invocation, attached)
    found.package = package or found.package
    clues.imported.extend(dict.fromkeys(filter(None, map(distribution_of, modules))))
    published, installed = _add_versions(found, clues, blocks, code, failures, attached)
    if not package and found.package in {*map(distribution_of, undefined)} - {*clues.imported}:
        again = extraction_of(report, attached, script, found.package, "")  # with its import
        return again.model_copy(update={"packages": found.packages})
    unknown = [m.partition(".")[0] for m in modules if distribution_of(m) not in published]
    with_attached = reproducer and replace(reproducer, files={**reproducer.files, **attached})
    reasons = runnable.obstacles(
        with_attached, code, found.error or "", unknown, text, has_package=bool(found.package)
    )
    # A shell session that writes its own files is whole as it stands.
    is_session = found.language is Language.SHELL and not reasons and "<<" in (found.script or "")
    tools = [] if is_session or script else tool_runs(blocks, code, found.package, attached)
    own_tools = [run for run in tools if not run.other_tool]
    has_bad_header = bool(found.why_not)
    found.why_not = found.why_not or (not own_tools and " ".join(reasons)) or None
    found.runnable = not found.why_not
    others = sorted(installed - {found.package, *map(distribution_of, modules)} - PLATFORM)
    material = Material(
        reproducers,
        tools,
        invocation,
        [error for error in errors if not error.is_wanted],
        found.package,
        uses_gpu=bool(found.gpus),
        optional=others if len(others) <= _MAX_OPTIONAL else [],
        prose="\n".join(block.text for block in blocks if block.label is None)[:_MAX_TEXT],
    )
    found.passages = passages_of(blocks, code, errors, found.good, found.bad)
    if not has_bad_header:
        found.readings = readings_for(material, likeliest_quote(found.passages))
    if run := next(iter(own_tools), None):
        found.language, found.script, found.command = Language.SHELL, run.script, None
        found.files, found.repairs = run.files, run.repairs
    elif not reproducer:
        found.language, found.script, found.repairs = None, None, []
    elif not found.error:
        _print_the_values(found, reproducer, material.prose)
    return found


def _print_the_values(found: Extraction, reproducer: Reproducer, prose: str) -> None:
    """The extraction's script is for people to run, who do not see a session's values otherwise."""
    shown = {e.key for one in reproducer.snippets for e in one.entries if e.output and not e.error}
    if _OF_OUTPUT.search(prose) and not re.search(
        r"print|plot|\bassert|\braise\b", reproducer.script
    ):
        shown |= {key_of(snippet.source) for snippet in reproducer.snippets}
    if (script := showing(reproducer.script, shown, "print(repr({}))")) != reproducer.script:
        repair = "Printed the values that an interactive session would show."
        found.script, found.repairs = script, [*found.repairs, repair]


def _add_reproducer(
    found: Extraction, reproducer: Reproducer, invocation: Invocation, attached: Mapping[str, str]
) -> list[str]:
    """Fills in the script, how to run it and what its header says. Gives the modules it needs."""
    found.language, found.script = reproducer.language, reproducer.script
    found.repairs, found.alternatives = reproducer.repairs, reproducer.alternatives
    found.files, found.command = reproducer.files, invocation.command
    found.env = invocation.variables
    traits = traits_of(reproducer.script, reproducer.language, reproducer.files | dict(attached))
    # A script that takes a GPU only if there is one needs it when the error came from there.
    is_gpu_error = re.search(r"CUDA|cuDNN|CUBLAS|cuda:\d", found.error or "")
    if traits.gpus or (is_gpu_error and "cuda" in reproducer.script):
        found.gpus = max(1, traits.gpus, min(invocation.processes, MAX_GPUS))
    try:
        header = merge_header(parse_request({"script": reproducer.script}))
    except BadInput as refusal:
        found.why_not = f"{refusal} Ask the reporter for a corrected script."
    else:
        found.package, found.good, found.bad = header.package, header.good, header.bad
        found.gpus = found.gpus if header.gpus is None else header.gpus
    return [m for m in traits.imports[:_MAX_MODULES] if m not in traits.optional_imports]


def _add_versions(
    found: Extraction,
    clues: Clues,
    blocks: list[Block],
    code: ReportCode,
    failures: set[int],
    attached: Mapping[str, str],
) -> tuple[set[str], set[str]]:
    """Fills in the package, its versions and the reporter's environment, unless the script's header
    has named them. Gives the packages that are known to be on an index, and the reporter's own.
    """
    imported = clues.imported
    listed = parsed(requirements_in(attached.get(REQUIREMENTS, "")))
    installs = parsed([word for one in code.commands for word in one.installs][:_MAX_MODULES])
    installs = {package_named(name): one for name, one in installs.items()}
    installs = listed | installs if len(listed) <= MOST_BY_HAND else installs
    known = clues.packages().union(installs, filter(None, [found.package])) - PLATFORM
    environment = environment_of(blocks, code.positions, known)
    requirements.note_installs(listed | installs, environment)
    claims = claims_in(blocks, environment.listings, known.union(environment.packages))
    claims += claims_of_runs(blocks, failures, known)

    prose = "\n".join(
        b.text for b in blocks if b.label is None and b.text not in environment.listings
    )
    ranked = {} if found.package else rank_packages(clues, prose[:_MAX_TEXT], claims, environment)
    package = found.package or next(iter(ranked), None)
    good, bad, found.releases = releases_of(package or "", claims, environment, clues.text)
    # A .cu file needs no package, so one that the report names in passing is not its subject.
    is_subject = found.package or good or template_packages(clues.text) or clues.owners()
    if found.language is not Language.CUDA or is_subject:
        found.package, found.good, found.bad = package, found.good or good, found.bad or bad
        for name, is_plausible in ranked.items():
            good, bad, others = releases_of(name, claims, environment, clues.text)
            with suppress(ValidationError):  # a word that no package may have for its name
                named = PossiblePackage(package=name, good=good, bad=bad, releases=others)
                found.packages.append(named.model_copy(update={"is_plausible": is_plausible}))
    for claim in claims:
        environment.note_mention(claim.mention, claim.is_good, found.package)

    facts, versions = environment.facts, environment.packages
    found.python = ".".join(facts["python"].split(".")[:2]) if "python" in facts else None
    found.cuda = facts.get("cuda")
    found.requirements = requirements.requirements_of(found.package, imported, installs, versions)
    found.pins = requirements.pins_of(found.package, installs, versions)
    relevant = requirements.relevant_versions(versions, [found.package or "", *imported])
    found.environment = facts | relevant
    # What has a good or a bad release is published, however its name sounds.
    judged = [package] if package and (found.good or found.bad) else []
    # A line of output such as "score 1.0" looks like a listing too.
    installed = {name for name, version in versions.items() if version.count(".") > 1}
    return {*famous(), *versions, *installs, *judged}, installed


def _title(blocks: list[Block]) -> str | None:
    """The first line if it stands as a title, else the first sentence under any heading."""
    for at, block in enumerate(blocks[:50]):
        line = re.sub(r"^#+ +| #\d+$|[`*]", "", block.text[:500])
        is_title = at == 0 and block.text.startswith("# ")
        is_heading = block.heading and block.heading in block.text and not is_title
        # Markup, a greeting, or the navigation of a copied web page.
        is_noise = re.match(r"[-<|\[_>!]|Skip to|Hi\b|Hello\b", line) or "\u203a" in line
        if block.label is None and not is_heading and not is_noise and line.count(" ") >= 3:
            return re.split(r"(?<=[.!?:]) |:$", line)[0][:150]
    return None
