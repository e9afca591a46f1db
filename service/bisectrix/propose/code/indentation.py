"""Puts back indentation that copying lost.

Each line may close any of the open blocks, so a beam search keeps the cheapest readings. What a
reading costs is how odd it would be: a function's variable used outside it, a method outside its
class. Readings that cost about the same are all returned, for a run to decide among them.

The costs are not fitted to data. They fall into three classes, so that one of a higher class
outweighs several of a lower one: 6 to 10 for code that would not work, 2 to 4 for code that works
but that people rarely write, and under 2 for mere habits of layout. `_PLAUSIBLE` lies below 2, so
readings that differ only in habit are all run.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import nodes_of, tree_of, without_text
from bisectrix.model.parsing import parse_python
from bisectrix.propose.split.lines import end_of_statement

_MAX_DEPTH = 8
_BEAM = 24
_MAX_READINGS = 5
_PLAUSIBLE = 1.5  # a reading that costs this much more than the best is not worth a run
# The blocks that each of these keywords can follow.
_FOLLOWS = {
    "elif": ("if", "elif"),
    "else": ("if", "elif", "except", "for", "while"),
    "except": ("try", "except"),
    "finally": ("try", "except", "else"),
    "case": ("case",),
}
# Nothing comes after one of these in its block.
_LEAVES = ("return", "raise", "break", "continue", "pass")
_LOOPS = ("for", "while")
# What a statement that starts with one of these needs around it, to be parsed by itself.
_CONTEXTS = {
    **dict.fromkeys(("elif", "else"), "if 0: pass\n{}"),
    **dict.fromkeys(("except", "finally"), "try: pass\n{}"),
    "try": "{}\nfinally: pass",
    "@": "{}\ndef _(): pass",
}


class _Statement:
    """`above` are the comments and empty lines before it. Raises SyntaxError if it is none."""

    def __init__(self, above: list[str], lines: list[str]) -> None:
        self.above, self.lines, self.after_gap = above, lines, "" in above
        text = "\n".join(lines).strip()
        code = " ".join(without_text(text).split()).removeprefix("async ")
        self.word = re.split(r"(?<=.)\b", code, maxsplit=1)[0]  # such as "def"
        self.opens = code.endswith(":")  # a block
        text = _CONTEXTS.get(self.word, "{}").format(text + "\n pass" * self.opens)
        is_pattern = self.word in ("match", "case") and self.opens
        names = names_of(None if is_pattern else parse_python(text, "<reproducer>"))
        own = names.bound if re.search(r"\S.*\b(?:for|lambda)\b", code) else set()
        self.uses, self.binds = frozenset(names.used.keys() - own), frozenset(names.bound)
        self.name = "".join(re.findall(r"^(?:def|class) (\w+)", code))
        self.is_method = bool(re.match(r"def [^(]*\( *(?:self|cls)\b", code))
        self.is_main_guard = code.startswith("if __name__")


@dataclass(frozen=True)
class _OpenBlock:
    header: _Statement
    bound: frozenset[str]
    has_methods: bool = False


@dataclass(frozen=True)
class _Reading:
    cost: float = 0
    depths: tuple[int, ...] = ()
    stack: tuple[_OpenBlock, ...] = ()
    module: frozenset[str] = frozenset()  # the names bound outside any function
    gone: frozenset[str] = frozenset()  # the variables of functions that have ended
    loop_variables: frozenset[str] = frozenset()  # of loops that have ended


def reindented(lines: list[str]) -> list[str]:
    """The plausible readings that compile, the likeliest first."""
    try:
        statements = list(_statements(lines))
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return []
    beam, previous = [_Reading()], None
    for statement in statements:
        grown = (r for reading in beam for r in _extended(reading, previous, statement))
        beam, previous = sorted(grown, key=lambda reading: reading.cost)[:_BEAM], statement
    found: dict[tuple[int, ...], tuple[float, str]] = {}
    for reading in beam:
        # Where a print stands does not decide whether a bug shows.
        placed = zip(statements, reading.depths, strict=True)
        shape = tuple(depth for statement, depth in placed if statement.word != "print")
        if shape not in found and (tree := tree_of(text := _text(statements, reading.depths))):
            odd_functions = sum(map(_returns_on_some_paths, nodes_of(tree, ast.FunctionDef)))
            found[shape] = reading.cost + 2 * odd_functions, text
    ranked = sorted(found.values(), key=lambda pair: pair[0])
    return [text for cost, text in ranked if cost < ranked[0][0] + _PLAUSIBLE][:_MAX_READINGS]


def _returns_on_some_paths(function: ast.FunctionDef) -> bool:
    """Whether it returns a value on some paths and falls off its end on others."""
    return any(one.value for one in nodes_of(function, ast.Return)) and _falls_off(function.body)


def _falls_off(body: list[ast.stmt]) -> bool:
    match body[-1] if body else None:
        case ast.If(body=then, orelse=otherwise):
            return _falls_off(then) or _falls_off(otherwise)
        case ast.With(body=inner) | ast.Try(body=inner):
            return _falls_off(inner)
        case last:
            return not isinstance(last, ast.Return | ast.Raise | ast.While)


def _statements(lines: list[str]) -> Iterator[_Statement]:
    done = 0
    for at, line in enumerate(lines):
        if at >= done and without_text(line).strip():
            above, done = [one.strip() for one in lines[done:at]], end_of_statement(lines, at)
            yield _Statement(above, lines[at:done])


def _extended(
    reading: _Reading, previous: _Statement | None, line: _Statement
) -> Iterator[_Reading]:
    stack = reading.stack
    if previous and previous.opens:
        depths = [len(stack)]
    elif previous and previous.word == "@":
        depths = [reading.depths[-1]]
    else:
        ends_block = bool(stack and previous and previous.word in _LEAVES)
        depths = list(range(len(stack) - ends_block, -1, -1))
    for depth in depths:
        if depth <= _MAX_DEPTH and _is_allowed(stack, depth, line):
            placed = _closed(reading, depth)
            cost = _oddness(placed, line) + (_layout(stack, depth, line) if len(depths) > 1 else 0)
            yield _added(replace(placed, cost=reading.cost + cost), line)


def _is_allowed(stack: tuple[_OpenBlock, ...], depth: int, line: _Statement) -> bool:
    inside = [block.header.word for block in stack[:depth]]
    closed = [block.header.word for block in stack[depth:]]
    if line.word in _FOLLOWS and line.opens and inside[-1:] != ["match"]:
        return bool(closed) and closed[0] in _FOLLOWS[line.word] and "try" not in closed[1:]
    if "try" in closed:
        return False
    if line.word in ("return", "yield", "nonlocal"):
        return "def" in inside
    if line.word in ("break", "continue"):
        return any(word in _LOOPS for word in inside)
    return True


def _closed(reading: _Reading, depth: int) -> _Reading:
    gone, loop_variables = reading.gone, reading.loop_variables
    for block in reading.stack[depth:]:
        if block.header.word == "def":
            gone |= block.bound
        elif block.header.word == "for":
            loop_variables |= block.header.binds
    return replace(reading, stack=reading.stack[:depth], gone=gone, loop_variables=loop_variables)


def _oddness(reading: _Reading, line: _Statement) -> float:
    """The cost of what the line would mean inside the reading's open blocks."""
    headers = [block.header for block in reading.stack]
    parent = headers[-1].word if headers else ""
    visible = reading.module.union(*(block.bound for block in reading.stack))
    cost = 10.0 * len((line.uses & reading.gone) - visible)  # each would be a NameError
    cost += 2 * bool(line.uses & reading.loop_variables)  # used after its loop
    if "super" not in line.uses and line.word != "return":
        cost += 4 * any(header.name in line.uses for header in headers)  # calls itself
    if line.is_method:
        return cost + 8 * (parent != "class")  # a method outside a class
    if parent == "class":
        # After a method, a class seldom has a plain function, and hardly ever a statement.
        is_member = line.word == "@" or not reading.stack[-1].has_methods
        return cost + (0 if is_member else 2 if line.word == "def" else 6)
    if line.is_main_guard:
        return cost + 10 * bool(headers)  # it belongs at the top level
    if line.word in ("def", "class", "@", "import", "from"):
        return cost + 2 * sum(not header.is_main_guard for header in headers)  # nested
    return cost


