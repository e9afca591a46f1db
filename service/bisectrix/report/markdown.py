"""A job as a comment for an issue: under 20 lines and a short diff, and the rest folded away."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import quote

from bisectrix.model.cell import ENV_PREFIX, Verdict
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job
from bisectrix.model.request import JobRequest
from bisectrix.model.visitors import public_job
from bisectrix.report import table, words
from bisectrix.report.change import change_details, change_markdown
from bisectrix.report.command import command
from bisectrix.report.escaping import code, fence, in_table, prose
from bisectrix.report.words import shortened
from bisectrix_runner.contract import SCRIPT_NAMES, Language

_MOST_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters
_MOST_SCRIPT, _MOST_OUTPUT, _MOST_COMMAND, _MOST_CELLS = 12_000, 3_000, 1_000, 80
_MOST_LINES, _MOST_FILES, _MOST_REPORTS = 4, 5, 3
_CODE = (".py", ".cu", ".sh")
_FENCE_NAMES = {Language.PYTHON: "python", Language.CUDA: "cuda", Language.SHELL: "sh"}
_THREAD_HOST = re.compile(r"(?i)(?<=://)(?:www\.)?github\.com(?=/.*/(?:issues|pull|discussions)/)")


def markdown(job: Job, url: str | None = None) -> str:
    """`url` is the job's page."""
    job = public_job(job)
    head = [_answer(job), change_markdown(job.finding), _small_grid(job)]
    head += ["\n".join(f"- {line}" for line in _facts(job))]
    if job.finding and job.finding.origin == "model":
        head += [fence(shortened(job.as_run.script, _MOST_SCRIPT), "python")]
    head += _for_the_reporter(job.finding) if job.finding else []
    repeat = command(job) if job.cells else ""
    is_short = len(repeat) < _MOST_COMMAND and "\n" not in repeat
    head += [fence(repeat, "sh") if repeat and is_short else "", _footer(job, url)]
    text = "\n\n".join(filter(None, head))
    folded = ""
    for part in filter(None, _details(job, "" if is_short else repeat)):
        if len(text) + len(folded) + len(part) < _MOST_LENGTH:
            folded += part + "\n\n"
    if folded:
        text += f"\n\n<details><summary>Details</summary>\n\n{folded}</details>"
    return text + "\n"


def _answer(job: Job) -> str:
    first, stop, rest = prose(shortened(words.headline(job), 1500)).partition(". ")
    if "`" in first:  # the split may have fallen inside a code span
        return first + stop + rest
    return f"**{first}{stop.strip()}** {rest}".strip()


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


def _facts(job: Job) -> Iterator[str]:
    finding = job.finding
    own = (job.source_url or "").partition("#")[0]
    reports = dict.fromkeys((one.source_url or "").partition("#")[0] for one in job.same_bug_as)
    if others := [url for url in reports if url and url != own][:_MOST_REPORTS]:
        links = ", ".join(f"[{prose(words.report_name(url))}]({_address(url)})" for url in others)
        yield f"This is a known bug, also reported in {links}."
    if finding and (finding.symptom or finding.signature) and not _is_unread(job):
        yield f"{_the_bug(finding)} {words.certainty(finding) or ''}".strip()
    if finding and finding.repairs:
        repairs = " ".join(finding.repairs)
        yield f"Changed in the report's code: {prose(shortened(repairs, 400))}"
    if finding and finding.workarounds:
        yield "Tested workaround: " + prose(shortened(" ".join(finding.workarounds[:2]), 400))
    if (
        job.state.is_final
        and job.cells
        and not _is_unread(job)
        and (untested := words.not_tested(job))
    ):
        yield f"Not tested: {prose(untested)}."
    if overruled := [cell for cell in job.cells + job.experiments if cell.overrule]:
        yield f"A maintainer overruled {words.counted(len(overruled), 'verdict')}."


def _is_unread(job: Job) -> bool:
    """If the report's bug was not recognised, a release marked as passing may well have it."""
    return bool(job.request.reported and job.finding and job.finding.kind is Kind.INCONCLUSIVE)


def _the_bug(finding: Finding) -> str:
    signature = code(shortened(finding.signature or "", 300))
    if not finding.symptom:
        return f"The bug: {signature}."
    before, is_quoted, after = finding.symptom.partition(finding.signature or "\0")
    if is_quoted and not after:
        return f"Counted as the bug: {prose(shortened(before, 200))} {signature}."
    return f"Counted as the bug: {prose(shortened(finding.symptom, 400)).removesuffix('.')}."


