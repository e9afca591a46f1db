"""Chooses among the packages that a report may be about: by the index, and then by runs."""

from collections.abc import Callable

from bisectrix.model.finding import Finding, Kind
from bisectrix.model.reading import PossiblePackage
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Language

# How much a package's search explains.
_NOT_RUN, _NOT_SEEN, _SEEN, _ENDS_OR_COMES_FROM_ELSEWHERE, _STARTS_HERE = range(5)


def with_listed_package(request: JobRequest, is_listed: Callable[[JobRequest], bool]) -> JobRequest:
    """With the first package whose releases the index has, and at most one other to try."""
    possible = request.reported.packages if request.reported else []
    for at, first in enumerate(possible):
        if is_listed(_about(request, first, [])):
            others = [one for one in possible[at + 1 :] if one.is_plausible]
            return _about(request, first, [first, others[0]] if others else [])
    return request


def with_better_package(
    request: JobRequest, finding: Finding | None, has_seen_bug: bool
) -> JobRequest | None:
    """The request to search next, given this one's finding. None if that finding is the answer.

    The other package is tried unless the bug starts in this one. It wins if it explains more.
    """
    possible = request.reported.packages if request.reported else []
    own = next((one for one in possible if one.package == request.package), None)
    if not own or own.score is not None:
        return None
    score = _score(finding, has_seen_bug)
    possible = [one.model_copy(update={"score": score}) if one is own else one for one in possible]
    untried = next((one for one in possible if one.score is None), None)
    best = max(possible, key=lambda one: one.score or _NOT_RUN)
    if untried and finding and finding.kind is Kind.DEPENDENCY and finding.culprit:
        untried = untried if finding.culprit.package == untried.package else None
    chosen = untried if untried and score < _STARTS_HERE else best
    return _about(request, chosen, possible)


def notes_on_packages(request: JobRequest) -> list[str]:
    possible = request.reported.packages if request.reported else []
    return [
        f"The report may also be about {one.package}. A search of its releases explained no more."
        for one in possible
        if one.package != request.package and one.score
    ]


def _score(finding: Finding | None, has_seen_bug: bool) -> int:
    if not finding:
        return _NOT_RUN
    if finding.kind is Kind.REGRESSION:
        return _STARTS_HERE
    if finding.kind is Kind.DEPENDENCY or finding.fixed_in:
        return _ENDS_OR_COMES_FROM_ELSEWHERE
    return _SEEN if has_seen_bug else _NOT_SEEN


def _about(
    request: JobRequest, one: PossiblePackage, possible: list[PossiblePackage]
) -> JobRequest:
    assert request.reported
    reported = request.reported.model_copy(update={"packages": possible})
    if one.package == request.package:
        return request.model_copy(update={"reported": reported})
    reported.releases = one.releases
    # No import brings in a tool that the script starts.
    tools = [request.package] if request.package and request.language is Language.SHELL else []
    changes = {"reported": reported, "with_": list(dict.fromkeys([*request.with_, *tools]))[:100]}
    return request.model_copy(update=changes | one.model_dump(include={"package", "good", "bad"}))
