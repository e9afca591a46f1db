"""Turns a notebook's cells, attached or pasted, into plain Python.

IPython's own transformer rewrites each magic as a call of `get_ipython()`. Those calls are then
replaced, so that no release needs IPython to be installed beside it.
"""

import ast
import re
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from bisectrix.inputs.commands import read_commands
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.statements import statements_of
from bisectrix.inputs.script.syntax import nodes_of, tree_of
from bisectrix.inputs.script.typography import straightened
from bisectrix.knowledge.tables import table
from bisectrix.model.errors import BadInput
from bisectrix.model.parsing import parse_python
from bisectrix_runner.contract import Language

_INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
_NOT_CODE = ("html", "markdown", "latex", "svg", "javascript", "js")
_MAGIC = re.compile(r"(?m)^([ \t]*+)(?:([\w., ]+?) *+= *+)?(get_ipython\(\)\.\w++\(.*\))$")
_MAGIC_OPTIONS = re.compile(r"\s*+(?>-(?:[nrp] ?\d++|[tcoq])\s++)*+")
_DOWNLOADS = re.compile(r"(?:wget|curl|gdown|git|kaggle|free|df|ls|cat|head|tree)\b")
_STARTS_CODE = re.compile(r"(?:^|[;&|] *+)(?>\w++=\S*+ ++)*+(?:python|pytest|torchrun|nvcc|\./)")
_FUTURE = re.compile(r"(?m)^from __future__ import .*\n")
# These move files to and from Colab's machine. A run has the attached ones.
_COLAB = re.compile(
    r"(?m)^([ \t]*+)(from google\.colab import (?:drive|files)(?:, *+(?:drive|files))? *+$|"
    r"(?:\w++ *+= *+)?(?:drive\.mount|files\.upload|files\.download)\(.*\) *+$)"
)
# Front ends read these before the kernel gets the cell.
_COMMENTS_BEFORE_CELL_MAGIC = re.compile(r"\A(?>[ \t]*+(?:#.*)?\n)++(?=%%)")
_OWN_SCOPE = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


def with_helpers(script: str) -> str:
    """With the definitions of those that it calls, below any import from `__future__`."""
    called = names_of(tree_of(_FUTURE.sub("", script))).free
    helpers = [code for name, code in table("imports")["notebook"].items() if name in called]
    parts = [*dict.fromkeys(_FUTURE.findall(script)), *helpers, _FUTURE.sub("", script)]
    return "\n\n".join(parts) if helpers or not tree_of(script) else script


