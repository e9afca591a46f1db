"""Turns a requirements.txt, or a notebook's `%pip install`, into a request's `with` and `pins`."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bisectrix.inputs.options import is_accepted, with_options
from bisectrix.inputs.script.header import merge_header, requirement_name
from bisectrix.inputs.script.read import read_script
from bisectrix.knowledge.names import distribution_of
from bisectrix.knowledge.packages import has_cuda_label, package_of
from bisectrix.knowledge.versions import numbers
from bisectrix.model.cell import is_package_axis
from bisectrix.model.request import JobRequest

REQUIREMENTS = "requirements.txt"
MOST_BY_HAND = 25  # a longer list is `pip freeze`: all that the reporter's machine has
_MOST_LINES, _MOST_PINS = 2000, 1000


def requirements_in(text: str) -> list[str]:
    """Without comments and pip's own options."""
    lines = text.replace("\\\n", " ").split("\n")[:_MOST_LINES]
    entries = (re.split(r"(?:^|\s)(?:#|--)", line[:500])[0].strip() for line in lines)
    return [entry for entry in entries if entry and not entry.startswith("-")]


def with_requirements(request: JobRequest, listed: Iterable[str]) -> JobRequest:
    """What the request or its header says of a package wins. URLs and paths are left out.

    The version of the package under test is the search's to choose, and if no option names that
    package, any import may be it. Such bounds become `pins`, like those of a frozen environment.
    """
    if not (wanted := parsed(listed)):
        return request
    given, traits = merge_header(request), read_script(request)[1]
    imported = set(filter(None, map(distribution_of, traits.imports)))
    varied = set(filter(is_package_axis, [*given.axes, *filter(None, [given.over])]))
    varied |= {given.package} if given.package else imported
    named = set(map(requirement_name, given.with_))
    added, pins = [], [str(one) for n, one in wanted.items() if one.specifier and n not in named]
    for name, requirement in wanted.items():
        # The releases of torchvision and its kin each need one release of torch.
        if package_of(name) in varied or (
            has_cuda_label(name) and any(map(has_cuda_label, varied))
        ):
            requirement.specifier = SpecifierSet()
        if name not in named and (name in imported or len(wanted) <= MOST_BY_HAND):
            added.append(str(requirement))
    pins = [*request.pins, *(pin for pin in pins if pin not in added)][:_MOST_PINS]
    return with_options(request, {"pins": pins, "with": [*request.with_, *added][:100]})


def parsed(listed: Iterable[str]) -> dict[str, Requirement]:
    """By name. Of two releases that a reporter installs in turn, the newer has the bug."""
    found: dict[str, Requirement] = {}
    for text in listed:
        text = re.sub(r"(?<=\w)=(?=\d)", "==", text[:200])  # as conda writes it
        if is_accepted("with", [text]):
            name = canonicalize_name((one := Requirement(text)).name)
            found[name] = max(one, found.get(name, one), key=lambda r: numbers(str(r.specifier)))
    return found


def range_of(request: JobRequest, package: str) -> str:
    """The releases to try: `--range`, or else a script's own bound on the package, unless exact.

    A reporter's bound says what they installed, and may hide a fix or a relapse.
    """
    if request.range or request.reported:
        return request.range or ""
    own = (
        str(one.specifier)
        for one in map(Requirement, reversed(request.with_))
        if one.specifier and package_of(canonicalize_name(one.name)) == package
    )
    return next((bounds for bounds in own if not re.fullmatch(r"==[\w.!+]+", bounds)), "")
