"""A job as a comment for an issue: under 20 lines and a short diff, and the rest folded away."""

import re
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import PurePosixPath

from bisectrix.model.cell import ANY_GPU, ENV_PREFIX, GCC, GPU, OS, Verdict
from bisectrix.model.finding import Finding, Kind, Stretch
from bisectrix.model.job import Job
from bisectrix.model.patched import readings_of
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import Status
from bisectrix.model.visitors import public_job
from bisectrix.model.wording import counted
from bisectrix.report import table, words
from bisectrix.report.change import change_details, change_markdown
from bisectrix.report.command import command
from bisectrix.report.decision import Decision, decide, evidence, for_readers
from bisectrix.report.escaping import code, fence, in_table, link, prose
from bisectrix.report.standalone import MOST_SCRIPT
from bisectrix.report.words import shortened
from bisectrix_runner.contract import SCRIPT_NAMES, Language

_MOST_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters
_MOST_OUTPUT, _MOST_CELLS, _MOST_STRETCHES = 3_000, 80, 5
_MOST_LINES, _MOST_FILES, _MOST_REPORTS = 4, 5, 3
_REMARKS = {Verdict.FLAKY: "in some runs: ", Verdict.OTHER: "a different failure: "}
_ADDED_IMPORT = re.compile(r"Added `(?:from|import) [^`]+`\.")
_SITE_PACKAGES = re.compile(r"/bisectrix/env/lib/python[\d.]+/site-packages/")
_CODE = (".py", ".cu", ".sh")
_FENCE_NAMES = {Language.PYTHON: "python", Language.CUDA: "cuda", Language.SHELL: "sh"}


def markdown(job: Job, url: str | None = None) -> str:
    """`url` is the job's page."""
    job = public_job(job)
    finding, decision = job.finding, decide(job)
    head = [_answer(job, decision), change_markdown(finding), _timeline(job) or _small_grid(job)]
    head += ["\n".join(f"- {line}" for line in _facts(job, decision))]
    head += [_script(job)] if finding and finding.origin == "model" else []  # not folded away
    head += _closest(finding) if finding else []
    head += [f"**{prose(decision.question)}**"] if decision and decision.question else []
    head += [f"{_how_to_see_it(job)}\n{_footer(job, url)}".lstrip()]
    text = "\n\n".join(filter(None, head))
    folded = ""
    for part in filter(None, _details(job)):
        if len(text) + len(folded) + len(part) < _MOST_LENGTH:
            folded += part + "\n\n"
    if folded:
        text += f"\n\n<details><summary>Details</summary>\n\n{folded}</details>"
    return text + "\n"


def _answer(job: Job, decision: Decision | None) -> str:
    said = prose(shortened(for_readers(job.finding) if job.finding else words.headline(job), 1500))
    if decision and decision.lead:
        return f"**{prose(decision.lead)}** {said}"
    first, stop, rest = said.partition(". ")
    if "`" in first:  # the split may have fallen inside a code span
        return said
    return f"**{first}{stop.strip()}** {rest}".strip()


def _timeline(job: Job) -> str:
    """What each stretch of releases did, unless that is too much or not the whole story."""
    finding = job.finding
    if not finding or finding.conditions or finding.kind is Kind.DEPENDENCY:
        return ""
    stretches = _joined(finding.timeline, () if _is_unread(job) else (Verdict.PASS,))
    if len(stretches) > _MOST_STRETCHES:  # as when the output has something random in it
        stretches = _joined(stretches, [*Verdict])
    if not 0 < len(stretches) <= _MOST_STRETCHES or any(cell.overrule for cell in job.cells):
        return ""
    if _is_unread(job) and len(_joined(stretches, (Verdict.OTHER,))) == 1:
        return ""
    rows = [[job.over or "", "result"]]
    for one in stretches:
        quote = one.outcome if one.is_error else one.printed
        ours, quote = one.outcome.removesuffix(quote), shortened(quote, 130).replace("`", "'")
        said = ours[:1].lower() + ours[1:] + (quote and f"`{quote}`")
        said += f" (on {one.last})" * (one not in finding.timeline)
        if not _is_unread(job):
            is_unknown = one.printed and one.verdict is Verdict.OTHER
            remark = "not judged: " if is_unknown else _REMARKS.get(one.verdict, "")
            said = f"{words.SYMBOLS[one.verdict]} {remark}{said}"
        rows.append([" to ".join(dict.fromkeys([one.first, one.last])), said])
    return _table(rows)


def _joined(stretches: list[Stretch], verdicts: Collection[Verdict]) -> list[Stretch]:
    """Neighbours that share one of these verdicts become one stretch, with the last's outcome."""
    groups = groupby(stretches, lambda one: one.verdict if one.verdict in verdicts else one.first)
    joined = ([*group] for _, group in groups)
    return [group[-1].model_copy(update={"first": group[0].first}) for group in joined]


