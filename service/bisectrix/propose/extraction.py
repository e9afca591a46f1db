"""Reads a report from start to end: its code, its facts, and then the scripts to try."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain

from packaging.requirements import Requirement
from pydantic import ValidationError

from bisectrix.inputs.files import Script
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.requirements import MOST_BY_HAND, REQUIREMENTS, parsed, requirements_in
from bisectrix.inputs.script.gpus import MAX_GPUS
from bisectrix.inputs.script.header import merge_header
from bisectrix.inputs.script.statements import key_of
from bisectrix.inputs.script.traits import traits_of
from bisectrix.knowledge.names import PLATFORM, distribution_of, famous, modules_of, package_named
from bisectrix.knowledge.packages import runs_on_torch
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import PossiblePackage
from bisectrix.propose.code import runnable
from bisectrix.propose.code.collect import ReportCode
from bisectrix.propose.code.launch import command_for, variables_of
from bisectrix.propose.code.reproducer import Reproducer, reproducers_of
from bisectrix.propose.code.roles import Role
from bisectrix.propose.facts.claims import claims_in
from bisectrix.propose.facts.environment import ReporterEnvironment
from bisectrix.propose.facts.errors import errors_in
from bisectrix.propose.facts.package import Clues, rank_packages, template_packages
from bisectrix.propose.facts.passages import passages_of
from bisectrix.propose.facts.releases import releases_of
from bisectrix.propose.readings.propose import Proposer
from bisectrix.propose.readings.tools import tool_runs
from bisectrix.propose.readings.variants import showing
from bisectrix.propose.split.blocks import Block, blocks_of, prose_of
from bisectrix_runner.contract import Language

_OF_OUTPUT = re.compile(r"(?i)\b(?:wrong|incorrect|results?|outputs?|returns?|gives|different)\b")
_SHOWS_ITSELF = re.compile(r"print|plot|\bassert|\braise\b")
_PROCESSES = re.compile(r"(?:--nproc[-_]per[-_]node|--num_processes)[= ](\d\d?)\b")
_MAX_MODULES, _MAX_OPTIONAL, _MAX_VERSIONS = 100, 6, 50


def extraction_of(
    report: str,
    attached: Mapping[str, str],
    script: Script | None,
    package: str | None,
    source_url: str,
) -> Extraction:
    """`package` is the one that the user names, and `source_url` the issue's address."""
    blocks = blocks_of(report, script)
    text, prose = "\n".join(block.text for block in blocks), prose_of(blocks)
    code = ReportCode(blocks, script)
    errors = errors_in(blocks)
    failures = {error.position for error in errors if not error.is_wanted}
    attached = (script.written if script else {}) | dict(attached)
    undefined = [n for one in code.snippets for n in one.names.free[:50] if n in one.names.members]
    undefined = [n for n in undefined if not any(n in one.names.bound for one in code.snippets)]
    clues = Clues(text, [], undefined, source_url)
    # The code of a package's own issue need not import it.
    own = chain.from_iterable(map(modules_of, [package] if package else clues.owners()))
    reproducers = reproducers_of(code, failures, "\n".join([*own, text]))
    main = next((one for one in reproducers if one.snippets[0].role is not Role.ASIDE), None)
    # The surest first, and of those the ones that follow the code.
    errors.sort(key=lambda error: (error.sureness, error.position < (main.position if main else 0)))
    complaints = [error for error in errors if not error.is_wanted]
    found = Extraction(runnable=False, title=_title(blocks))
    found.error = complaints[0].text if complaints else None
    fenced = (b.text if b.label is None else f"```\n{b.text}\n```" for b in blocks if b.text)
    found.text = "\n".join(fenced)
    variables, maybe_variables = variables_of(blocks, code.commands)
    modules = []
    if reproducers:
        found.command, found.env = command_for(reproducers[0], code.commands), variables
        modules = _add_reproducer(found, reproducers[0], attached)
    has_bad_header = bool(found.why_not)
    found.package = package or found.package
    clues.imported.extend(dict.fromkeys(filter(None, map(distribution_of, modules))))

    listed = parsed(requirements_in(attached.get(REQUIREMENTS, "")))
    typed = parsed(code.commands.installs[:_MAX_MODULES])
    installs = {package_named(name): requirement for name, requirement in typed.items()}
    installs = listed | installs if len(listed) <= MOST_BY_HAND else installs
    known = clues.packages().union(installs, filter(None, [found.package])) - PLATFORM
    environment = ReporterEnvironment(blocks, known, listed | installs)
    _add_package(found, clues, blocks, failures, environment)
    _add_environment(found, clues.imported, installs, environment)
    if not package and found.package in {*map(distribution_of, undefined)} - {*clues.imported}:
        again = extraction_of(report, attached, script, found.package, "")  # with its import
        return again.model_copy(update={"packages": found.packages})

    reasons = [runnable.no_code(code.commands.launches)]
    if main:
        # What has a good or a bad release is published, however its name sounds.
        judged = found.package if found.good or found.bad else ""
        published = {*famous(), *environment.packages, *installs, judged}
        unknown = [m.partition(".")[0] for m in modules if distribution_of(m) not in published]
        reasons = [*runnable.faults_in(main.script, main.language, main.files | attached, found)]
        reasons += runnable.own_modules(unknown, text, code.commands.builds)
    # A shell session that writes its own files is whole as it stands.
    is_session = found.language is Language.SHELL and not reasons and "<<" in (found.script or "")
    tools = [] if is_session or script else tool_runs(blocks, code, found.package, attached)
    run = next((one for one in tools if not one.other_tool), None)
    if reasons and not run and not has_bad_header:
        reasons = [runnable.Lack(runnable.TOO_LONG)] if code.is_too_long else reasons
        found.why_not = " ".join(one.why for one in reasons)
        found.question = " ".join(one.question for one in reasons) or None
    found.runnable = not found.why_not

    found.passages = passages_of(blocks, code.snippets, errors, found)
    # A line of output such as "score 1.0" looks like a listing too.
    installed = {name for name, version in environment.packages.items() if version.count(".") > 1}
    optional = sorted(installed - {found.package, *clues.imported} - PLATFORM)
    optional = optional if len(optional) <= _MAX_OPTIONAL else []
    if not has_bad_header:
        maybe_variables = [] if found.language is Language.SHELL else maybe_variables
        proposer = Proposer(found, reproducers, tools, maybe_variables, complaints, optional, prose)
        found.readings = proposer.readings()
    if run:
        found.language, found.script, found.command = Language.SHELL, run.script, None
        found.files, found.repairs = run.files, run.repairs
    elif not main:
        found.language, found.script, found.repairs = None, None, []
    elif not found.error:
        _print_the_values(found, main, prose)
    return found


