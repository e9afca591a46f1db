"""From a report's text to what it holds."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement

from bisectrix.intake.options import parse_request
from bisectrix.intake.reports import obstacles
from bisectrix.intake.reports.blocks import Block, blocks_of
from bisectrix.intake.reports.claims import Claim, claims_in
from bisectrix.intake.reports.environment import Environment, environment_of
from bisectrix.intake.reports.errors import errors_in, reported_error
from bisectrix.intake.reports.launch import Launch, launch_of
from bisectrix.intake.reports.packages import PLATFORM, WELL_KNOWN, package_named
from bisectrix.intake.reports.reproducer import Reproducer, reproducer_of
from bisectrix.intake.reports.snippets import pieces_of
from bisectrix.intake.reports.subject import Subject, subject_of
from bisectrix.intake.script import read_script
from bisectrix.intake.traits import traits_of
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Language

_MAX_REQUIREMENTS = 50


@dataclass
class _Needs:
    modules: list[str] = field(default_factory=list)
    gpus: int = 0
    header: JobRequest | None = None  # the script's own options
    refusal: str | None = None


def extraction_of(text: str) -> Extraction:
    blocks = blocks_of(text)
    text = "\n".join(block.text for block in blocks)
    pieces = pieces_of(blocks)
    errors = errors_in(blocks, pieces.code)
    failures = [error.position for error in errors]
    reproducer = reproducer_of(pieces, failures, text)
    error = reported_error(errors, reproducer.position if reproducer else 0)
    launch = launch_of(reproducer, pieces.commands, blocks) if reproducer else Launch()
    needs = _needs(reproducer) if reproducer else _Needs()
    imported = list(dict.fromkeys(map(package_named, needs.modules)))
    installs = _parsed([word for found in pieces.commands for word in found.installs])
    known = WELL_KNOWN.union(imported, installs) - PLATFORM
    environment = environment_of(blocks, pieces.code, known)
    _add_installs(installs, environment)
    claims = claims_in(
        blocks, set(failures), environment.listings, known | environment.packages.keys()
    )
    subject = _subject(claims, environment, imported, text, reproducer, needs.header)
    _add_named(claims, subject, environment)
    reasons = [obstacles.NO_CODE]
    if reproducer:
        builds = [line for found in pieces.commands for line in found.builds]
        listed = {*environment.packages, *installs}
        reasons = obstacles.in_script(reproducer, error) or list(filter(None, [needs.refusal]))
        reasons += obstacles.in_imports(needs.modules, listed, builds)
    if reasons and pieces.is_too_long:
        reasons = [obstacles.TOO_LONG]
    facts = environment.facts
    return Extraction(
        runnable=not reasons,
        why_not=" ".join(reasons) or None,
        language=reproducer.language if reproducer else None,
        script=reproducer.script if reproducer else None,
        command=launch.command,
        package=subject.package,
        good=subject.good,
        bad=subject.bad,
        python=".".join(facts["python"].split(".")[:2]) if "python" in facts else None,
        cuda=facts.get("cuda"),
        gpus=max(needs.gpus, min(launch.processes, 64)) if needs.gpus else 0,
        env=launch.variables,
        error=error,
        repairs=reproducer.repairs if reproducer else [],
        alternatives=reproducer.alternatives if reproducer else [],
        requirements=_requirements(subject.package, imported, installs, environment),
        files=reproducer.files if reproducer else {},
        environment=facts | _relevant(environment.packages, [subject.package or "", *imported]),
        title=_title(blocks),
    )


def _needs(reproducer: Reproducer) -> _Needs:
    traits = traits_of(reproducer.script, reproducer.language, reproducer.files)
    required = [module for module in traits.imports if module not in traits.optional_imports]
    needs = _Needs(
        list(dict.fromkeys(module.partition(".")[0] for module in required))[:100], traits.gpus
    )
    try:
        request = parse_request({"script": reproducer.script, "language": reproducer.language})
        needs.header, _ = read_script(request)
        needs.gpus = (
            needs.header.gpus
            if "/// script" in reproducer.script and needs.header.gpus is not None
            else needs.gpus
        )
    except BadInput as refusal:
        needs.refusal = f"{refusal} Ask the reporter for the mended script."
    return needs


def _parsed(words: list[str]) -> dict[str, Requirement]:
    requirements: dict[str, Requirement] = {}
    for word in words[:_MAX_REQUIREMENTS]:
        with suppress(InvalidRequirement):
            requirement = Requirement(re.sub(r"(?<=\w)=(?=\d)", "==", word[:200]))
            if not requirement.url and not requirement.marker:
                name = package_named(requirement.name)
                requirements[name] = max(
                    requirement, requirements.get(name, requirement), key=_numbers
                )
    return requirements


def _numbers(requirement: Requirement) -> list[int]:
    """Of two releases that a reporter installs in turn, the newer is the one with the bug."""
    return [int(number) for number in re.findall(r"\d+", str(requirement.specifier))]


def _add_installs(installs: dict[str, Requirement], environment: Environment) -> None:
    for name, requirement in installs.items():
        for specifier in requirement.specifier:
            if specifier.operator == "==" and re.match(r"\d{1,4}\.\d", specifier.version):
                environment.add(name, specifier.version.removesuffix(".*"))


def _subject(
    claims: list[Claim],
    environment: Environment,
    imported: list[str],
    text: str,
    reproducer: Reproducer | None,
    header: JobRequest | None,
) -> Subject:
    subject = subject_of(claims, environment, imported, text, header.package if header else None)
    is_plain_cuda = reproducer and reproducer.language is Language.CUDA and not environment.template
    if is_plain_cuda and not subject.good:
        return Subject()
    if header:
        return Subject(subject.package, header.good or subject.good, header.bad or subject.bad)
    return subject


def _add_named(claims: list[Claim], subject: Subject, environment: Environment) -> None:
    """Versions that sentences name. Where they name several, the reporter has the failing one."""
    for claim in claims:
        mention, rank = claim.mention, 9 if claim.is_good else 5 if claim.is_good is None else 4
        if mention.owner in PLATFORM:
            environment.note_platform(mention.owner or "", mention.version, rank)
        elif mention.owner and not claim.is_good:
            environment.packages.setdefault(mention.owner, mention.version)
        if (mention.owner or subject.package) == "torch":
            environment.note_build(mention.local, 9 if claim.is_good else 3)


def _requirements(
    package: str | None,
    imported: list[str],
    installs: dict[str, Requirement],
    environment: Environment,
) -> list[str]:
    beneath = ["torch"] if "torch" in environment.packages and package in _ON_TORCH else []
    requirements = []
    for name in dict.fromkeys([*installs, *imported, *beneath]):
        extras = ",".join(sorted(installs[name].extras)) if name in installs else ""
        named = f"{name}[{extras}]" if extras else name
        if name == package or name in PLATFORM:
            requirements += [named] * bool(extras)
        elif name in environment.packages:
            requirements.append(f"{named}=={environment.packages[name]}")
        elif name in installs:
            requirements.append(f"{named}{installs[name].specifier}")
    return requirements


_ON_TORCH = ("transformers", "diffusers", "pytorch-lightning", "lightning")


def _relevant(packages: dict[str, str], first: list[str]) -> dict[str, str]:
    names = [name for name in first if name in packages] + sorted(packages.keys() & WELL_KNOWN)
    return {name: packages[name] for name in names[:_MAX_REQUIREMENTS]}


def _title(blocks: list[Block]) -> str | None:
    """The first line if it stands as a title, else the first sentence under any heading."""
    for at, block in enumerate(blocks[:50]):
        line = re.sub(r"^#+ +| #\d+$|[`*]", "", block.text[:500])
        is_title = at == 0 and block.text.startswith("# ")
        is_heading = block.heading and block.heading in block.text and not is_title
        is_chrome = re.match(r"[-<|\[_>!]|Skip to|Hi\b|Hello\b", line) or "\u203a" in line
        if block.label is None and not is_heading and not is_chrome and line.count(" ") >= 3:
            return re.split(r"(?<=[.!?:]) |:$", line)[0][:150]
    return None
