"""Makes the script and the `uv run` command that show a bug without Bisectrix."""

import ast
import re
import shlex
import textwrap
from collections.abc import Callable, Sequence
from itertools import pairwise

from bisectrix.model.cell import Verdict
from bisectrix.model.finding import Finding, Kind, Standalone
from bisectrix.model.job import CellDetail, Job
from bisectrix.model.request import JobRequest
from bisectrix.report.decision import cells_that_ran, newest_of
from bisectrix.settings import Settings
from bisectrix_runner.contract import (
    SCRIPT_NAMES,
    Language,
    Lock,
    Raised,
    Run,
    StepKind,
    StepRecord,
)

MOST_SCRIPT = 12_000  # characters that a comment shows
_PROGRAMS = {Language.PYTHON: "python", Language.SHELL: "bash"}
_CALLS_DISPLAY = re.compile(r"(?<![\w.])display\(")
_EXPECTED_FAILURE = re.compile(r"(?m)^[ \t]*@(?:unittest\.)?expectedFailure\n")
_DISPLAY = """\
def display(*values, **options):  # as in a notebook
    for value in values:
        for form in ("html", "latex", "svg", "png", "markdown", "mimebundle"):
            if hasattr(type(value), f"_repr_{form}_"):
                getattr(value, f"_repr_{form}_")()
        print(repr(value))
"""


def standalone(job: Job, finding: Finding, load: Callable[[int], CellDetail]) -> Standalone | None:
    """For the newest release that showed the bug. `load` gives a cell of the job by its number."""
    request = job.as_run
    language = request.language or Language.PYTHON
    cells = cells_that_ran(job)
    failing = [cell for cell in cells if cell.verdict.shows_bug]
    if not failing or finding.kind is Kind.VERIFICATION or language not in _PROGRAMS:
        return None
    bad = load(newest_of(job, failing).number)
    passing = [cell for cell in cells if cell.verdict is Verdict.PASS][-1:]
    script = plain_script(request, bad, [load(cell.number) for cell in passing])
    if not bad.lock or len(script) > MOST_SCRIPT or _hides_the_error(bad):
        return None
    words = ["uv", "run", "--isolated", "--no-project", *_packages(job, bad, bad.lock)]
    variables = [f"{name}={value}" for name, value in bad.variables.items()]
    words += ["env", *variables] if variables else []
    return Standalone(
        axes=bad.cell.axes,
        command=shlex.join([*words, _PROGRAMS[language], SCRIPT_NAMES[language]]),
        script=script,
    )


def _is_the_bug(error: Raised, detail: CellDetail) -> bool:
    start = f"{error.name}: {error.message}".partition("\n")[0][:60].rstrip(": ")
    return detail.cell.verdict.shows_bug and start in detail.cell.detail


def _hides_the_error(bad: CellDetail) -> bool:
    """Whether the script catches it and prints nothing of it, as a test that expects it does."""
    return any(
        error and _is_the_bug(error, bad) and error.message[:30] not in run.stdout + run.stderr
        for run in bad.runs[:1]
        for step in run.steps
        for error in (step.raised, *step.caught)
    )


def _packages(job: Job, bad: CellDetail, lock: Lock) -> list[str]:
    """Every version is pinned. A date would not do, since a lock may hold later releases too."""
    versions = lock.versions
    if lock.preinstalled and job.package in bad.cell.axes:
        versions = {job.package: bad.cell.axes[job.package]} | versions
    pins = {name: f"{name}=={version}" for name, version in sorted(versions.items())}
    groups = [pins.pop(job.package or "", ""), ",".join(pins.values())]
    words = ["--python", lock.python, *(w for one in groups if one for w in ("--with", one))]
    release, _, label = versions.get("torch", "").partition("+")
    if label:  # such a wheel is only on PyTorch's own index
        root = Settings.model_fields["torch_index"].default + "/nightly" * ("dev" in release)
        words += ["--index", f"{root}/{label}", "--index-strategy", "unsafe-best-match"]
    return words


def plain_script(request: JobRequest, own: CellDetail, others: Sequence[CellDetail] = ()) -> str:
    """The cell's script, changed so that plain Python shows what its runs showed.

    A report's code is run as a session, which shows the value of each expression and goes on after
    an error. Only the statements for which that mattered, here or in the `others`, are changed.
    """
    # In a run, a test that is expected to fail does fail.
    script = _EXPECTED_FAILURE.sub("", own.cell.patch.script or request.script)
    if not request.reported or request.language not in (None, Language.PYTHON):
        return script
    try:
        body = ast.parse(script).body
    except (SyntaxError, ValueError, RecursionError):  # it needs a newer Python than ours
        return script
    if any(one.end_lineno == other.lineno for one, other in pairwise(body)):
        script = "\n".join(map(ast.unparse, body)) + "\n"
        body = ast.parse(script).body
    runs = [run for detail in (own, *others) for run in detail.runs[:1]]
    uses_last_value = bool(re.search(r"(?<![\w.])_(?![\w\s]*(?:,|=|in\b))", script))
    lines = script.split("\n")
    for number, node in reversed(list(enumerate(body))):
        steps = [step for run in runs for step in _statements(run)[number : number + 1]]
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())]) - 1
        text = _showing(node, "\n".join(lines[first : node.end_lineno]), steps, uses_last_value)
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        errors = [step.raised for step in steps if step.raised]
        # The bug itself may end the script.
        is_bug = any(_is_the_bug(error, own) for error in errors)
        if errors and not (is_bug or is_import or node is body[-1]):
            inside = textwrap.indent(ast.unparse(ast.parse(text)), "    ")
            text = f"try:\n{inside}\nexcept Exception as error:\n    print(repr(error))"
        lines[first : node.end_lineno] = [text]
    if _CALLS_DISPLAY.search(script) and not re.search(r"(?:import|def) .*display", script):
        first = next(node for node in body if getattr(node, "module", "") != "__future__").lineno
        lines.insert(first - 1, _DISPLAY)
    return "\n".join(lines)


def _statements(run: Run) -> list[StepRecord]:
    return [step for step in run.steps if step.kind is StepKind.STATEMENT]


def _showing(node: ast.stmt, text: str, steps: list[StepRecord], keeps_value: bool) -> str:
    """The statement's lines, with a `print` if a session showed its value."""
    values = [step.values for step in steps if step.values]
    if not values or _CALLS_DISPLAY.search(text):
        return text
    # A step has a second value where `print` and `repr` differ.
    show = "print(repr({}))" if any(len(one) > 1 for one in values) else "print({})"
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return f"{text}\n{show.format(node.targets[0].id)}"
    if not isinstance(node, ast.Expr):
        return text
    if keeps_value:
        return f"_ = {text}\n{show.format('_')}"
    # A comment may follow. Columns count bytes.
    comment = text.rpartition("\n")[2].encode()[node.end_col_offset :].decode()
    code = text.removesuffix(comment)
    return show.format(f"({code})" if isinstance(node.value, ast.Tuple) else code) + comment