def _for_the_reporter(finding: Finding) -> list[str]:
    """What came out beside what was quoted, and the one question."""
    parts = []
    for tried in finding.readings[:1] if finding.question else ():
        if tried.quoted:
            parts.append(f"The report quotes:\n\n{fence(_ends(tried.quoted))}")
        got = f"gave:\n\n{fence(_ends(tried.got))}" if tried.got else "ended well, with no output."
        parts.append(f"On {prose(tried.release)}, its code {got}")
    return parts + ([f"**{prose(finding.question)}**"] if finding.question else [])


def _ends(output: str) -> str:
    return "\n".join(shortened(line, 300) for line in output.split("\n")[-_MOST_LINES:])


def _footer(job: Job, url: str | None) -> str:
    runs = words.counted(sum(cell.runs for cell in job.cells + job.experiments), "run")
    link = f"[Grid and logs]({_address(url)})" if url else f"job {code(job.id)}"
    return f"<sub>Bisectrix · {runs} · {link}</sub>"


def _details(job: Job, long_command: str) -> Iterator[str]:
    """The folded parts, the most useful first: what does not fit is left out."""
    request, finding = job.as_run, job.finding
    notes = [*(finding.notes if finding else ()), *job.notes]
    for tried in finding.readings[1:] if finding else ():
        changes = " ".join(tried.repairs)
        notes += [f"Also tried on {tried.release}: {changes}"] if changes else []
    notes = list(dict.fromkeys(notes))
    yield "\n".join(f"- Note: {prose(shortened(note, 600))}" for note in notes[:30])
    if finding:
        yield from change_details(finding)
        yield from _evidence(finding)
    if job.cells:
        language = request.language or Language.PYTHON
        script = fence(shortened(request.script, _MOST_SCRIPT), _FENCE_NAMES[language])
        if not finding or finding.origin != "model":  # that one is not folded away
            yield f"{code(SCRIPT_NAMES[language])}:\n\n{script}"
        for path, text in _own_code(request)[:_MOST_FILES] if request.reported else ():
            yield f"{code(path)}:\n\n{fence(shortened(text, _MOST_OUTPUT))}"
        yield "" if _is_unread(job) else _all_cells(job)
    if long_command:
        yield fence(long_command, "sh")


def _own_code(request: JobRequest) -> list[tuple[str, str]]:
    """The code that the script imports or starts. Any other file may not be meant for a thread."""
    words_in_script = set(re.findall(r"[\w-]+", request.script))

    def is_used(path: PurePosixPath) -> bool:
        is_test = path.stem.startswith("test") or path.stem.endswith("test")
        return path.stem in words_in_script or (is_test and "pytest" in words_in_script)

    files = ((PurePosixPath(name), text) for name, text in request.files.items())
    return [(str(path), text) for path, text in files if path.suffix in _CODE and is_used(path)]


def _evidence(finding: Finding) -> Iterator[str]:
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
    links = finding.links.items()
    yield " · ".join(f"[{prose(label)}]({_address(link)})" for label, link in links)


def _all_cells(job: Job) -> str:
    cells = job.cells + [cell for cell in job.experiments if not cell.cell.is_follow_up]
    if len(cells) > _MOST_CELLS:  # what is cut off should be passes
        cells.sort(key=lambda cell: (not cell.verdict.shows_bug, cell.verdict is Verdict.PASS))
    rows = [["cell", "verdict", "runs", "detail"]]
    for cell in cells[:_MOST_CELLS]:
        label = words.cell_label(cell, job.over or job.package)
        detail = cell.detail if cell.runs else words.MEANINGS[cell.verdict]
        rows.append([label, words.verdict_label(cell), str(cell.runs), detail])
    rest = len(cells) - _MOST_CELLS
    return _table(rows) + (f"\n\nAnd {words.counted(rest, 'more cell')}." if rest > 0 else "")


def _table(rows: list[list[str]]) -> str:
    lines = [" | ".join(in_table(shortened(text, 160)) for text in row) for row in rows]
    lines.insert(1, " | ".join(["---"] * len(rows[0])))
    return "\n".join(f"| {line} |" for line in lines)


def _address(url: str) -> str:
    # A package's metadata names these, and GitHub would note a link on the issue that it names.
    url = _THREAD_HOST.sub("redirect.github.com", url, count=1)
    return quote(url, safe=":/?&=#%+.~-_@,;")