def _print_the_values(found: Extraction, reproducer: Reproducer, prose: str) -> None:
    """The extraction's script is for people to run, who do not see a session's values otherwise."""
    shown = {e.key for one in reproducer.snippets for e in one.entries if e.output and not e.error}
    if _OF_OUTPUT.search(prose) and not _SHOWS_ITSELF.search(reproducer.script):
        shown |= {key_of(snippet.source) for snippet in reproducer.snippets}
    if (script := showing(reproducer.script, shown, "print(repr({}))")) != reproducer.script:
        repair = "Printed the values that an interactive session would show."
        found.script, found.repairs = script, [*found.repairs, repair]


def _add_reproducer(found: Extraction, one: Reproducer, attached: dict[str, str]) -> list[str]:
    """Fills in the script, its GPUs and what its header says. Gives the modules that it needs."""
    found.language, found.script, found.files = one.language, one.script, one.files
    found.repairs, found.alternatives = one.repairs, one.alternatives
    if one.language is Language.SHELL:
        found.env = {k: v for k, v in found.env.items() if f"{k}=" not in one.script}
    traits = traits_of(one.script, one.language, one.files | attached)
    # A script that takes a GPU only if there is one needs it when the error came from there.
    is_gpu_error = re.search(r"CUDA|cuDNN|CUBLAS|cuda:\d", found.error or "")
    if traits.gpus or (is_gpu_error and "cuda" in one.script):
        processes = map(int, _PROCESSES.findall(found.command or ""))
        found.gpus = min(max(1, traits.gpus, *processes), MAX_GPUS)
    try:
        header = merge_header(parse_request({"script": one.script}))
    except BadInput as refusal:
        found.why_not, found.question = str(refusal), "Could you post a corrected script?"
    else:
        found.package, found.good, found.bad = header.package, header.good, header.bad
        found.gpus = found.gpus if header.gpus is None else header.gpus
    return [m for m in traits.imports[:_MAX_MODULES] if m not in traits.optional_imports]


def _add_package(
    found: Extraction,
    clues: Clues,
    blocks: list[Block],
    failures: set[int],
    environment: ReporterEnvironment,
) -> None:
    """Fills in the package and its releases, unless the script's header has named them."""
    claims, versions = claims_in(blocks, failures, environment), environment.packages
    prose = prose_of(block for block in blocks if block.text not in environment.listings)
    ranked = {} if found.package else rank_packages(clues, prose, claims, versions)
    package = found.package or next(iter(ranked), None)
    good, bad, found.releases = releases_of(package or "", claims, versions, clues.text)
    # A .cu file needs no package, so one that the report names in passing is not its subject.
    is_subject = found.package or good or template_packages(clues.text) or clues.owners()
    if found.language is not Language.CUDA or is_subject:
        found.package, found.good, found.bad = package, found.good or good, found.bad or bad
        for name, is_plausible in ranked.items():
            good, bad, others = releases_of(name, claims, versions, clues.text)
            with suppress(ValidationError):  # a word that no package may have for its name
                named = PossiblePackage(package=name, good=good, bad=bad, releases=others)
                found.packages.append(named.model_copy(update={"is_plausible": is_plausible}))
    for claim in claims:
        environment.note_mention(claim, found.package)


def _add_environment(
    found: Extraction,
    imported: list[str],
    installs: dict[str, Requirement],
    environment: ReporterEnvironment,
) -> None:
    """Fills in the reporter's platform, and the other packages that they installed or had."""
    facts, versions = environment.facts, environment.packages
    found.python = ".".join(facts["python"].split(".")[:2]) if "python" in facts else None
    found.cuda = facts.get("cuda")
    relevant = [name for name in (found.package, *imported, *sorted(famous())) if name in versions]
    found.environment = facts | {name: versions[name] for name in relevant[:_MAX_VERSIONS]}
    bounds = {name: str(one.specifier) for name, one in installs.items()}
    bounds |= {name: f"=={version}" for name, version in versions.items()}
    bounds = {name: bounds[name] for name in bounds if name not in (found.package, *PLATFORM)}
    found.pins = [name + bound for name, bound in bounds.items() if bound]
    implied = ["torch"] if runs_on_torch(found.package or "") else []
    for name in dict.fromkeys([*installs, *imported, *implied]):
        extras = ",".join(sorted(installs[name].extras)) if name in installs else ""
        if extras or name in bounds:
            found.requirements.append(name + f"[{extras}]" * bool(extras) + bounds.get(name, ""))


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
