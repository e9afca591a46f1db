"""The shell command that repeats a job."""

import shlex
from collections.abc import Sequence

from bisectrix.model.job import Job
from bisectrix.model.options import IDLE_OPTIONS, join_values
from bisectrix_runner.contract import SCRIPT_NAMES, Language

_SINGLE = (
    *("range", "good", "bad", "over", "python", "cuda", "os", "gcc", "gpu", "gpus", "expect"),
    *("slower_than", "timeout", "memory", "stop_at", "repeats", "max_runs", "max_seconds"),
)


def command(job: Job, script: str | None = None, more: Sequence[str] = ()) -> str:
    """`script` is its path, where it has one, and `more` are further arguments."""
    request = job.request
    options = request.model_dump(exclude_defaults=True, exclude=set(IDLE_OPTIONS[job.mode]))
    words = ["bisectrix", job.mode, script or SCRIPT_NAMES[request.language or Language.PYTHON]]
    if job.package:
        words += ["--package", job.package]
    for name in _SINGLE:
        if name in options:
            text = str(options[name])
            text = text.removesuffix(".0") if isinstance(options[name], float) else text
            words += ["--" + name.replace("_", "-"), text]
    for axis, values in request.axes.items():
        words += ["--axis", f"{axis}={join_values(axis, values)}"]
    for candidate in options.get("candidates", ()):
        words += ["--candidate", candidate]
    for requirement in request.with_:
        words += ["--with", requirement]
    for name, value in request.env.items():
        words += ["--env", f"{name}={value}"]
    for path in [*request.files, *request.binary_files]:
        words += ["--file", path]
    return shlex.join([*words, *["--nightlies"] * ("nightlies" in options), *more])
