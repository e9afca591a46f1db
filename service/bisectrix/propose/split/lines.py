"""Tells what one line looks like: Python, C, a shell command, output or a sentence."""

import keyword
import re

from bisectrix.inputs.script.shell import SHELL_PROMPT
from bisectrix.inputs.script.syntax import without_text
from bisectrix.judge.tracebacks import EXCEPTION_NAME, FRAME, TRACEBACK_HEADING

MAX_LINE, MAX_STATEMENT_LINES = 2000, 400
PROMPT = re.compile(r"\s*+(?:>>>|In ?\[[\d *]*+\]:)(?: |$|(?=[a-z]))")
MAGIC = re.compile(r"\s*+(?:![a-z./]|%%?[a-z])")
EXCEPTION = re.compile(rf"{EXCEPTION_NAME}(?::|$)")
TRACEBACK = re.compile(rf"{re.escape(TRACEBACK_HEADING)}|^=+ (?:FAILURES|ERRORS) =+$")
# A frame or a warning. The line after it is source that Python echoes, not the reporter's code.
LOCATION = re.compile(rf"{FRAME.pattern}|\s*+\S+\.py:\d+: \w*Warning")
# A printed value that also parses as a call.
VALUE = re.compile(
    r"(?:tensor|array|Array|DeviceArray|masked_array|matrix|dtype|torch\.Size|Index|Timestamp|"
    r"np\.(?:float|u?int|bool_?|str_)\d*|tf\.Tensor|device|Parameter containing)\("
    r"(?![^()]*+\)(?:\.\w|\[| [-+*=]))"
)
C_START = re.compile(
    r"\s*+(?:# ?include *[<\"]|(?:extern \"C\" )?__(?:global|device)__ |int main *\()"
)
C_LINE = re.compile(r"\s*+(?:#[a-z]|//|/?\*|template\b|__\w+__ )|.*[;{}\\](?:\s*+//.*)?\s*+$")

_KEYWORDS = "|".join([*keyword.kwlist, "match", "case", "type"])
_TWO_WORDS = re.compile(rf"\b(?!(?:{_KEYWORDS})\b)\w++ ++(?!(?:{_KEYWORDS})\b)\w|[`?$]")
_TARGET = r"\(?[*A-Za-z_][\w.]*+(?>\[[^=\]]*+\]++[\w.]*+)*+"
_STARTS_PYTHON = re.compile(
    r"import [\w.]++(?: as \w++)?(?>, *[\w.]++(?: as \w++)?)*+\s*+(?:;|$)|"
    r"from [\w.]++ import [\w(*]|(?:async )?def \w++ ?\(|class \w++ ?[(:]|@\w++[.(]|"
    r"assert \S.*[(=<>]|try:$|if __name__|[A-Za-z_][\w.]*+\(|"
    r"(?=.*+(?<=:))(?:for .* in |with [\w.]++\(|(?:while|if) .*[(=<>])|"
    rf"{_TARGET}(?>, *+{_TARGET})*+\)?(?:: *+[\w.\[\], |]{{1,80}}?)? *+"
    r"(?:[-+*/|&@%]|//|\*\*)?=(?!=) *+\S"
)
_CONTINUES_PYTHON = re.compile(
    r"(?:return|yield|raise|del|assert|global|nonlocal|await)\b|(?:pass|break|continue|\.\.\.)$|"
    r"(?:if|elif|else|for|while|with|try|except|finally|async|match|case)\b.*[:(\[,\\]|@\w++$|"
    r'[rbf]?""$|\w++: *+[\w.]++(?:\[.*\])?$|[a-z_]\w*+(?:\.[A-Za-z_]|\[| [-+*/@<>=!]=? )|'
    r"\([^a-z]*+[a-z].*\)(?:\.\w| [-+*/@=])"
)
_SENTENCE = re.compile(r"(?:\b[A-Za-z][a-z'\u2019]*+,? ){4}[a-z]")
_COMMAND = re.compile(
    r"(?>[A-Z_][A-Z\d_]*+=(?:\"[^\"]*+\"|\S*+) ++)*+(?:export \w++=|(?<= )\\$|cat .{0,200}<<|"
    r"(?:pip3?|uv pip|conda|mamba) (?:un)?install |git clone |wget http|"
    r"i?python[\d.]*+ (?:-[cmuXW-]|- ?<<|<<|\S+\.py\b)|"
    r"(?:torchrun|pytest|nvcc) (?:-|\S+\.(?:py|cu)\b)|\./\w\S*+\s*+$|#!/\S*(?: |/)(?:ba)?sh)"
)


def starts_python(code: str) -> bool:
    """Whether a block of Python may start so. `code` is a line as `bare` leaves it."""
    return bool(_STARTS_PYTHON.match(code)) and not VALUE.match(code) and _has_no_prose(code)


def continues_python(code: str) -> bool:
    """Looser than `starts_python`: below a line of Python, `return x` is Python too."""
    if EXCEPTION.match(code) or VALUE.match(code):
        return False
    return bool(_STARTS_PYTHON.match(code) or _CONTINUES_PYTHON.match(code)) and _has_no_prose(code)


def bare(line: str) -> str:
    """The line without its comment, and with its strings emptied."""
    return without_text(line[:MAX_LINE]).strip()


def is_mostly_python(source: str) -> bool:
    """For code that does not compile: whether its first line and half of the rest are Python."""
    codes = [code for code in map(bare, source.split("\n", 200)[:200]) if code]
    starts = bool(codes) and starts_python(codes[0])
    return starts and 2 * sum(map(continues_python, codes)) >= len(codes)


def is_sentence(line: str) -> bool:
    return bool(_SENTENCE.search(line[:200])) and not EXCEPTION.match(line.strip())


def is_command(line: str) -> bool:
    line = line[:MAX_LINE].strip()
    return bool(SHELL_PROMPT.match(line) or _COMMAND.match(line))


def bracket_balance(code: str) -> int:
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def line_after(lines: list[str], at: int, closing: str) -> int:
    """The line after the next one that matches `closing`."""
    last = min(len(lines), at + MAX_STATEMENT_LINES)
    return next((n + 1 for n in range(at, last) if re.search(closing, lines[n])), last)


def end_of_statement(lines: list[str], at: int) -> int:
    """The line after the Python statement, or the header of a block, that starts at this one."""
    depth, last = 0, min(len(lines), at + MAX_STATEMENT_LINES)
    while at < last:
        start, at = at, at + 1
        quotes = re.findall("\"\"\"|'''", lines[start])
        if len(quotes) % 2:
            at = line_after(lines, at, quotes[-1])
        code = without_text("\n".join(lines[start:at])).rstrip()
        depth += bracket_balance(code)
        if depth <= 0 and not code.endswith("\\"):
            break
        following = bare("".join(lines[at : at + 1]))
        if is_sentence(following) and not _has_no_prose(following):
            break  # a bracket that is never closed
    return at


def _has_no_prose(code: str) -> bool:
    return not _TWO_WORDS.search(code) and not re.search(
        r"\) ?(?!(?:if|else|for|in|is|and|or|not|as|from)\b)[A-Za-z]|\)\.$", code
    )
