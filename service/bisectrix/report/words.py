"""How verdicts, cells and findings are put into words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from bisectrix.model.cell import ENV_PREFIX, Dependencies, OverlayKind, Patch, Verdict
from bisectrix.model.facts import FORMERLY
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job, JobCell
from bisectrix.model.reading import Quote, QuoteKind
from bisectrix.model.wording import DEVICES, PRINTS, counted, setting

SYMBOLS = {
    Verdict.PASS: "✓",
    Verdict.FAIL: "✗",
    Verdict.FLAKY: "≈",
    Verdict.OTHER: "!",
    Verdict.UNBUILDABLE: "∅",
    Verdict.UNRUNNABLE: "⊘",
}
MEANINGS = {
    Verdict.PASS: "no bug was seen",
    Verdict.FAIL: "the bug shows",
    Verdict.FLAKY: "the bug shows in some runs",
    Verdict.OTHER: "fails, but not with this bug",
    Verdict.UNBUILDABLE: "no wheel, resolution or image",
    Verdict.UNRUNNABLE: "no runner fits",
}
# What a bug's row shows for a release: its symbol, and its words in the legend.
SIGNS = {
    "fail": ("✗", "has the bug"),
    "flaky": ("≈", "has it in some runs"),
    "mixed": ("◐", "has it in some tests"),
    "pass": ("✓", "does not have it"),
    "conditional": ("?", "not known: passes only with other settings"),
    "doubted": ("?", "not known: its output may be wrong too"),
    "other": ("!", "not known: a different error"),
    "unbuildable": ("∅", "could not be installed"),
    "unrunnable": ("⊘", "no machine could run it"),
}
_TALLIED = {
    Verdict.OTHER: "with a different error",
    Verdict.UNBUILDABLE: "not installable",
    Verdict.UNRUNNABLE: "with no machine to run on",
}
TODAY = "today's dependencies"

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[@-_])")
# Control characters, and those that turn the direction of the text around them.
_UNSHOWN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """A stranger's text, with nothing in it that a terminal or a browser would act on."""
    return _UNSHOWN.sub("", re.sub("\r\n?", "\n", _ESCAPES.sub("", text)))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def listed(values: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(values[:most]) + rest


def axis_value(axis: str, value: str) -> str:
    """With the axis's name as the options spell it."""
    if axis.startswith(ENV_PREFIX):
        return setting(axis, [value])
    return DEVICES.get((axis, value), f"{axis} {value}")


def axes_label(axes: Mapping[str, str]) -> str:
    return ", ".join(axis_value(axis, value) for axis, value in axes.items())


def cell_label(cell: JobCell, first_axis: str | None = None) -> str:
    axes = dict(sorted(cell.axes.items(), key=lambda pair: pair[0] != first_axis))
    parts = [axes_label(axes), TODAY * (cell.dependencies is Dependencies.TODAY)]
    pins = [f"{name}=={version}" for name, version in cell.pins.items()]
    parts += pins if len(pins) <= 3 else [f"{len(pins)} dependencies changed"]
    parts += [_patch_label(cell.patch)] if cell.cell.is_follow_up else []
    return ", ".join(filter(None, parts)) or "any settings"


def _patch_label(patch: Patch) -> str:
    overlay, code = patch.overlay, _code_label(patch.overlay.parts)
    script = "with the script cut to " + counted(patch.script.count("\n"), "line")
    commit, unchanged = f"commit {overlay.commit[:12]}", "unchanged, for comparison"
    own = f"built from {commit}" if overlay.commit else "replaced by the build to be checked"
    return {
        OverlayKind.PUBLISHED: script if patch.script else "as published",
        OverlayKind.PLAIN: f"{script} and run by plain Python",
        OverlayKind.BACKEND: "with torch.compile's backend set to "
        + ", without ".join(overlay.parts),
        OverlayKind.TRACE: "recording which functions are called",
        OverlayKind.SWAP: f"with {code} taken from {overlay.other}" if code else unchanged,
        OverlayKind.COMMIT: f"with {code or 'the Python files'} taken from {commit}",
        OverlayKind.REVERT: f"with {commit} reverted{code and ' in ' + code}",
        OverlayKind.REDO: f"with {commit} reverted and applied again",
        OverlayKind.BUILD: f"built from {commit}",
        OverlayKind.OWN_BUILD: f"with {overlay.package} {own}",
    }[overlay.kind]


def _code_label(parts: Sequence[str]) -> str:
    """As in "a.py:f", or "3 functions and 1 file"."""
    if len(parts) == 1:
        return parts[0].partition(FORMERLY)[0]
    counts = Counter("function" if ":" in part else "file" for part in parts)
    return " and ".join(counted(count, noun) for noun, count in counts.items())


def verdict_label(cell: JobCell) -> str:
    rate = f" {cell.failures}/{cell.runs}" if cell.verdict is Verdict.FLAKY else ""
    return f"{SYMBOLS[cell.verdict]} {cell.verdict}{rate}{' (overruled)' * bool(cell.overrule)}"


def printed_outputs(job: Job) -> dict[str, list[JobCell]]:
    """The cells of a grid by what they print, if that differs and none is known to be the bug."""
    found: dict[str, list[JobCell]] = {}
    for cell in job.cells if job.mode == "grid" else ():
        if cell.verdict is Verdict.PASS and cell.detail.startswith(PRINTS):
            found.setdefault(cell.detail.removeprefix(PRINTS), []).append(cell)
    return found


def kind_label(finding: Finding) -> str:
    """A range that begins inside a bug cannot tell whether an earlier release worked."""
    is_unknown = finding.kind is Kind.NEVER_WORKED and not finding.is_from_first_release
    return "start not known" if is_unknown else finding.kind.replace("_", " ")


def report_name(url: str) -> str:
    """As in "pytorch/pytorch issue 123". With a "#", GitHub would note the mention over there."""
    parts = re.fullmatch(r"https?://[^/]+/([\w.-]+/[\w.-]+)/issues/(\d+)/?(?:#.*)?", url)
    return f"{parts[1]} issue {parts[2]}" if parts else shortened(url.partition("://")[2], 80)


def headline(job: Job) -> str:
    """The job's answer, or else its state."""
    if job.finding:
        return job.finding.summary
    if job.error:
        return f"No answer: {job.error}"
    if not job.state.is_final:
        doing = job.progress.doing if job.progress else ""
        if job.progress and job.progress.finding:
            return f"{job.progress.finding.summary} Still at work: {doing[:1].lower()}{doing[1:]}."
        return f"Working on it. {doing}".strip() if doing else "Waiting in the queue."
    if job.state != "done":
        return "Cancelled before an answer."
    tally = [(sum(cell.verdict is one for cell in job.cells), one) for one in Verdict]
    verdicts = ", ".join(f"{count} {_TALLIED.get(one, one)}" for count, one in tally if count)
    if overruled := sum(bool(cell.overrule) for cell in job.cells):
        verdicts += f" ({overruled} overruled)"
    said = f"{counted(len(job.cells), 'test')}: {verdicts or 'none was run'}."
    if len(outputs := printed_outputs(job)) > 1:
        each = [f'"{shortened(text, 60)}" in {len(cells)}' for text, cells in outputs.items()]
        said += f" Their outputs differ, so some may be wrong: {listed(each, 4)}."
    return said


def quote_in_words(quote: Quote) -> str:
    """What a reading looks for, in one line."""
    actual, expected = (shortened(" ".join(t.split()), 150) for t in (quote.actual, quote.expected))
    match quote.kind:
        case QuoteKind.ERROR:
            return f"the error {actual}"
        case QuoteKind.MISSING_ERROR:
            return f"no {expected or 'error'} is raised"
        case QuoteKind.OUTPUT if not actual:
            return f"any output but {expected}"
        case QuoteKind.OUTPUT:
            return f"the output {actual}" + (f" in place of {expected}" if expected else "")
    return f"{quote.ratio:g} times the {'memory' if quote.kind is QuoteKind.MEMORY else 'time'}"


def not_tested(job: Job) -> str | None:
    """The releases or cells that were not run or could not be judged, in words."""
    parts = []
    if job.finding and job.finding.untested:
        parts.append(f"{listed(job.finding.untested)} (could not be judged)")
    if job.over:
        tried = {cell.axes.get(job.over) for cell in job.cells}
        if left := sum(release not in tried for release in job.releases):
            span = f"{job.releases[0]} to {job.releases[-1]}"
            parts.append(f"{left} of the {len(job.releases)} from {span}")
    elif holes := sum(not cell.runs for cell in job.cells):
        parts.append(f"{counted(holes, 'test')} that could not be run")
    return "; ".join(parts) or None
