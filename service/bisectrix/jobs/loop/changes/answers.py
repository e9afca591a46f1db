"""Answers each kind of Question."""

from collections.abc import Sequence
from typing import Any

from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.describe import describe, range_url
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.git.suspects import rank_suspects
from bisectrix.changes.wheels.compare import diff_of, functions_in
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.changes.comparison import WheelComparison
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.knowledge.packages import commit_of_nightly
from bisectrix.model import questions
from bisectrix.model.errors import BisectrixError
from bisectrix.model.finding import Commit, CommitRange
from bisectrix.model.questions import Question, Unanswerable
from bisectrix.search.wording import sentence
from bisectrix_runner.contract import Lock
from bisectrix_runner.obstacles import without_credentials


def doing(question: Question[Any]) -> str:
    about_wheels = questions.CompareWheels | questions.ListFunctions | questions.ShowDiff
    return (
        "Comparing the wheels" if isinstance(question, about_wheels) else "Reading the repository"
    )


def answer(workspace: Workspace, question: Question[Any], old: Lock, new: Lock) -> object:
    """The locks are those of the question's two cells. Trouble is an answer too."""
    try:
        with workspace.working():
            return _answer(workspace, workspace.compare(question.pair.package, old, new), question)
    except BisectrixError as error:
        return Unanswerable(sentence(without_credentials(str(error))))


def _answer(workspace: Workspace, wheels: WheelComparison, question: Question[Any]) -> object:
    match question:
        case questions.CompareWheels():
            return wheels.changes
        case questions.ListFunctions(paths=paths):
            return tuple(functions_in(wheels.old, wheels.new, paths, workspace.lease.cancel))
        case questions.ShowDiff(parts=parts, error=error):
            return diff_of(wheels.old, wheels.new, parts, error)
        case questions.ListCommits(parts=parts, compiled=compiled):
            return wheels.tags.history(parts, compiled)
        case questions.DescribeCommits(shas=shas):
            return _described(wheels, shas)
        case questions.FindSuspects(names=names, message=message, within=within):
            span = "..".join(within) if within else wheels.tags.span
            script = workspace.setup.request.script
            return _described(wheels, rank_suspects(wheels.tags.git, span, names, message, script))
        case questions.NightlyCommits():
            return workspace.repositories.first_that(
                wheels.package, wheels.new, lambda repository: _nightly_range(repository, wheels)
            )
    raise TypeError(question)


def _described(wheels: WheelComparison, shas: Sequence[str]) -> tuple[Commit, ...]:
    tags = wheels.tags
    return tuple(describe(tags.git, sha, tags.new.commit, wheels.site) for sha in shas)


def _nightly_range(repository: GitRepository, wheels: WheelComparison) -> CommitRange:
    def subject_of(sha: str) -> str:
        return repository.git.text("log", "-1", "--format=%s", repository.commit_of(sha))

    def main_commit(wheel: UnpackedWheel) -> str:
        text = (wheel.source(f"{wheels.package}/version.py") or b"").decode(errors="replace")
        if not (sha := commit_of_nightly(text, subject_of)):
            raise GitFailed(f"{wheel.version} does not say which commit it was built from.")
        return repository.commit_of(sha)

    after, up_to = main_commit(wheels.old), main_commit(wheels.new)
    return CommitRange(after=after, up_to=up_to, url=range_url(wheels.site, after, up_to))