def _small_grid(job: Job) -> str:
    if not any(cell.runs for cell in job.cells) or _is_unread(job):
        return ""
    finding = job.finding
    keep = [finding.last_good, finding.first_bad, finding.fixed_in] if finding else []
    keep += [window.first_bad for window in finding.windows] if finding else []
    keep = [value for value in keep if value] or [job.request.bad]
    grid = table.folded(table.of_job(job), keep, columns=8, rows=3)
    corner = grid.axis.removeprefix(ENV_PREFIX)
    rows = [[corner, *(column or "unset" for column in grid.columns)]]
    for label, cells in grid.rows.items():
        verdicts = (words.verdict_label(cells[c]) if c in cells else "" for c in grid.columns)
        rows.append([label, *verdicts])
    return _table(rows)


def _facts(job: Job, decision: Decision | None) -> Iterator[str]:
    finding = job.finding
    own = (job.source_url or "").partition("#")[0]
    reports = dict.fromkeys((one.source_url or "").partition("#")[0] for one in job.same_bug_as)
    if others := [url for url in reports if url and url != own][:_MOST_REPORTS]:
        links = ", ".join(link(words.report_name(url), url) for url in others)
        yield f"This is a known bug, also reported in {links}."
    if runs := evidence(job):
        yield prose(runs)
    if finding and (bug := _the_bug(finding)) and not _is_unread(job) and not _timeline(job):
        yield bug
    if finding and finding.repairs:
        repairs = finding.repairs
        if len(imports := [one for one in repairs if _ADDED_IMPORT.fullmatch(one)]) > 1:
            others = [one for one in repairs if one not in imports]
            repairs = [*others, f"Added {len(imports)} imports."]
        yield f"Changed in the report's code: {prose(shortened(' '.join(repairs), 400))}"
    if finding and not (decision and decision.status is Status.FIXED):
        obvious = f"Use {finding.package} {finding.last_good}."
        if others := [one for one in finding.workarounds if one != obvious][:2]:
            yield "Tested workaround: " + prose(shortened(" Or: ".join(others), 400))
    if finding and job.request.range and not job.request.nothing_to_run:
        yield f"Only the releases {code(job.request.range)} were considered."
    if overruled := [cell for cell in job.cells + job.experiments if cell.overrule]:
        yield f"A maintainer overruled {counted(len(overruled), 'verdict')}."


def _is_unread(job: Job) -> bool:
    """If the report's bug was not recognised, a release marked as passing may well have it."""
    return bool(job.request.reported and job.finding and job.finding.kind is Kind.INCONCLUSIVE)


def _the_bug(finding: Finding) -> str:
    signature = code(shortened(finding.signature or "", 300))
    if not finding.symptom:
        return f"The bug: {signature}." if finding.signature else ""
    if finding.wrong_output:
        outputs = finding.wrong_output, finding.expected_output
        wrong, right = (text and code(shortened(text, 200)) for text in outputs)
        return f"Counted as the bug: it prints {wrong}{f' in place of {right}' * bool(right)}."
    before, is_quoted, after = finding.symptom.partition(finding.signature or "\0")
    if is_quoted and not after:
        return f"Counted as the bug: {prose(shortened(before, 200))} {signature}."
    return f"Counted as the bug: {prose(shortened(finding.symptom, 400)).removesuffix('.')}."


def _closest(finding: Finding) -> Iterator[str]:
    """For a report whose bug did not show: what came out, beside what was quoted."""
    for tried in finding.readings[:1]:
        if tried.quoted:
            yield f"The report quotes:\n\n{fence(_ends(tried.quoted))}"
        # A session goes on after an error, so its output may end with what only follows from it.
        error = finding.signature or ""
        if error.partition(":")[0].isidentifier() and error[:40] not in _ends(tried.got):
            return
        got = f"gave:\n\n{fence(_ends(tried.got))}" if tried.got else "ran without error or output."
        yield f"On {prose(tried.release)}, its code {got}"


def _how_to_see_it(job: Job) -> str:
    standalone = job.finding and job.finding.standalone
    if not standalone or _is_unread(job):
        return ""
    request = job.as_run
    shown = [SCRIPT_NAMES[request.language or Language.PYTHON], *_shown_files(request)]
    text = f"To see it, save {', '.join(map(code, shown))} from this comment"
    if others := [name for name in request.file_names if name not in shown]:
        text += f" beside {words.listed([*map(code, others)])}"
    needs = {axis: value for axis, value in standalone.axes.items() if axis in (OS, GCC, GPU)}
    needs = {GPU: ANY_GPU} | needs if request.gpus else needs
    text += f", and with {prose(words.axes_label(needs))} run:" if needs else ", and run:"
    return f"{text}\n{fence(standalone.command, 'sh')}"


def _ends(output: str) -> str:
    lines = _SITE_PACKAGES.sub("", output).split("\n")[-_MOST_LINES:]
    return "\n".join(shortened(line, 300) for line in lines)


