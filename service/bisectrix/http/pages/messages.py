"""Rewrites messages for the pages: flags and option keys become the labels of the form's fields."""

import re

from bisectrix.http import problems
from bisectrix.model.errors import BisectrixError
from bisectrix.model.job import JobSummary
from bisectrix.model.options import OPTIONS

_LABELS = {option.flag: option.use.label for option in OPTIONS.values()}
_LABELS |= {name: option.use.label for name, option in OPTIONS.items() if "_" in name}
_NAMES_OF_OPTIONS = re.compile(r"(as in )?(?<![\w'\"-])(--[a-z-]+|[a-z]+_[a-z_]+)\b( ?)")
_WITHOUT_FLAGS = {  # those that no form has
    "a token made with --admin": "an admin's token",
    "Use --sandbox docker": "The operator can have the service use Docker",
    " `bisectrix show` lists the jobs.": "",
}
_USE_TRIAGE = "give this text to `triage`, which reads transcripts"


def message_of(error: BisectrixError) -> str:
    """To stand beside its field, so without that field's name."""
    name, text = getattr(error, "field", None) or "", problems.problem_of(error).detail
    if name == "script":  # it quotes the script, or is about its header, which uses these names
        cure = "set “Read the text as” to “a bug report”, under Options"
        return text.removeprefix("script: ").replace(_USE_TRIAGE, cure)
    text = re.sub(rf"^{re.escape(name)}(?:\.\S*)?: ", "", text)
    return with_labels(re.sub(rf"^{re.escape(name)} (is|must) ", r"That \1 ", text))


def with_labels(text: str) -> str:
    def labelled(found: re.Match[str]) -> str:
        example, name, space = found.groups()
        return found[0] if name not in _LABELS else example or f"“{_LABELS[name]}”{space}"

    for old, new in _WITHOUT_FLAGS.items():
        text = text.replace(old, new)
    return _NAMES_OF_OPTIONS.sub(labelled, text)


def headline(job: JobSummary, text: str) -> str:
    """A summary may quote the script's own error, in which a flag is not one of ours."""
    quoted = job.finding and job.finding.signature
    return quoted.join(map(with_labels, text.split(quoted))) if quoted else with_labels(text)
