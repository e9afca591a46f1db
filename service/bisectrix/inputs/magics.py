"""Turns a notebook's cells into one plain script.

IPython's own transformer rewrites each magic as a call of `get_ipython()`. Those calls are then
replaced with plain Python, so that no release needs IPython to be installed beside it.
"""

import ast
import re
import textwrap
from dataclasses import dataclass, field

from IPython.core.inputtransformer2 import TransformerManager

from bisectrix.inputs.awaits import LOOP, with_awaits_run
from bisectrix.inputs.commands import read_commands
from bisectrix.inputs.script.syntax import dotted, literal, tree_of
from bisectrix.inputs.script.typography import straightened
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

_DISPLAY = """\
def display(*values, **options):
    for value in values:
        if value is not None:
            print(repr(value))
"""
_TIMEIT = """\
def _timeit(function):
    from timeit import Timer

    loops = Timer(function).autorange()[0]
    print("elapsed: %.9f s" % (min(Timer(function).repeat(3, loops)) / loops))
"""
# By what shows that a script needs it.
_HELPERS = {
    r"(?<![\w.])display\(": _DISPLAY,
    r"\b_timeit\(": _TIMEIT,
    r"\b_clock\(": "from time import perf_counter as _clock\n",
    r"\b_shell\(": "from subprocess import run as _shell\n",
    r"\b_await\(": LOOP,
}
_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_NOT_CODE = ("html", "markdown", "latex", "svg", "javascript", "js")
_MAGIC_OPTIONS = re.compile(r"\s*+(?:-(?:[nrp] ?\d++|[tcoq])\s++)*+")
_DOWNLOADS = re.compile(r"(?:wget|curl|gdown|git|kaggle|free|df|ls|cat|head|tree)\b")
_STARTS_CODE = re.compile(r"(?:^|[;&|] *+)(?:\w++=\S*+ ++)*+(?:python|pytest|torchrun|nvcc|\./)")
_FUTURE = re.compile(r"(?m)^from __future__ import .*\n")
# These move files to and from Colab's machine. A run has the attached ones.
_COLAB = re.compile(
    r"(?m)^([ \t]*+)(from google\.colab import (?:drive|files)(?:, *+(?:drive|files))? *+$|"
    r"(?:\w++ *+= *+)?(?:drive\.mount|files\.upload|files\.download)\(.*\) *+$)"
)
# Front ends read these before the kernel gets the cell.
_COMMENTS_BEFORE_CELL_MAGIC = re.compile(r"\A(?:[ \t]*+(?:#.*)?\n)++(?=%%)")


