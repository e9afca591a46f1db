"""A job's answer as a small SVG."""

from collections.abc import Mapping, Sequence
from html import escape

from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job, State
from bisectrix.model.wording import counted
from bisectrix.report.conditions import phrases
from bisectrix.report.words import plain, printed_outputs, shortened

_RED, _GREEN, _AMBER, _BLUE, _GREY = "#c62828", "#2e7d32", "#9a6700", "#1565c0", "#616161"
_LETTER_WIDTH, _PADDING = 6.5, 12  # pixels; the first is about the mean for Verdana at 11
_MOST_LETTERS = 90
_OVERRULED = " (overruled)"


def badge(job: Job, needs: Mapping[str, Sequence[str]] | None = None) -> str:
    """`needs` are the conditions of a grid's bug."""
    message, colour = _of_finding(job.finding) if job.finding else _of_grid(job, needs or {})
    if any(cell.overrule for cell in job.cells):
        message = shortened(message, _MOST_LETTERS - len(_OVERRULED)) + _OVERRULED
    left, right = (
        shortened(plain(text), _MOST_LETTERS) for text in (job.package or "bisectrix", message)
    )
    split, rest = (round(len(text) * _LETTER_WIDTH + _PADDING) for text in (left, right))
    label = escape(f"{left}: {right}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{split + rest}" height="20" role="img" '
        f'aria-label="{label}"><title>{label}</title>'
        f'<rect width="{split + rest}" height="20" rx="3" fill="{colour}"/>'
        f'<path d="M3 0h{split - 3}v20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3z" fill="#37404a"/>'
        '<g fill="#fff" text-anchor="middle" font-family="Verdana,DejaVu Sans,sans-serif" '
        f'font-size="11"><text x="{split / 2}" y="14">{escape(left)}</text>'
        f'<text x="{split + rest / 2}" y="14">{escape(right)}</text></g></svg>'
    )


def _of_grid(job: Job, needs: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    if job.state is State.DONE:
        if failing := sum(c.verdict.shows_bug for c in job.cells):
            return f"fails in {failing} of {counted(len(job.cells), 'cell')}{_with(needs)}", _RED
        return ("outputs differ", _AMBER) if len(printed_outputs(job)) > 1 else ("grid done", _BLUE)
    return job.state, _GREY if job.state.is_final else _BLUE


def _of_finding(finding: Finding) -> tuple[str, str]:
    axis = f"{finding.over} " if finding.over not in (None, finding.package) else ""
    fixed = f", fixed in {finding.fixed_in}" if finding.fixed_in else ""
    came_back = bool(finding.windows) and not finding.windows[-1].fixed_in
    colour = _GREEN if fixed and not came_back else _RED
    if fixed and came_back:
        fixed = f", back in {finding.windows[-1].first_bad}"
    if finding.main and finding.main.verdict == "pass" and colour == _RED:
        fixed, colour = f", fixed on {finding.main.name}", _AMBER
    needs = _with(finding.conditions)
    match finding.kind:
        case Kind.REGRESSION if finding.main and not finding.first_bad:
            return f"fails only on {finding.main.name}", _RED
        case Kind.REGRESSION:
            return f"fails from {axis}{finding.first_bad}{needs}{fixed}", colour
        case Kind.NEVER_WORKED if finding.is_from_first_release:
            return f"never worked{needs}{fixed}", colour
        case Kind.NEVER_WORKED:
            return f"already fails on {axis}{finding.first_bad}{needs}{fixed}", colour
        case Kind.DEPENDENCY:
            culprit = finding.culprit.package if finding.culprit else "a dependency"
            return f"broken by {culprit}{needs}{fixed}", colour
        case Kind.REPRODUCED:
            return fixed.removeprefix(", ") or "still fails", colour
        case Kind.ENVIRONMENT:
            return f"fails{needs}" if needs else "depends on the environment", _AMBER
        case Kind.VERIFICATION:
            colours = {"pass": _GREEN, "fail": _RED}
            return f"own build: {finding.verdict}", colours.get(finding.verdict or "", _AMBER)
        case _:
            return finding.kind.replace("_", " "), _GREY


def _with(needed: Mapping[str, Sequence[str]]) -> str:
    return f" with {' and '.join(phrases(needed))}" if needed else ""