@dataclass
class Cells:
    """Collects what cells ask for beyond their Python."""

    # Then the report's other blocks hold the files, and a command says how to start one of them.
    is_pasted: bool = False
    commands: list[str] = field(default_factory=list)  # for a shell, whether they are run or not
    files: dict[str, str] = field(default_factory=dict)  # that %%writefile writes
    _written: dict[str, str] = field(default_factory=dict)  # their latest text

    def python(self, source: str, shows_value: bool = False) -> str:
        """A notebook shows the value of a cell's last expression, which may be the wrong result."""
        source = _COLAB.sub(r"\1pass  # \2", _COMMENTS_BEFORE_CELL_MAGIC.sub("", source))
        typed = [source, *straightened(source, Language.PYTHON)][: 1 if self.is_pasted else None]
        forms = [_with_awaits_run(_transformed(one)) for one in typed]
        code = next(filter(tree_of, forms), forms[0]).rstrip()
        shows_value = shows_value and not code.endswith(";")
        for last in statements_of(code)[-1:] if shows_value else ():
            code = code if _MAGIC.match(last.text) else last.put_into("display({})", code)

        def plain(magic: re.Match[str]) -> str:
            indent, target, call = magic.groups("")
            is_shown = shows_value and magic.end() == len(code) and not (indent or target)
            lines = self._plain(call, target and f"{target} = ", is_shown).strip("\n")
            return textwrap.indent(lines or "pass" * bool(indent), indent)

        return _MAGIC.sub(plain, code).strip("\n")

    def _plain(self, call: str, target: str, is_shown: bool) -> str:
        constants = nodes_of(tree, ast.Constant) if (tree := tree_of(call)) else []
        name, line, body = ([str(one.value) for one in constants] + [""] * 3)[:3]
        match call.split(".")[1].partition("(")[0]:
            case "system":
                return self._command(name)
            case "getoutput":
                return f"{target}_shell({_text(name)}, stdout=-1)"
            case "run_cell_magic":
                return self._cell_magic(name, line.strip(), body, is_shown)
        if name in ("time", "timeit", "prun") and not (target and name != "time"):
            return self._cell_magic(name, "", target + _MAGIC_OPTIONS.sub("", line, 1), is_shown)
        return self._line_magic(name, line.strip()) + f"\n{target}None" * bool(target)

    def _line_magic(self, name: str, line: str) -> str:
        if name in _INSTALLERS:
            return self._command(f"{name} {line}")
        if name in ("env", "set_env") and (variable := re.fullmatch(r"(\w++)[= ]++(.*)", line)):
            if self.is_pasted and "$" not in line:
                return self._command(f"export {variable[1]}={shlex.quote(variable[2])}")
            return f"import os\nos.environ[{variable[1]!r}] = {_text(variable[2])}"
        if name == "cd" and not line.startswith(("/", "~")) and not self.is_pasted:
            return f"import os\nos.chdir({_text(line)})"
        if name == "run" and re.fullmatch(r"\S+\.py", line) and not self.is_pasted:
            return f"import runpy\nglobals().update(runpy.run_path({line!r}, run_name='__main__'))"
        return self._command(f"python {line}") if name == "run" else ""

    def _cell_magic(self, name: str, line: str, body: str, is_shown: bool) -> str:
        if name == "time":
            timed = self.python(body, is_shown)
            return f'_began = _clock()\n{timed}\nprint(f"elapsed: {{_clock() - _began:.9f}} s")'
        if name == "timeit":
            set_up, timed = _MAGIC_OPTIONS.sub("", f"{line} ", 1).strip(), self.python(body)
            return f"{set_up}\ndef _timed():\n{textwrap.indent(timed, '    ')}\n_timeit(_timed)"
        if name in ("bash", "sh"):
            return self._command(body, is_script=True)
        if name.lower() in _NOT_CODE:
            return ""
        if name in ("capture", "prun", "python", "python3") or self.is_pasted:
            return self.python(body, is_shown and name == "prun")
        if name not in ("writefile", "file") or not line:
            raise BadInput(f"The notebook uses %%{name}, which needs IPython. Write plain Python.")
        path = line.split()[-1].removeprefix("./").removeprefix("/content/")
        self._written[path] = self._written.get(path, "") * line.startswith("-a ") + body
        # Code between two cells that write one file must see the first text.
        kept = f"later-{len(self.files)}/{path}" if path in self.files else path
        self.files[kept] = self._written[path]
        return "" if kept == path else f"import shutil\n_ = shutil.copyfile({kept!r}, {path!r})"

    def _command(self, command: str, is_script: bool = False) -> str:
        """Installing, downloading and showing the machine have no place in a run."""
        self.commands.append(command)
        read = read_commands(command)
        steps = "\n".join(step for step in read.steps if not _DOWNLOADS.match(step))
        if not steps or (self.is_pasted and not read.others):
            return ""
        check = ", check=True" * bool(is_script or _STARTS_CODE.search(steps))
        return f"_shell({repr(steps) if is_script else _text(steps)}{check})"


def _transformed(source: str) -> str:
    if not re.search(r"(?m)^\s*+[%!?>]|= *+[%!]|\?$|\A\s|^In \[", source):
        return source
    from IPython.core.inputtransformer2 import TransformerManager  # it takes half a second

    with suppress(SyntaxError, RuntimeError):
        return str(TransformerManager().transform_cell(source))  # type: ignore[no-untyped-call]
    return source


def _text(text: str) -> str:
    """An expression for it, in which `$name` and `{name}` stand for the notebook's variables."""
    return f"_filled({text!r})" if re.search(r"[${]\w", text) else repr(text)


def _with_awaits_run(code: str) -> str:
    """Each statement that waits becomes a coroutine which sets the same names, on one loop."""
    try:
        body = parse_python(code).body if "await" in code or "async" in code else []
    except (SyntaxError, ValueError, RecursionError):
        return code
    if not any(map(_waits, body)):
        return code
    return "\n".join(_as_coroutine(n) if _waits(n) else ast.unparse(n) for n in body) + "\n"


def _as_coroutine(node: ast.stmt) -> str:
    if isinstance(node, ast.Expr):
        node = ast.Return(node.value)
    elif isinstance(node, ast.AnnAssign) and node.value:  # a global cannot be annotated
        node = ast.Assign([node.target], node.value, lineno=node.lineno)
    used = (one for one in _in_scope(node) if isinstance(one, ast.Name))
    names = sorted({one.id for one in used if isinstance(one.ctx, ast.Store)})
    function = parse_python("async def _step(): pass").body[0]
    assert isinstance(function, ast.AsyncFunctionDef)
    function.body = [ast.Global(names), node] if names else [node]
    return f"{ast.unparse(function)}\n_await(_step())"


def _waits(node: ast.stmt) -> bool:
    return any(
        isinstance(one, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(one, "is_async", False)
        for one in _in_scope(node)
    )


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        if not isinstance(one := pending.pop(), _OWN_SCOPE):
            yield one
            pending += ast.iter_child_nodes(one)
