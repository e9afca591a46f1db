"""Reads how the reporter started the script: the variables, the launcher and the arguments."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from bisectrix.inputs.commands import Commands
from bisectrix.judge.cues import cues_in
from bisectrix.judge.sides import sentences_in
from bisectrix.propose.code.reproducer import Reproducer
from bisectrix.propose.code.roles import is_workaround
from bisectrix.propose.split.blocks import Block
from bisectrix_runner.contract import Language

# What the script is called when a command starts it.
STARTED_NAMES = {Language.PYTHON: "reproducer.py", Language.CUDA: "reproducer.cu"}
_VARIABLE = re.compile(
    r"(?<![\w$-])\$?([A-Z][A-Z\d_]{2,60}+)(?:=\"?([\w:,.+/-]*\w)|`? (?:(?:environment|env) )?"
    r"(?:var\w* )?(?:is |was )?(?:set|enabled)(?: to [`\"']?([\w:,.+/-]*\w))?|"
    r"`? to [`\"']([\w:,.+/-]*\w))"
)
# Python's own flags, as the variables that do the same.
_FLAGS = {
    r"-OO\b": {"PYTHONOPTIMIZE": "2"},
    r"-O\b": {"PYTHONOPTIMIZE": "1"},
    r"-W ?error\b": {"PYTHONWARNINGS": "error"},
    r"-X ?dev\b": {"PYTHONDEVMODE": "1"},
}
_MOST_SETTINGS = 3
_SETS = re.compile(
    r"(?i)\b(?:run|ran|running|set|setting|export|launch\w*|start\w*|with|only|needs?)\b"
)
_ADVISES = re.compile(
    r"(?i)\b(?:consider|try|tried|for debugging|for more|unless|without|even|same|no difference)\b"
)
_NVCC_FLAG = re.compile(
    r"-(?:l\w+|D\S+|G|rdc\S*|-?use_fast_math|-?expt\S+|-?extended-lambda|-?fmad\S+)"
)


@dataclass
class Invocation:
    variables: dict[str, str] = field(default_factory=dict)
    command: str | None = None  # None where `python SCRIPT` is all of it
    # Each is tried apart: sentences name them, but do not plainly say that the bug needs them.
    maybe_variables: list[dict[str, str]] = field(default_factory=list)
    processes: int = 0  # that a launcher starts, each with a GPU


def invocation_of(
    reproducer: Reproducer, commands: list[Commands], blocks: list[Block]
) -> Invocation:
    named = list(islice(_variables_in_prose(blocks), 20))
    invocation = Invocation({k: v for some, is_set in named if is_set for k, v in some.items()})
    for found in commands:
        invocation.variables |= found.variables
    unset = ({k: some[k] for k in some if k not in invocation.variables} for some, _ in named)
    invocation.maybe_variables = list(filter(None, unset))[:_MOST_SETTINGS]
    if reproducer.language is Language.SHELL:
        own = reproducer.script
        return Invocation({k: v for k, v in invocation.variables.items() if f"{k}=" not in own})
    suffix = ".py" if reproducer.language is Language.PYTHON else ".cu"
    for words in (words for found in commands for words in found.launches):
        at = next((n for n, word in enumerate(words) if word.endswith(suffix)), None)
        if at and (not reproducer.name or words[at].endswith(reproducer.name)):
            invocation.command = _command(words, at, reproducer)
            count = re.search(
                r"(?:--nproc[-_]per[-_]node|--num_processes)[= ](\d\d?)\b", " ".join(words)
            )
            invocation.processes = int(count[1]) if count else 0
            break
    return invocation


def _command(words: list[str], at: int, reproducer: Reproducer) -> str | None:
    name = STARTED_NAMES[reproducer.language]
    if reproducer.language is Language.CUDA:
        flags = [word for word in words if _NVCC_FLAG.fullmatch(word)]
        build = shlex.join(["nvcc", "-arch=native", name, *flags, "-o", "reproducer"])
        # A .cu script is linked with the libraries of its headers as it is.
        is_special = any(not flag.startswith("-l") for flag in flags)
        return f"{build} && ./reproducer" if is_special else None
    end = next(
        (n for n, word in enumerate(words) if n > at and re.match(r"\d?[|>&]", word)), len(words)
    )
    takes_arguments = end > at + 1 and re.search(
        r"argv|argparse|click|typer|fire", reproducer.script
    )
    flags = [word for word in words[1:at] if word not in ("-u", "-i")]
    is_python = re.search(r"python|^py$", words[0])
    if "pytest" in words[:at] or (is_python and not flags and not takes_arguments):
        return None
    return shlex.join(["python" if is_python else words[0], *flags, name, *words[at + 1 : end]])


def _variables_in_prose(blocks: list[Block]) -> Iterator[tuple[dict[str, str], bool]]:
    """Those of each sentence, and whether it plainly sets them to show the bug."""
    prose = (b.text for b in blocks if b.label is None and not is_workaround(b.heading))
    for sentence in (one for text in prose for one in sentences_in(text)):
        named = {name: "".join(values) or "1" for name, *values in _VARIABLE.findall(sentence)}
        is_assigned = bool(named) and all("_" in k and f"{k}=" in sentence for k in named)
        for flag, variable in _FLAGS.items():
            named |= variable if re.search(rf"(?:python[\d.]* |[`\s]){flag}", sentence) else {}
        if named and not is_workaround(sentence):
            cures = any(cue.is_good for cue in cues_in(sentence)) or _ADVISES.search(sentence)
            yield named, bool(is_assigned and _SETS.search(sentence) and not cures)
