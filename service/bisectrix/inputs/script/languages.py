"""Guesses the language of a script that has no file name, and whether a text is a script."""

import re

from bisectrix.inputs.script.bounded import bounded
from bisectrix.inputs.script.syntax import tree_of
from bisectrix_runner.contract import Language

_PYTHON = re.compile(r"(?m)^[ \t]*+(?:import [\w.]+|from [\w.]+ import |def \w+\(|class \w+[(:])")
_CUDA = re.compile(r"(?m)^[ \t]*+(?:# ?include *[<\"]|__global__ |int main *\()")
SHELL_COMMAND = re.compile(
    r"[ \t]*+(?:\w++=\S*+ ++){0,20}(?:set [-+][a-z]|export \w+=|for \w+ in [^\n:]*; *do\b|(?:fi|"
    r"done|esac)[ \t]*$|if \[\[? |\./\w|(?:i?python[\d.]*|pip3?|uv|conda|mamba|pytest|torchrun|"
    r"bash|sh|cd|echo|mkdir|cat|git|wget|curl|nvcc|gcc|g\+\+|make|cmake|docker|sudo|apt|apt-get|"
    r"source|rm|cp|ls|cmp|diff|grep|exit|test|sleep|printf|touch|nvidia-smi) ++[^\s=(])",
    re.MULTILINE,
)
_IN_A_REPORT = re.compile(r"(?m)^ {0,3}(?:```|~~~|>>> |In \[\d|\$ |Traceback \(|\w*Error: )")


def is_script(text: str) -> bool:
    """As opposed to a bug report. A script with a mistake in it still starts like a script."""
    return bounded(len(text), "script", _is_script, text)


def _is_script(text: str) -> bool:
    text = text.lstrip("\ufeff")
    if text.startswith("#!") or (tree_of(text) and re.search(r"[(=]|\bimport ", text)):
        return True
    if _IN_A_REPORT.search(text):
        return False
    lines = (line for line in text.split("\n") if line.strip())
    first = next((one for one in lines if _CUDA.match(one) or one[:1] not in "#/"), "")
    # A sentence may start like a command. A shell script has Python only in quotes or after <<.
    has_bare_python = _PYTHON.search(text) and not re.search("<<| -c ", text)
    is_shell = SHELL_COMMAND.match(first) and not has_bare_python
    return bool(_PYTHON.match(first) or _CUDA.match(first) or is_shell)


def guess_language(script: str) -> Language:
    first = script.lstrip().partition("\n")[0]
    if first.startswith("#!") and re.search(r"\b(?:ba|da|z|k)?sh\b", first):
        return Language.SHELL
    if first.startswith("#!") and re.search(r"python|\buv\b", first):
        return Language.PYTHON
    # Whichever shows first wins: a script of each kind can hold the others as text.
    for line in script.split("\n"):
        if _PYTHON.match(line):
            break
        if _CUDA.match(line):
            return Language.PYTHON if tree_of(script) else Language.CUDA
        if SHELL_COMMAND.match(line):
            is_python = tree_of(script) and re.search(r"\(|\bimport ", script)
            return Language.PYTHON if is_python else Language.SHELL
    return Language.PYTHON
