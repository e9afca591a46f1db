"""Lists the other packages that the reporter installed or had, with their versions."""

import re

from packaging.requirements import Requirement

from bisectrix.knowledge.names import PLATFORM, famous
from bisectrix.knowledge.packages import runs_on_torch
from bisectrix.propose.facts.environment import ReporterEnvironment

_MAX_PACKAGES = 50
Installs = dict[str, Requirement]


def note_installs(installs: Installs, environment: ReporterEnvironment) -> None:
    for name, requirement in installs.items():
        for specifier in requirement.specifier:
            if specifier.operator == "==" and re.match(r"\d{1,4}\.\d", specifier.version):
                environment.add(name, specifier.version.removesuffix(".*"))


def requirements_of(
    package: str | None, imported: list[str], installs: Installs, versions: dict[str, str]
) -> list[str]:
    implied = ["torch"] if "torch" in versions and runs_on_torch(package or "") else []
    requirements = []
    for name in dict.fromkeys([*installs, *imported, *implied]):
        extras = ",".join(sorted(installs[name].extras)) if name in installs else ""
        named = f"{name}[{extras}]" if extras else name
        if name == package or name in PLATFORM:
            requirements += [named] * bool(extras)
        elif name in versions:
            requirements.append(f"{named}=={versions[name]}")
        elif name in installs:
            requirements.append(f"{named}{installs[name].specifier}")
    return requirements


def relevant_versions(versions: dict[str, str], first: list[str]) -> dict[str, str]:
    names = [name for name in first if name in versions] + sorted(versions.keys() & famous())
    return {name: versions[name] for name in names[:_MAX_PACKAGES]}


def pins_of(package: str | None, installs: Installs, versions: dict[str, str]) -> list[str]:
    bounds = {name: str(one.specifier) for name, one in installs.items() if one.specifier}
    bounds |= {name: f"=={version.partition('+')[0]}" for name, version in versions.items()}
    return [name + bound for name, bound in bounds.items() if name not in (package, *PLATFORM)]
