"""Writes the shell command that repeats a job."""

import shlex
from collections.abc import Sequence

from bisectrix.model.job import Job
from bisectrix.model.options import IDLE_OPTIONS, options_of
from bisectrix.model.request import Door
from bisectrix_runner.contract import SCRIPT_NAMES, Language

# The first three do not change the answer, and the script's file name gives the language.
_LEFT_OUT = ("title", "source_url", "public", "language")


def command(job: Job, script: str | None = None, more: Sequence[str] = ()) -> str:
    """`script` is its path, where it has one, and `more` are further arguments.

    With a path, `more` names its files: those of a notebook or an archive come with it.
    """
    if build := job.request.verify:
        repo = job.request.repo or job.request.own_repo
        source = ["--ref", build.ref] if build.ref else ["--wheel", build.path or build.name]
        source += ["--repo", repo] if build.ref and repo else []
        return shlex.join(["bisectrix", "verify", build.job, *source, *more])
    request = job.as_run
    # Without the script's path the command is for others, who have no use for this machine's.
    own_repo = request.own_repo if script or "://" in (request.own_repo or "") else None
    changes = {"package": job.package, "own_repo": own_repo or request.repo}
    request = request.model_copy(update=changes)
    given = request.model_dump(exclude_defaults=True, exclude={*_LEFT_OUT, *IDLE_OPTIONS[job.mode]})
    words = ["bisectrix", job.mode, script or SCRIPT_NAMES[request.language or Language.PYTHON]]
    for option in options_of(Door.CLI):
        for text in option.write(given[option.name]) if option.name in given else ():
            words += [option.flag] if option.is_switch else [option.flag, text]
    for path in () if script else request.file_names:
        words += ["--file", path]
    return shlex.join([*words, *more])