def _layout(stack: tuple[_OpenBlock, ...], depth: int, line: _Statement) -> float:
    """What it costs to stay in each block that the line stays in, and to leave the others."""
    if line.word in _FOLLOWS:
        # An `else` belongs to the nearest block that can have one, and rarely to a loop.
        of_loop = depth < len(stack) and stack[depth].header.word in _LOOPS
        return 2.0 * of_loop + 0.1 * (len(stack) - depth)
    cost = 0.0
    for index, block in enumerate(stack):
        word, stays = block.header.word, index < depth
        related = bool(line.uses & block.bound)
        if block.header.is_main_guard:
            cost += 0 if stays else 3  # scripts end inside this block
        elif word in ("def", "class"):
            # A body goes on until an empty line or the next definition.
            is_definition = line.word in ("def", "class", "@")
            leaving = 0 if line.after_gap or is_definition else 0.6
            cost += 0.4 * (line.after_gap and not related and word == "def") if stays else leaving
        elif line.after_gap:
            cost += (0.5 if related else 1.6) * stays  # an empty line mostly ends a block
        elif word in _LOOPS:
            # A line that checks or reports a total follows the loop; others are in it.
            sums_up = line.word in ("return", "assert") or (line.word == "print" and not related)
            cost += 0.3 * (stays == sums_up)
        elif word == "with" and related:
            # A line that uses the `as` name stays; one that uses only a result leaves.
            cost += 0.3 * (stays != bool(line.uses & block.header.binds))
        else:
            cost += 0.3 * stays  # other blocks tend to be short
    return cost


def _added(reading: _Reading, line: _Statement) -> _Reading:
    stack = list(reading.stack)
    binds = frozenset([line.name]) if line.name else line.binds
    in_function = False
    for index in reversed(range(len(stack))):
        block = stack[index]
        has_methods = block.has_methods or line.is_method
        stack[index] = _OpenBlock(block.header, block.bound | binds, has_methods)
        if in_function := block.header.word in ("def", "class"):
            break
    if line.opens:
        stack.append(_OpenBlock(line, line.binds - {line.name}))
    return replace(
        reading,
        depths=(*reading.depths, len(reading.stack)),
        stack=tuple(stack),
        module=reading.module if in_function else reading.module | binds,
        loop_variables=reading.loop_variables - line.binds,
    )


def _text(statements: list[_Statement], depths: tuple[int, ...]) -> str:
    lines = []
    for statement, depth in zip(statements, depths, strict=True):
        indent = "    " * depth
        first, *rest = statement.lines
        lines += [(indent + line).rstrip() for line in [*statement.above, first.strip()]]
        has_string = any('"""' in line or "'''" in line for line in statement.lines)
        hanging = ("    " * (line[:1] not in ")]}") + line for line in map(str.strip, rest))
        lines += rest if has_string else [(indent + line).rstrip() for line in hanging]
    return "\n".join(lines)