def _footer(job: Job, url: str | None) -> str:
    runs = sum(cell.runs for cell in job.cells + job.experiments)
    parts = ["Bisectrix", counted(runs, "run") * bool(runs), url and link("Logs", url)]
    return f"<sub>{' · '.join(filter(None, parts))}</sub>"


def _details(job: Job) -> Iterator[str]:
    """The folded parts, the most useful first: what does not fit is left out."""
    request, finding = job.as_run, job.finding
    if job.cells:
        yield "" if finding and finding.origin == "model" else _script(job)
        for path, text in _shown_files(request).items():
            yield f"{code(path)}:\n\n{fence(text)}"
    notes = [*(finding.notes if finding else ()), *job.notes]
    for tried in finding.readings[1:] if finding else ():
        changes = " ".join(tried.repairs)
        notes += [f"Also tried on {tried.release}: {changes}"] if changes else []
    notes = list(dict.fromkeys(notes))
    if job.state.is_final and not _is_unread(job) and (untested := words.not_tested(job)):
        notes.append(f"Not tested: {untested}.")
    lines = [prose(shortened(note, 600)) for note in notes[:30]]
    lines += [_the_bug(finding)] if finding and _timeline(job) and not _is_unread(job) else []
    yield "\n".join(f"- {line}" for line in lines if line)
    if finding:
        yield from change_details(finding)
        yield from _outputs_and_links(finding)
    if job.cells and not _is_unread(job):
        yield _all_cells(job)
        if not (finding and finding.standalone):  # as for a grid, or a CUDA program
            yield f"To repeat it with Bisectrix:\n\n{fence(command(job), 'sh')}"


def _script(job: Job) -> str:
    request, standalone = job.as_run, job.finding and job.finding.standalone
    language = request.language or Language.PYTHON
    script = standalone.script if standalone else shortened(request.script, MOST_SCRIPT)
    return f"{code(SCRIPT_NAMES[language])}:\n\n{fence(script, _FENCE_NAMES[language])}"


def _shown_files(request: JobRequest) -> dict[str, str]:
    """Those from the report's own text, and the code that the script imports or starts.

    Any other file may not be meant for a thread.
    """
    quoted = {pair for reading in readings_of(request) for pair in reading.files.items()}
    words_in_script = set(re.findall(r"[\w-]+", request.script))

    def is_used(path: PurePosixPath) -> bool:
        is_test = path.stem.startswith("test") or path.stem.endswith("test")
        is_named = path.stem in words_in_script or (is_test and "pytest" in words_in_script)
        return bool(request.reported) and is_named and path.suffix in _CODE

    files = [(name, text) for name, text in request.files.items() if len(text) <= MOST_SCRIPT // 2]
    return dict([f for f in files if f in quoted or is_used(PurePosixPath(f[0]))][:_MOST_FILES])


def _outputs_and_links(finding: Finding) -> Iterator[str]:
    if finding.outputs:
        sides = {finding.last_good: finding.outputs.good, finding.first_bad: finding.outputs.bad}
        if len(sides) < 2 or None in sides:
            sides = {"without the bug": finding.outputs.good, "with it": finding.outputs.bad}
        heads = "".join(f"<th>\n\n{prose(name or '')}\n\n</th>" for name in sides)
        bodies = "".join(f"<td>\n\n{fence(x[-_MOST_OUTPUT:])}\n\n</td>" for x in sides.values())
        yield f"<table><tr>{heads}</tr><tr>{bodies}</tr></table>"
    elif finding.output:
        label = "Output" if finding.kind is Kind.INCONCLUSIVE else "Output with the bug"
        yield f"{label}:\n\n{fence(finding.output[-_MOST_OUTPUT:])}"
    yield "\n".join(
        f"- Another failure, on {prose(words.listed(bug.releases))}: "
        f"{code(shortened(bug.signature, 200))}"
        for bug in finding.other_bugs[:10]
    )
    yield " · ".join(link(label, url) for label, url in finding.links.items())


def _all_cells(job: Job) -> str:
    cells = job.cells + [cell for cell in job.experiments if not cell.cell.is_follow_up]
    if len(cells) > _MOST_CELLS:  # what is cut off should be passes
        cells.sort(key=lambda cell: (not cell.verdict.shows_bug, cell.verdict is Verdict.PASS))
    rows = [["tested with", "result", "runs", "detail"]]
    for cell in cells[:_MOST_CELLS]:
        label = words.cell_label(cell, job.over or job.package)
        detail = cell.detail if cell.runs else words.MEANINGS[cell.verdict]
        rows.append([label, words.verdict_label(cell), str(cell.runs), detail])
    rest = len(cells) - _MOST_CELLS
    return _table(rows) + (f"\n\nAnd {rest} more." if rest > 0 else "")


def _table(rows: list[list[str]]) -> str:
    lines = [" | ".join(in_table(shortened(text, 160)) for text in row) for row in rows]
    lines.insert(1, " | ".join(["---"] * len(rows[0])))
    return "\n".join(f"| {line} |" for line in lines)
