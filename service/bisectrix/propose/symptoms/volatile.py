"""Takes out of a quoted output what belongs to the reporter's machine or to that one run."""

import re

from bisectrix.propose.split import lines as looks

_MOST_LINES = 60
_BANNER = re.compile(
    r"(?i)(?:platform \w+ --|cachedir:|rootdir:|plugins:|configfile:|inifile:|collect(?:ing|ed) |"
    r"=+ (?:test session starts|short test summary info) =|your code has been rated|-{20,}$|"
    r"running sphinx v|process finished with exit code|\*{5,} module )|"
    r"[\w. ]{0,40}(?:version\W{0,3}|[a-z][ :=]{1,3})v?\d+\.\d+\.\d+\S{0,20}$|.*\[ *\d+%\]$"
)
_PATH = re.compile(
    r"(?<![\w./:])(?:[A-Z]:\\|~/|/(?:home|Users|tmp|opt|usr|var|private|mnt|root|content)/)"
    r"[\w./\\@+-]*+|(?<![\w./:-])(?:[\w.-]++[/\\])++\w++\.py\b"
)
_TIME = re.compile(r"(?<= in )\d+\.\d+ ?s(?:econds)?\b")
_RULE = re.compile(r"^([=_])\1{2,} | ([=_])\2{2,}$")  # as wide as the reporter's terminal


def without_volatile(output: str) -> str:
    """With ... in place of each such part, and of the end of a long output."""
    kept: list[str] = []
    lines = [line.rstrip() for line in output.split("\n") if line.strip()]
    for line in lines[:_MOST_LINES]:
        if _BANNER.match(line[:300].strip()) or looks.LOCATION.match(line) or len(line) > 1000:
            line = "..."
        line = _RULE.sub("...", _TIME.sub("...", _PATH.sub("...", line)))
        if line.strip() != "..." or (kept and kept[-1] != "..."):
            kept.append(line if line.strip() != "..." else "...")
    return "\n".join(kept).removesuffix("\n...")[:4000]
