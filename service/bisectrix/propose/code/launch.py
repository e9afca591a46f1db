"""Reads how the reporter started the script: the variables, the launcher and the arguments."""

import re
import shlex
from collections.abc import Iterator
from itertools import islice, takewhile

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


def variables_of(
    blocks: list[Block], commands: Commands
) -> tuple[dict[str, str], list[dict[str, str]]]:
    """Those that the report sets, and groups of others to try apart: sentences name them, but do
    not plainly say that the bug needs them.
    """
    named = list(islice(_variables_in_prose(blocks), 20))
    sure = {k: v for some, is_set in named if is_set for k, v in some.items()} | commands.variables
    others = ({k: v for k, v in some.items() if k not in sure} for some, _ in named)
    return sure, list(filter(None, others))[:_MOST_SETTINGS]


def command_for(reproducer: Reproducer, commands: Commands) -> str | None:
    """None where `python SCRIPT` is all of it."""
    suffix = ".py" if reproducer.language is Language.PYTHON else ".cu"
    for words in commands.launches if reproducer.language in STARTED_NAMES else ():
        at = next((n for n, word in enumerate(words) if word.endswith(suffix)), None)
        if at and words[at].endswith(reproducer.name or ""):
            return _command(words, at, reproducer)
    return None


def _command(words: list[str], at: int, reproducer: Reproducer) -> str | None:
    name = STARTED_NAMES[reproducer.language]
    if reproducer.language is Language.CUDA:
        flags = [word for word in words if _NVCC_FLAG.fullmatch(word)]
        build = shlex.join(["nvcc", "-arch=native", name, *flags, "-o", "reproducer"])
        # A .cu script is linked with the libraries of its headers as it is.
        is_special = any(not flag.startswith("-l") for flag in flags)
        return f"{build} && ./reproducer" if is_special else None
    arguments = list(takewhile(lambda word: not re.match(r"\d?[|>&]", word), words[at + 1 :]))
    takes_arguments = arguments and re.search(r"argv|argparse|click|typer|fire", reproducer.script)
    flags = [word for word in words[1:at] if word not in ("-u", "-i")]
    is_python = re.search(r"python|^py$", words[0])
    if "pytest" in words[:at] or (is_python and not flags and not takes_arguments):
        return None
    return shlex.join(["python" if is_python else words[0], *flags, name, *arguments])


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
