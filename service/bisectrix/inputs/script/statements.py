"""Splits Python into its top-level statements, each with its text and the comments around it."""

import ast
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile

from bisectrix.inputs.script.syntax import dotted, tree_of
from bisectrix_runner.contract import statement_name


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    start: int  # offsets in the source
    end: int
    text: str
    above: str  # the comment on the line before it
    comments: tuple[str, ...]  # at its end, and on the lines just below it

    @cached_property
    def key(self) -> str:
        """As a run names the step."""
        return statement_name(self.node)

    def put_into(self, form: str, source: str) -> str:
        """The source with this in a form such as `print({})`, unless it shows its value."""
        value = self.node.value if isinstance(self.node, ast.Expr) else None
        prints = isinstance(value, ast.Call) and dotted(value.func).endswith(("print", "display"))
        if not value or prints:
            return source
        text = f"({self.text})" if isinstance(value, ast.Tuple) else self.text
        return source[: self.start] + form.format(text) + source[self.end :]


@lru_cache(8)  # each variant asks for those of the same few scripts
def statements_of(source: str) -> tuple[Statement, ...]:
    """Empty if it does not compile."""
    tree, lines = tree_of(source), source.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def offset(number: int, column: int) -> int:
        line = lines[number - 1]  # the parser counts columns in bytes
        width = column if line.isascii() else len(line.encode()[:column].decode(errors="ignore"))
        return starts[number - 1] + width

    found = []
    for node in tree.body if tree else ():
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        last = node.end_lineno or node.lineno
        if last > len(lines):
            break
        start, end = offset(first, node.col_offset), offset(last, node.end_col_offset or 0)
        rest = source[end : min(starts[last] - 1, end + 500)].lstrip("; \t")
        below = takewhile(lambda line: line.startswith("#"), lines[last : last + 30])
        comments = (rest[1:], *(line[1:] for line in below)) if rest[:1] in ("#", "") else ()
        above = lines[first - 2] if first > 1 and lines[first - 2].startswith("#") else ""
        found.append(Statement(node, start, end, source[start:end], above[1:], comments))
    return tuple(found)


def key_of(code: str) -> str:
    """Of the last statement, whose value a session shows. Empty if it does not compile."""
    return "".join(statement.key for statement in statements_of.__wrapped__(code.strip())[-1:])
