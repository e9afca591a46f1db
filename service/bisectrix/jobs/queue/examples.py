"""Recognises a request for a bundled example, which is public without being asked to be."""

import functools

from bisectrix import bundled
from bisectrix.inputs.script.header import merge_header
from bisectrix.model.request import JobRequest

# The options that bring none of the submitter's own words, files or places into the job.
_IMPERSONAL = {
    *("mode", "language", "range", "good", "bad", "python", "cuda", "gcc", "gpus", "stop_at"),
    *("nightlies", "repeats", "timeout", "memory", "fresh", "max_runs", "max_seconds", "shrink"),
    "exhaustive",
}


def is_example(request: JobRequest) -> bool:
    if request.script not in _scripts():
        return False
    given, bare = map(merge_header, (request, JobRequest(script=request.script)))
    return given.model_dump(exclude=_IMPERSONAL) == bare.model_dump(exclude=_IMPERSONAL)


@functools.cache
def _scripts() -> set[str]:
    return {example.options["script"] for example in bundled.examples()}