@dataclass
class NotebookCode:
    cells: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # that %%writefile writes

    @property
    def script(self) -> str:
        body = "\n\n".join(filter(None, self.cells)) + "\n"
        helpers = [text for sign, text in _HELPERS.items() if re.search(sign, body)]
        return "\n\n".join([*dict.fromkeys(_FUTURE.findall(body)), *helpers, _FUTURE.sub("", body)])

    def add(self, source: str) -> None:
        self.cells.append(self._python(source, shows_value=True).strip("\n"))

    def _python(self, source: str, shows_value: bool = False) -> str:
        source = _COMMENTS_BEFORE_CELL_MAGIC.sub("", source)
        source = _COLAB.sub(r"\1pass  # \2", source)
        typed = (source, *straightened(source, Language.PYTHON))
        forms = (with_awaits_run(_transformed(one)) for one in typed)
        code, tree = next(((one, tree) for one in forms if (tree := tree_of(one))), (source, None))
        if not tree:
            return code  # reading the script will name the line
        lines = code.split("\n")
        statements = [node for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign)]
        if shows_value and tree.body and _is_shown(last := tree.body[-1], code):
            lines[last.lineno - 1] = "_ = " + lines[last.lineno - 1]
            lines.insert(last.end_lineno or last.lineno, "display(_)")
        magics = sorted(filter(_is_magic, statements), key=lambda node: node.lineno)
        for node, plain in reversed([(node, self._plain(node)) for node in magics]):
            has_code = tree_of(plain) is None or bool(ast.parse(plain).body)
            plain = plain if has_code or not node.col_offset else f"{plain}\npass".lstrip()
            indent = lines[node.lineno - 1][: node.col_offset]
            lines[node.lineno - 1 : node.end_lineno] = _indented(plain, indent).split("\n")
        return "\n".join(lines)

    def _plain(self, node: ast.Expr | ast.Assign) -> str:
        call = node.value
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        first, line, body, *_ = [*(str(literal(one)) for one in call.args), "", "", ""]
        target = f"{ast.unparse(node.targets[0])} = " if isinstance(node, ast.Assign) else ""
        match call.func.attr:
            case "system":
                return self._command(first)
            case "getoutput":
                run = f"_shell({first!r}, shell=True, capture_output=True, text=True)"
                return f"{target}{run}.stdout.splitlines()"
            case "run_cell_magic":
                return self._cell_magic(first, line.strip(), body)
        if target and first == "time":
            return self._line_magic(first, target + line)
        return self._line_magic(first, line.strip()) + f"\n{target}None" * bool(target)

    def _line_magic(self, name: str, line: str) -> str:
        variable = re.fullmatch(r"(\w++)[= ] *+(.*)", line)
        if name in _INSTALLERS:
            return self._command(f"{name} {line}")
        if name in ("time", "timeit", "prun"):
            return self._cell_magic(name, "", _MAGIC_OPTIONS.sub("", line, 1))
        if name in ("env", "set_env") and variable:
            return f"import os\nos.environ[{variable[1]!r}] = {variable[2]!r}"
        if name == "cd" and not line.startswith(("/", "~")):
            return f"import os\nos.chdir({line!r})"
        if name == "run" and re.fullmatch(r"\S+\.py", line):
            return f"import runpy\nglobals().update(runpy.run_path({line!r}, run_name='__main__'))"
        if name == "run":
            return self._command(f"python {line}")
        return _comment(f"%{name} {line}")

    def _cell_magic(self, name: str, line: str, body: str) -> str:
        if name == "time":
            timed = self._python(body).strip("\n")
            return f'_began = _clock()\n{timed}\nprint("elapsed: %.9f s" % (_clock() - _began))'
        if name == "timeit":
            set_up, timed = _MAGIC_OPTIONS.sub("", f"{line} ", 1).strip(), self._python(body)
            return f"{set_up}\ndef _timed():\n{_indented(timed, '    ')}\n_timeit(_timed)"
        if name in ("capture", "prun", "python", "python3"):
            return self._python(body)
        if name in ("bash", "sh"):
            return self._command(body, is_checked=True)
        if name in ("writefile", "file") and line:
            path = line.split()[-1].removeprefix("./").removeprefix("/content/")
            self.files[path] = self.files.get(path, "") * line.startswith("-a ") + body
            return _comment(f"%%{name} {line}")
        if name.lower() in _NOT_CODE:
            return ""
        raise BadInput(
            f"The notebook uses %%{name}, which needs IPython. Write it as plain Python."
        )

    def _command(self, command: str, is_checked: bool = False) -> str:
        """Installing, downloading and showing the machine have no place in a run."""
        read = read_commands(command)
        self.requirements += read.installs
        if not (steps := "\n".join(step for step in read.steps if not _DOWNLOADS.match(step))):
            return _comment(f"!{command}")
        # IPython goes on after a command that fails, but a program's failure may be the bug.
        check = ", check=True" * bool(is_checked or _STARTS_CODE.search(steps))
        return f"_shell({['bash', '-c', steps]!r}{check})"


def _transformed(source: str) -> str:
    try:
        code: str = TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]
    except (SyntaxError, RuntimeError):
        return source
    return code


def _is_magic(node: ast.Expr | ast.Assign) -> bool:
    match node.value:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython")))):
            return True
    return False


def _is_shown(last: ast.stmt, code: str) -> bool:
    """A notebook shows the value of a cell's last expression, which may be the wrong result."""
    if not isinstance(last, ast.Expr) or _is_magic(last) or last.col_offset:
        return False
    called = dotted(last.value.func) if isinstance(last.value, ast.Call) else ""
    return called not in ("print", "display") and not code.rstrip().endswith(";")


def _indented(code: str, indent: str) -> str:
    return textwrap.indent(code.strip("\n"), indent)


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in text.strip().splitlines())
